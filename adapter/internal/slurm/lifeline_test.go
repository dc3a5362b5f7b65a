package slurm

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

const runningRow = "7|7|N/A|RUNNING|None|n[1-2]|batch|100|200|N/A|0|(null)|90|/job.sbatch|"

// lifelineTo returns a Lifeline for job 7, and a way to set the text of the script that stands in for squeue.
func lifelineTo(t *testing.T) (*Lifeline, func(text string)) {
	dir := t.TempDir()
	t.Setenv("PATH", dir+":/usr/bin:/bin")
	set := func(text string) {
		if err := os.WriteFile(filepath.Join(dir, "squeue"), []byte("#!/bin/sh\n"+text), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	set("")
	l := &Lifeline{ID: "7", Number: "7"}
	l.Prepare()
	t.Cleanup(l.stop)
	return l, set
}

func TestALifelineAnswersAsAClientDoes(t *testing.T) {
	l, set := lifelineTo(t)
	shell := l.shell
	for _, c := range []struct {
		squeue, state string
		err           error
	}{
		{"echo '" + runningRow + "'; echo a warning >&2", "RUNNING", nil},
		{"echo 'slurm_load_jobs error: Invalid job id specified' >&2; exit 1", "", nil},
		{"echo 'slurm_load_jobs error: Unable to contact slurm controller' >&2; exit 1", "", ErrUnreachable},
		{"printf %s '" + strings.Replace(runningRow, "RUNNING", "COMPLETING", 1) + "'", "COMPLETING", nil},
	} {
		set(c.squeue)
		job, err := l.Own(t.Context())
		if !errors.Is(err, c.err) || (job == nil) != (c.state == "") || job != nil && job.State != c.state {
			t.Errorf("%s: got %+v, %v", c.squeue, job, err)
		}
		if err := shell.cmd.Process.Signal(syscall.SIGTERM); err != nil || l.shell != shell {
			t.Fatalf("%s: the shell has been replaced (%v)", c.squeue, err)
		}
	}
}

func TestALifelineThatFailsAsksInTheUsualWay(t *testing.T) {
	l, set := lifelineTo(t)
	answers := func(when string) {
		if job, err := l.Own(t.Context()); job == nil || job.State != "RUNNING" {
			t.Errorf("%s: got %+v, %v", when, job, err)
		}
	}
	set("echo '" + runningRow + "'")
	_ = l.shell.cmd.Process.Kill()
	answers("with its shell killed")
	t.Setenv("LD_LIBRARY_PATH", "/proc")
	set(`[ "$LD_LIBRARY_PATH" = /proc ] || exit 127; echo '` + runningRow + "'")
	answers("with a library on another file system")
}

func TestOnlyNeededFileSystemsAreSearched(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err == nil {
		err = errors.Join(os.Symlink("/proc", dir+"/away"), os.Symlink(dir, dir+"/here"))
	}
	if err != nil {
		t.Fatal(err)
	}
	list := strings.Join([]string{"", ".", "/proc", dir + "/missing", dir + "/away", dir + "/here"}, ":")
	env := searchingOnly([]string{"PATH=" + list, "LD_LIBRARY_PATH=" + list}, dir)
	if Getenv(env, "PATH") != dir || Getenv(env, "LD_LIBRARY_PATH") != dir {
		t.Errorf("got %q, want only %s", env, dir)
	}
}
