package cli

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"dispatch-slurm/adapter/internal/job/jobfile"
)

// fileCommand is what a command that reads or writes job files did.
type fileCommand struct {
	Code           int
	Stdout, Stderr string
}

// inJobFolder moves to a new folder with these files and no profiles, and returns a way to run commands there.
func inJobFolder(t *testing.T, files map[string]string) func(args ...string) fileCommand {
	streams := t.TempDir()
	t.Chdir(t.TempDir())
	t.Setenv("XDG_CONFIG_HOME", streams)
	t.Setenv("DISPATCH_PROFILE", "")
	for name, text := range files {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	capture := func(stream **os.File, name string, text *string) func() {
		file, err := os.Create(filepath.Join(streams, name))
		if err != nil {
			t.Fatal(err)
		}
		original := *stream
		*stream = file
		return func() {
			*stream = original
			file.Close()
			data, err := os.ReadFile(file.Name())
			if err != nil {
				t.Fatal(err)
			}
			*text = string(data)
		}
	}
	return func(args ...string) (result fileCommand) {
		defer capture(&os.Stdout, "stdout", &result.Stdout)()
		defer capture(&os.Stderr, "stderr", &result.Stderr)()
		result.Code = Main(append([]string{"dispatch"}, args...))
		return result
	}
}

func TestValidateJobFile(t *testing.T) {
	run := inJobFolder(t, map[string]string{
		"ok.yaml":  "command: [a, '{{i}}']\nsweep: {i: [1, 2]}\n",
		"bad.yaml": "command: [a]\nresources:\n  gpu: 4\n  nodes: x\n",
	})
	for args, want := range map[string]fileCommand{
		"ok.yaml":                               {0, "ok.yaml is valid: 2 units\n", ""},
		"ok.yaml --set sweep.i=[1,2,3]":         {0, "ok.yaml is valid: 3 units\n", ""},
		"ok.yaml --set maxParallel=1 -- --json": {0, "ok.yaml is valid: 2 units\n", ""},
		"ok.yaml --set vars.x=1":                {0, "ok.yaml is valid: 2 units\n", "--set vars.x: warning: nothing uses {{x}}, so this changes nothing\n"},
		"gone.yaml":                             {64, "", "dispatch: cannot read gone.yaml: no such file or directory\n"},
		"bad.yaml": {64, "", `bad.yaml:3:3: unknown key "gpu" under resources; did you mean "gpusPerNode"?
bad.yaml:4:10: resources.nodes must be a whole number, not "x"; write digits alone
`},
	} {
		if diff := cmp.Diff(want, run(strings.Fields("validate "+args)...)); diff != "" {
			t.Errorf("%s: %s", args, diff)
		}
	}
	type place struct {
		File         string
		Line, Column int
	}
	type verdict struct {
		Code, Units      int
		Valid            bool
		Errors, Warnings []place
	}
	for file, want := range map[string]verdict{
		"ok.yaml":   {0, 2, true, []place{}, []place{}},
		"bad.yaml":  {64, 0, false, []place{{"bad.yaml", 3, 3}, {"bad.yaml", 4, 10}}, []place{}},
		"gone.yaml": {64, 0, false, []place{{File: "gone.yaml"}}, []place{}},
	} {
		result := run("validate", file, "--json")
		got := verdict{Code: result.Code}
		if err := json.Unmarshal([]byte(result.Stdout), &got); err != nil || !cmp.Equal(want, got) || result.Stderr != "" {
			t.Errorf("%s: got %+v, %v", file, result, err)
		}
	}
}

func TestInitNeverOverwrites(t *testing.T) {
	run := inJobFolder(t, map[string]string{"mine.yaml": "mine"})
	if got := run("init"); got.Code != 0 || got.Stdout != "" {
		t.Errorf("init: %+v", got)
	}
	if got := run("validate", "job.yaml"); got.Code != 0 || got.Stderr != "" {
		t.Errorf("validate: %+v", got)
	}
	if got := run("init", "-"); got.Stdout != jobfile.Starter {
		t.Errorf("init -: %+v", got)
	}
	got := run("init", "mine.yaml")
	if data, _ := os.ReadFile("mine.yaml"); got.Code != 64 || string(data) != "mine" || !strings.Contains(got.Stderr, "never overwrites") {
		t.Errorf("the file holds %q after %+v", data, got)
	}
}

func TestSchemaOfEachFile(t *testing.T) {
	run := inJobFolder(t, nil)
	for args, key := range map[string]string{"schema": "resources", "schema launch": "train", "schema config": "profiles"} {
		var schema struct{ Properties map[string]any }
		if err := json.Unmarshal([]byte(run(strings.Fields(args)...).Stdout), &schema); err != nil || schema.Properties[key] == nil {
			t.Errorf("%s lacks %s: %v", args, key, err)
		}
	}
	if got := run("schema", "other"); got.Code != 64 || got.Stdout != "" {
		t.Errorf("an unknown kind: %+v", got)
	}
}
