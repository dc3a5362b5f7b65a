package doctor

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/slurm"
)

func finds(t *testing.T, checks Checks, name string, verdict Verdict, text string) {
	t.Helper()
	for _, check := range checks {
		if check.Name == name && check.Verdict == verdict && strings.Contains(check.Message, text) {
			return
		}
	}
	t.Errorf("want %s to be %s with %q, got %v", name, verdict, text, checks)
}

func TestJudge(t *testing.T) {
	old := judge(slurm.Config{Version: "21.08.8", Accounting: true}, nil, errors.New("refused"))
	finds(t, old, "slurm", Warning, "21.08.8")
	finds(t, old, "tracker", Warning, "unknown")
	finds(t, old, "arrays", Warning, "turned off")
	finds(t, old, "accounting", Warning, "refused")
	finds(t, old, "shrink", Note, "26.05")

	recent := judge(slurm.Config{
		Version: "26.05.3", Proctrack: "cgroup", KillWait: 30 * time.Second, MaxArraySize: 1001,
		Settings: map[string]string{"PreemptType": "preempt/partition_prio", "PrologFlags": "Alloc,Contain"},
	}, []slurm.Partition{{Name: "low", PreemptMode: "REQUEUE", GraceTime: 10}}, nil)
	finds(t, recent, "grace", Note, "preemption in low allows 40s")
	finds(t, recent, "accounting", Note, "off")
	finds(t, recent, "shrink", OK, "")
	if !old.Passed() || !recent.Passed() {
		t.Error("a site that works has failed")
	}
}

func TestAnUnusableHome(t *testing.T) {
	dir := t.TempDir()
	if err := errors.Join(
		os.WriteFile(filepath.Join(dir, "file"), nil, 0o600), os.Symlink("unmounted", filepath.Join(dir, "link")),
		os.Mkdir(filepath.Join(dir, "odd"), 0o700), os.WriteFile(filepath.Join(dir, "odd", "bin"), nil, 0o600),
	); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{
		"file": "not a directory", "file/home": "not a directory", "link": "leads nowhere", "link/home": "leads nowhere",
		"odd": "odd/bin: not a directory", `a\b`: "backslash",
	} {
		var checks Checks
		checks.home(record.Home(filepath.Join(dir, name)))
		finds(t, checks, "home", Failed, want)
	}
	var checks Checks
	if checks.home(record.Home(filepath.Join(dir, "yet/to/be/made"))); !checks.Passed() {
		t.Errorf("got %v", checks)
	}
}

func TestAJobWithoutFindings(t *testing.T) {
	finds(t, silence("7", "FAILED", nil, "/h"), "node home", Failed, "does not see /h")
	finds(t, silence("7", "FAILED", []byte("started\nExec format error\n"), "/h"), "node binary", Failed, "FAILED: Exec format error")
	for _, state := range []string{"CANCELLED", "PREEMPTED", "NODE_FAIL", "TIMEOUT"} {
		finds(t, silence("7", state, []byte("started\n"), "/h"), "job", Failed, state)
	}
}

func TestFailuresNameTheirNodes(t *testing.T) {
	for _, c := range []struct {
		out  string
		err  error
		want string
	}{
		{"a site's banner\n", nil, ": "},
		{failedMark + "n3 Exec format error\n" + failedMark + "n2 Permission denied\n", nil, "n[2-3]: Permission denied"},
		{"srun: error: no such step\n", errors.New("exit status 1"), "one of n[1-3]: srun: error: no such step"},
	} {
		where, why := failures([]string{"n1", "n2", "n3"}, []byte(c.out), c.err)
		if got := fmt.Sprint(where, ": ", why); got != c.want {
			t.Errorf("%q: got %q, want %q", c.out, got, c.want)
		}
	}
}
