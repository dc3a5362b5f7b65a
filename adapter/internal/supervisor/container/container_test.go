package container

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/supervisor/shell"
	"dispatch-slurm/launcher/placeholder"
)

var update = flag.Bool("update", false, "rewrite the golden files")

// request names a program that prints what it was given in place of the runtime.
func request(t *testing.T, runtime, program string) Request {
	bin := t.TempDir()
	if err := os.WriteFile(filepath.Join(bin, program), []byte("#!/bin/sh\nenv | grep -e ^APPTAINER -e ^SINGULARITY | LC_ALL=C sort; printf '%s\\n' \"$@\"\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	return Request{
		Container: plan.Container{
			Image: "docker://pytorch:{{tag}}", Runtime: runtime, GPUs: true, Args: []string{"--own={{tag}}"},
			Mounts: []string{"{{env.SCRATCH}}/data:/data:ro", "/site", "cache:/cache"},
		},
		Session:   shell.Session{Dir: "/user/project", Env: []string{"PATH=" + bin, "SCRATCH=/fast"}},
		Values:    placeholder.Values{Scalars: map[string]string{"tag": "2"}},
		Folders:   []string{"/user/project/runs", "/site/root", "/user/.dispatch/runs/r"},
		Variables: []string{"NCCL_DEBUG", "UNSET"}, Binary: "/user/.dispatch/bin/h/dispatch",
	}
}

func TestGolden(t *testing.T) {
	for _, name := range []string{"apptainer", "singularity", "pyxis"} {
		wrapping, err := Wrap(request(t, name, name))
		if err != nil {
			t.Fatal(err)
		}
		got := []byte(strings.Join(wrapping.Srun, "\n") + "\n")
		if name != "pyxis" {
			cmd := exec.Command(wrapping.Argv[0], slices.Concat(wrapping.Argv[1:], []string{"python", "a b.py"})...)
			cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "NCCL_DEBUG=$(a) b", "RANK=3", "DISPATCH_RESUME=", "OTHER=1"}
			if got, err = cmd.Output(); err != nil {
				t.Fatal(err)
			}
		}
		golden := filepath.Join("testdata", name+".txt")
		if *update {
			_ = os.WriteFile(golden, got, 0o644)
		}
		if want, _ := os.ReadFile(golden); string(want) != string(got) {
			t.Errorf("%s; if the change is meant, run with -update:\n%s", name, cmp.Diff(string(want), string(got)))
		}
	}
}

func TestRefusals(t *testing.T) {
	for want, change := range map[string]func(*Request){
		"neither apptainer nor singularity":    func(r *Request) { r.Session = r.Session.Without("PATH") },
		"/user/project/a.sif does not exist":   func(r *Request) { r.Image = "a.sif" },
		"container.mounts":                     func(r *Request) { r.Session = r.Session.Without("SCRATCH") },
		`"/a:/b:/c" is not a mount`:            func(r *Request) { r.Mounts = []string{"/a:/b:/c"} },
		`pyxis cannot mount "/a,/etc:/inside"`: func(r *Request) { r.Runtime, r.Folders = "pyxis", []string{"/a,/etc:/inside"} },
	} {
		r := request(t, "apptainer", "apptainer")
		change(&r)
		if _, err := Wrap(r); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}
