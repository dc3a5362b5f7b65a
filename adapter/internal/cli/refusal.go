package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/launcher/yamlfile"
)

// placedError holds the faults of a job file, a launch file or a script. They are printed without the program's name,
// so that editors can jump to them.
type placedError struct{ yamlfile.Problems }

// refusal is what a command prints under --json in place of its result.
type refusal struct {
	Message  string            `json:"message"`
	ExitCode int               `json:"exitCode"`
	Problems yamlfile.Problems `json:"problems"`
}

// reportError tells the user why a command has failed, unless it has done so itself. A script that has asked for JSON is
// told too, unless it has had its document.
func reportError(program string, args []string, err error, code int) {
	if coded, ok := errors.AsType[*exit.Error](err); err == nil || ok && coded.Err == nil {
		return
	}
	refused := refusal{Message: err.Error(), ExitCode: code, Problems: yamlfile.Problems{}}
	if placed, ok := errors.AsType[placedError](err); ok {
		refused.Problems = placed.Problems
		fmt.Fprintln(os.Stderr, placed.Problems)
	} else {
		say(program, err.Error())
	}
	if asksForJSON(args) && !printedJSON {
		// It takes one line, like the objects of logs --json. If stdout is closed, stderr has said it all.
		_ = printJSON(map[string]any{"version": 1, "error": refused}, "")
	}
}

// asksForJSON reads the command line itself, since the refusal may be that it cannot be parsed.
func asksForJSON(args []string) (asks bool) {
	if end := slices.Index(args, "--"); end >= 0 {
		args = args[:end]
	}
	for _, arg := range args {
		if name, value, hasValue := strings.Cut(arg, "="); name == "--json" || name == "-json" {
			asks, _ = strconv.ParseBool(value)
			asks = asks || !hasValue
		}
	}
	return asks
}
