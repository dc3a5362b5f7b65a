//go:build nfs

package nfs

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"time"

	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/testdata/cluster"
)

// A site is a cluster on NFS, with the run that was submitted last.
type site struct {
	*cluster.Cluster
	t   *testing.T
	run string
}

func onNFS(t *testing.T, nodes int, body func(*site)) {
	t.Parallel()
	cluster.OnNFS(t, cluster.Options{Nodes: nodes, KillWait: 30 * time.Second}, func(c *cluster.Cluster) {
		body(&site{Cluster: c, t: t})
		c.AssertClean()
	})
}

// submit gives each job a file of its own, since the login node may have an earlier one in its cache.
func (s *site) submit(job string, env ...string) {
	s.t.Helper()
	file := s.WriteFile(fmt.Sprintf("job-%d.yaml", time.Now().UnixNano()), job)
	s.run = s.MustRun(slices.Concat([]string{"env"}, env, []string{"dispatch", "submit", file})...)
}

// train submits standin on two nodes. It saves in "out" at every fifth step, and on TERM.
func (s *site) train(partition, flags string) {
	s.t.Helper()
	s.submit(fmt.Sprintf(`resources: {nodes: 2, gpusPerNode: "a100:1", mem: 300M, time: 30m, partition: %s}
launch:
  train: {command: 'standin --dir out --save-on TERM %s "$@"'}
  checkpoint: {root: out, framework: generic, complete: [done], resumeFlag: --resume}
`, partition, flags))
}

func (s *site) awaitFile(name string) {
	s.t.Helper()
	s.Eventually(name+" is on the server", func() bool { return s.Exists(name) })
}

// runningJob waits until a job runs and its standby is queued.
func (s *site) runningJob() string {
	s.t.Helper()
	s.Eventually("the standby is queued", func() bool { return len(s.Jobs("RUNNING")) == 1 && len(s.Jobs("PENDING")) == 1 })
	return s.Jobs("RUNNING")[0]
}

// ends waits for the run, and checks the exit code of wait and the reasons of the attempts.
func (s *site) ends(code int, reasons ...string) {
	s.t.Helper()
	result := s.Run("dispatch", "wait", s.run)
	var document struct{ Runs []status.Run }
	if err := json.Unmarshal([]byte(s.MustRun("dispatch", "status", s.run, "--json")), &document); err != nil {
		s.t.Fatal(err)
	}
	unit := document.Runs[0].Units[0]
	var got []string
	for _, attempt := range unit.Attempts {
		reason := "no reason"
		if attempt.Reason != nil {
			reason = string(*attempt.Reason)
		}
		got = append(got, reason)
	}
	if result.Code != code || !slices.Equal(got, reasons) {
		s.t.Fatalf("the run is %s after %q, want the exit code %d after %q; wait gave %v", unit.State, got, code, reasons, result)
	}
}

// trained checks that each step ran once, and which save the last attempt began with.
func (s *site) trained(steps, resumedFrom int) {
	s.t.Helper()
	want := cluster.Final{Digest: cluster.Digest(steps), ResumedFrom: resumedFrom, WorldSize: 2}
	if got := s.Final("out"); got != want {
		s.t.Errorf("training ended with %+v, want %+v", got, want)
	}
	s.AssertNoOverlap("out")
}

// awaitResidentCode waits until no dispatch process runs code from its file. Each copies it a second after its start.
func (s *site) awaitResidentCode() {
	s.Eventually("dispatch has copied its code", func() bool {
		processes, _ := filepath.Glob("/proc/[0-9]*")
		return !slices.ContainsFunc(processes, func(dir string) bool {
			program, _ := os.Readlink(dir + "/exe")
			if filepath.Base(program) != "dispatch" {
				return false
			}
			maps, _ := os.ReadFile(dir + "/maps")
			return regexp.MustCompile(`(?m) r-xp .*/dispatch$`).Match(maps)
		})
	})
}
