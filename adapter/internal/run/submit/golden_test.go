package submit_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"dispatch-slurm/testdata/cluster"
)

var update = flag.Bool("update", false, "rewrite the golden calls")

// Each testdata/calls/NAME.yaml is run to its end. NAME.txt has the arguments of every sbatch and srun,
// and the scripts that sbatch received.
func TestGoldenCalls(t *testing.T) {
	files, _ := filepath.Glob("../../../../testdata/calls/*.yaml")
	if len(files) == 0 {
		t.Fatal("no job files in testdata/calls")
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			u := onFake(t)
			job, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			run := u.queue(string(job))
			if strings.Contains(string(job), "--wait, 1:go") {
				u.standby(run)
				u.Eventually("the watcher has started", func() bool { return slices.ContainsFunc(u.Calls("srun"), isWatcher) })
				u.WriteFile("go", "")
			}
			u.MustRun("dispatch", "wait", run)

			got := u.neutral(run, u.transcript(run))
			golden := strings.TrimSuffix(file, "yaml") + "txt"
			if *update {
				if err := os.WriteFile(golden, []byte(got), 0o644); err != nil {
					t.Fatal(err)
				}
			}
			want, err := os.ReadFile(golden)
			if diff := cmp.Diff(string(want), got); err != nil || diff != "" {
				t.Errorf("%v; if the change is meant, run with -update (-golden +got):\n%s", err, diff)
			}
		})
	}
}

func isWatcher(call cluster.Call) bool {
	return slices.Contains(call.Args, "--job-name=dispatch-watch")
}

// transcript also checks that each script is, byte for byte, what render prints.
func (u user) transcript(run string) string {
	var calls, scripts strings.Builder
	// The watchers start beside the others, and are listed last.
	others := slices.DeleteFunc(u.Calls("srun"), isWatcher)
	watchers := slices.DeleteFunc(u.Calls("srun"), func(call cluster.Call) bool { return !isWatcher(call) })
	for _, call := range slices.Concat(u.Calls("sbatch"), others, watchers) {
		fmt.Fprintf(&calls, "%s$ %s", call.Node, call.Args[0])
		for _, arg := range call.Args[1:] {
			calls.WriteString("\n    " + arg)
			stage, isScript := strings.CutSuffix(filepath.Base(arg), ".sbatch")
			if !isScript {
				continue
			}
			render := []string{"dispatch", "render", "job.yaml"}
			if stage != "job" {
				render = append(render, "--stage", stage)
			}
			u.equal("the script of "+run, call.Script, u.Run(render...).Stdout)
			if call.Node == "login" {
				fmt.Fprintf(&scripts, "\n-- %s.sbatch --\n%s", stage, call.Script)
			}
		}
		calls.WriteString("\n")
	}
	return calls.String() + scripts.String()
}

// neutral removes what differs between runs. That includes where the last command of a script wraps, which follows the length of paths.
func (u user) neutral(run, text string) string {
	text = strings.NewReplacer(u.Home(), "/home/user", run, "RUN", " \\\n  ", " ").Replace(text)
	return regexp.MustCompile(`bin/[0-9a-f]{16}/`).ReplaceAllString(text, "bin/HASH/")
}
