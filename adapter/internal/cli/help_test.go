package cli

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestTheHelpShowsEachCommandOnceInItsGroup(t *testing.T) {
	help := inJobFolder(t, nil)("--help").Stdout
	for _, command := range commands() {
		if count := strings.Count(help, "\n   "+command.Name+" "); command.Hidden != (count == 0) || count > 1 {
			t.Errorf("%s is shown %d times:\n%s", command.Name, count, help)
		}
	}
	rest := help
	for _, text := range []string{"Write a job:", " import ", "Run it:", " submit ", "See how it goes:", " why ", "Change or stop a run:", " cancel ", "--version"} {
		var found bool
		if _, rest, found = strings.Cut(rest, text); !found {
			t.Fatalf("%q is missing or out of place:\n%s", text, help)
		}
	}
}

func TestHelpAfterArguments(t *testing.T) {
	run := inJobFolder(t, map[string]string{"job.yaml": "command: [a]\n"})
	for line, command := range map[string]string{
		"submit job.yaml --help": "submit", "submit -h job.yaml": "submit", "logs run --point 3 -help -n": "logs",
		"launch publish commit out --help": "launch publish commit",
	} {
		want := run(strings.Fields(command + " --help")...)
		if got := run(strings.Fields(line)...); got != want || got.Code != 0 || !strings.Contains(got.Stdout, "dispatch "+command) {
			t.Errorf("%s gave %+v", line, got)
		}
	}
	if got := run("render", "job.yaml", "--", "--help"); !strings.Contains(got.Stdout, "--arg=--help") {
		t.Errorf("the program's own --help gave %+v", got)
	}
}

func TestARefusalIsJSONToo(t *testing.T) {
	run := inJobFolder(t, map[string]string{"bad.yaml": "command: [a]\nresources: {gpu: 4}\n", "a.sh": "#!/bin/bash\npython a.py\n"})
	t.Setenv("DISPATCH_HOME", t.TempDir())
	for line, want := range map[string]string{
		"status nothing --json":             "no run has the id",
		"cancel --json":                     "missing argument",
		"logs --json --bogus":               "-bogus",
		"why --json=true --point":           "needs a value",
		"sumbit --json":                     "unknown command",
		"submit missing.yaml --json":        "missing.yaml",
		"submit bad.yaml --json":            "bad.yaml:2:13: unknown key",
		"import a.sh --json --checkpoint o": "--framework is missing",
	} {
		got := run(strings.Fields(line)...)
		var document struct {
			Version int
			Error   struct {
				Message  string
				ExitCode int
				Problems []struct{ Line int }
			}
		}
		err := json.Unmarshal([]byte(got.Stdout), &document)
		refused := document.Error
		if err != nil || document.Version != 1 || refused.ExitCode != 64 || got.Code != 64 || !strings.Contains(refused.Message, want) || !strings.Contains(got.Stderr, want) {
			t.Errorf("%s gave %+v (%v)", line, got, err)
		}
		if placed := strings.Contains(line, "bad.yaml"); refused.Problems == nil || placed != (len(refused.Problems) == 1 && refused.Problems[0].Line == 2) {
			t.Errorf("%s has the problems %+v", line, refused.Problems)
		}
	}
	for _, line := range []string{"status nothing", "status nothing --json=false", "submit bad.yaml -- --json"} {
		if got := run(strings.Fields(line)...); got.Stdout != "" || got.Code != 64 {
			t.Errorf("%s gave %+v", line, got)
		}
	}
	if got := run("validate", "bad.yaml", "--json"); !json.Valid([]byte(got.Stdout)) || !strings.Contains(got.Stdout, `"valid": false`) {
		t.Errorf("validate's verdict is no longer its one document: %+v", got)
	}
}
