package conformance

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"dispatch-slurm/testdata/cluster"
)

var update = flag.Bool("update", false, "record what real Slurm prints in the cases")

func TestFake(t *testing.T) { conform(t, cluster.Fake) }

// conform runs its parts side by side whatever -parallel says, since they mostly wait.
func conform(t *testing.T, start cluster.Start) {
	var parts sync.WaitGroup
	for name, part := range map[string]func(*testing.T, cluster.Start){
		"cases": cases, "standin": standinSurvivesAKill, "preemption": preemption, "time limit": timeLimit,
		"power cut": powerCut, "network cut": networkCut, "site": siteFaults, "accounting": accounting,
		"unnoticed loss": unnoticedLoss, "cgroup": tracker("cgroup"), "linuxproc": tracker("linuxproc"), "pgid": tracker("pgid"),
	} {
		parts.Go(func() { t.Run(name, func(t *testing.T) { part(t, start) }) })
	}
	parts.Wait()
}

// waitNotice is what srun prints if the controller has yet to hear that the step before has ended. That is a race in Slurm.
var waitNotice = regexp.MustCompile(`(?m)^srun: (Job J step creation (temporarily|still) disabled, retrying.*|Step created for job J)\n`)

func cases(t *testing.T, start cluster.Start) {
	// The ids are high so that a case can hide them and no other number.
	c := start(t, cluster.Options{KillWait: time.Minute, SlurmdTimeout: 300 * time.Second, Conf: []string{"FirstJobId=70000"}})
	prelude := c.WriteFile("prelude.bash", read(t, "prelude.bash"))
	paths, _ := filepath.Glob("cases/*.txt")
	if len(paths) == 0 {
		t.Fatal("there are no cases")
	}
	var running sync.WaitGroup
	for _, path := range paths {
		name := strings.TrimSuffix(filepath.Base(path), ".txt")
		script, want, _ := strings.Cut(read(t, path), "\nexit\n")
		cmd := c.Command("timeout", fmt.Sprint(c.Patience.Seconds()), "bash", "case.bash")
		cmd.Dir = filepath.Dir(c.WriteFile(name+"/case.bash", ". "+prelude+"\n"+script+"\n"))
		running.Go(func() {
			t.Run(name, func(t *testing.T) {
				got, err := cmd.CombinedOutput()
				if err != nil {
					t.Fatalf("%v, after printing:\n%s", err, got)
				}
				got = waitNotice.ReplaceAll(got, nil)
				if *update && c.IsReal() {
					if err := os.WriteFile(path, []byte(script+"\nexit\n"+string(got)), 0o644); err != nil {
						t.Fatal(err)
					}
				} else if diff := cmp.Diff(strings.Split(want, "\n"), strings.Split(string(got), "\n")); diff != "" {
					t.Errorf("-recorded +got:\n%s", diff)
				}
			})
		})
	}
	running.Wait()
	c.AssertClean()
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}
