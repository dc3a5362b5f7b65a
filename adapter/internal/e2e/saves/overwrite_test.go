package saves

import (
	"archive/zip"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"dispatch-slurm/testdata/cluster"
)

// overwriter works as nanoGPT does: it has one save, out/ckpt.pt, which it finds by itself and overwrites in place, and
// no handler for TERM. The save is a zip that holds a count. The first time that it comes to its fourth save, it stops
// halfway, until the file "go" exists or the file "die" does.
const overwriter = `#!/bin/bash
set -e
mkdir -p out
count=0
if [ -e out/ckpt.pt ]; then
  for count in 1 2 3 4 5 torn; do cmp -s out/ckpt.pt save$count && break; done
fi
echo "starting from save $count."
[ $count != torn ]
while [ $((count += 1)) -le 5 ]; do
  head -c 40 save$count >out/ckpt.pt
  if [ $count = 4 ] && [ ! -e halfway ]; then
    touch halfway
    until [ -e go ]; do [ ! -e die ] || kill -KILL $$; sleep 0.05; done
    # The signal comes once the save is whole. It would spare a script, so this one must be a program by then.
    { until grep -qx sleep /proc/$$/comm; do sleep 0.01; done; tail -c +41 save$count >>out/ckpt.pt; } &
    exec sleep 600
  fi
  tail -c +41 save$count >>out/ckpt.pt
  if [ $count = 3 ]; then echo "saved three."; until [ -e third ]; do sleep 0.05; done; fi
done
`

// commands are the ways to run it.
var commands = map[string]string{
	"plain":    "command: [bash, train.sh]",
	"srun":     "command: [srun, bash, train.sh]",
	"steps":    "steps: [{name: train, command: [bash, train.sh]}]",
	"launcher": "launch: {train: {command: [bash, train.sh]}}",
}

type start func(testing.TB, cluster.Options) *cluster.Cluster

// trial is one run of overwriter, in a folder of its own.
type trial struct {
	*cluster.Cluster
	t        *testing.T
	dir, run string
}

func submit(t *testing.T, c *cluster.Cluster, dir, keys string) (r trial, stderr string) {
	t.Helper()
	r = trial{Cluster: c, t: t, dir: dir + "/"}
	c.WriteFile(r.dir+"train.sh", overwriter)
	for count := 1; count <= 5; count++ {
		c.WriteFile(fmt.Sprint(r.dir, "save", count), zipOf(t, count))
	}
	c.WriteFile(r.dir+"job.yaml", keys)
	result := c.Shell("cd " + dir + " && dispatch submit job.yaml")
	if result.Code != 0 {
		t.Fatal(result)
	}
	r.run = strings.TrimSpace(result.Stdout)
	return r, result.Stderr
}

func (r trial) log() string { return r.Run("dispatch", "logs", r.run).Stdout }

func (r trial) awaitLog(text string) {
	r.t.Helper()
	r.WaitForText(".dispatch/runs/"+r.run+"/output.log", text)
}

// reachHalfway lets the fourth save begin.
func (r trial) reachHalfway() {
	r.t.Helper()
	r.WriteFile(r.dir+"third", "")
	r.Eventually("the fourth save is half written", func() bool { return r.Exists(r.dir + "halfway") })
}

func (r trial) succeedsFrom(count int) {
	r.t.Helper()
	if result := r.Run("dispatch", "wait", r.run); result.Code != 0 || !strings.Contains(r.log(), fmt.Sprintf("starting from save %d.", count)) {
		r.t.Fatalf("it should have gone on from save %d: %v\n%s", count, result, r.log())
	}
}

const section = "checkpoint: {root: out, framework: generic, pattern: ckpt.pt%s}\n"

func testKilledInItsFourthSave(t *testing.T, c *cluster.Cluster, name string) {
	r, stderr := submit(t, c, "killed-"+name, fmt.Sprintf(section, ", backup: true")+commands[name])
	if strings.Contains(stderr, "overwrites") {
		t.Errorf("submit warns in spite of the backup: %s", stderr)
	}
	r.awaitLog("saved three.")
	c.Eventually("the third save has its backup", func() bool {
		return c.Shell("cd "+r.dir+"out/.dispatch/backup && copy=$(grep -o 'copy-[^\"]*' save=last.json) && cmp $copy ../../../save3").Code == 0
	})
	r.reachHalfway()
	c.WriteFile(r.dir+"die", "")
	r.succeedsFrom(3)
	if status := c.MustRun("dispatch", "status", r.run); !strings.Contains(status, "so its backup of") {
		t.Errorf("status does not tell of the backup:\n%s", status)
	}
}

const grace = 10 * time.Minute

func testTheSignalWaits(t *testing.T, c *cluster.Cluster, name, keys string, end func(job string)) {
	r, stderr := submit(t, c, "waits-"+name, fmt.Sprintf(section, "")+"signal: {grace: "+grace.String()+"}\n"+keys+"\n"+commands[name])
	if !strings.Contains(stderr, "each save overwrites ckpt.pt") || !strings.Contains(stderr, "backup: true") {
		t.Errorf("submit does not warn: %s", stderr)
	}
	r.awaitLog("saved three.")
	r.reachHalfway()
	end(c.Jobs("RUNNING")[0])
	r.awaitLog("ckpt.pt is being written, so the save signal waits")
	c.WriteFile(r.dir+"go", "")
	r.succeedsFrom(4)
}

func testOverwriting(t *testing.T, start start, names ...string) {
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := start(t, cluster.Options{Nodes: 1, Proctrack: "cgroup"})
			testKilledInItsFourthSave(t, c, name)
			c.AssertClean()
			testTheSignalWaits(t, c, name, "resources: {time: 1h}", func(job string) { c.CutLimit(job, time.Now().Add(grace+4*time.Second)) })
			c.AssertClean()
		})
	}
}

// Under proctrack/cgroup, Slurm's TERM stops at the agents, so the workers' signal is the launcher's to hold back.
func testAPreemptionWaits(t *testing.T, start start) {
	c := start(t, cluster.Options{Nodes: 1, Proctrack: "cgroup", GraceTime: 5 * time.Minute})
	testTheSignalWaits(t, c, "launcher", "resources: {partition: scavenge}", func(job string) {
		c.Preempt(job)
		time.Sleep(3 * time.Second) // longer than an agent that Slurm has signalled waits for its order
	})
}

func TestOverwritingOnFakeSlurm(t *testing.T) {
	t.Parallel()
	testOverwriting(t, cluster.Fake, "plain", "steps", "launcher")
}

func TestAPreemptionWaitsOnFakeSlurm(t *testing.T) {
	t.Parallel()
	testAPreemptionWaits(t, cluster.Fake)
}

func zipOf(t *testing.T, count int) string {
	var out strings.Builder
	archive := zip.NewWriter(&out)
	entry, err := archive.Create("ckpt/count")
	if err == nil {
		_, err = fmt.Fprint(entry, count)
	}
	if err := errors.Join(err, archive.Close()); err != nil {
		t.Fatal(err)
	}
	return out.String()
}
