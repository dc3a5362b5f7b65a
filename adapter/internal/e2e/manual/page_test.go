package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const docs = "../../../../docs"

// A block is fenced code, with the heading that it stands under.
type block struct{ heading, text string }

var headingOrBlock = regexp.MustCompile("(?ms)^## ([^\n]+)|^```(\\w*)\n(.*?)^```")

func readPage(t *testing.T, page string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(docs, page))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// blocks returns a page's code in one language. There must be some.
func blocks(t *testing.T, page, language string) []block {
	t.Helper()
	var found []block
	heading := ""
	for _, match := range headingOrBlock.FindAllStringSubmatch(readPage(t, page), -1) {
		if match[1] != "" {
			heading = match[1]
		} else if match[2] == language {
			found = append(found, block{heading, match[3]})
		}
	}
	if len(found) == 0 {
		t.Fatalf("%s has no %s", page, language)
	}
	return found
}

// An exchange is a command in a console block, and the lines that the page shows of its output.
type exchange struct {
	command string
	shown   []string
}

func exchanges(t *testing.T, page string) []exchange {
	t.Helper()
	var all []exchange
	for _, b := range blocks(t, page, "console") {
		for line := range strings.Lines(b.text) {
			line = strings.TrimSpace(line)
			if command, isCommand := strings.CutPrefix(line, "$ "); isCommand {
				all = append(all, exchange{command: command})
			} else if line != "" {
				last := &all[len(all)-1]
				last.shown = append(last.shown, line)
			}
		}
	}
	return all
}

// varying matches what differs from run to run in a line that a page shows: "...", a run's id, a duration, a number and spacing.
var varying = regexp.MustCompile(`(?:\\\.){3}|tutorial-[a-z0-9]{6}|(?:\d+[hms])+\b|\d{1,4}\b| +`)

// missing returns the first of the lines shown that the output does not have in its turn, or nothing.
func (e exchange) missing(output string) string {
	for _, line := range e.shown {
		pattern := varying.ReplaceAllStringFunc(regexp.QuoteMeta(line), func(part string) string {
			switch {
			case part[0] == '\\':
				return `.*`
			case part[0] == ' ':
				return ` +`
			case part[0] == 't':
				return `tutorial-\w+`
			case strings.ContainsAny(part, "hms"):
				return `[\d.hms]+`
			}
			return `\d+`
		})
		at := regexp.MustCompile(`(?m)^ *` + pattern + ` *$`).FindStringIndex(output)
		if at == nil {
			return line
		}
		output = output[at[1]:]
	}
	return ""
}

func TestMissing(t *testing.T) {
	e := exchange{shown: []string{"tutorial-k3f9ab  running 1m5s", "resuming from .../checkpoint-15"}}
	for output, want := range map[string]string{
		"a\ntutorial-000000 running 3s\nb\nresuming from /out/checkpoint-5\n": "",
		"tutorial-000000 failed 3s\nresuming from /out/checkpoint-5\n":        e.shown[0],
		"resuming from /out/checkpoint-5\ntutorial-000000 running 3s\n":       e.shown[1],
	} {
		if got := e.missing(output); got != want {
			t.Errorf("%q lacks %q, want %q", output, got, want)
		}
	}
}
