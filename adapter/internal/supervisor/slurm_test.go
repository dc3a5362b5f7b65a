//go:build slurm

package supervisor_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/testdata/cluster"
)

func realProgram(c *cluster.Cluster, saves bool) (words, checkpoint string) {
	if saves {
		return "python " + c.Payload("faulty.py") + " " + c.Payload("hf.py"), "framework: hf"
	}
	return "python " + c.Payload("faulty.py") + " " + c.Payload("ddp.py"),
		`framework: generic, pattern: "checkpoint-{step}", complete: [model.pt, optimizer.pt, trainer_state.json]`
}

func TestFaultsOnRealSlurm(t *testing.T) {
	w := world{start: cluster.Strict, program: realProgram, steps: 100, second: time.Second}
	var mu sync.Mutex
	digests := map[bool]string{}
	reference := w
	// The digest depends on the machine, so it comes from a run without faults.
	w.digest = func(t *testing.T, saves bool) string {
		mu.Lock()
		defer mu.Unlock()
		if digests[saves] == "" {
			s := reference.scene(t, cluster.Options{Nodes: 2})
			s.train(training{saves: saves})
			s.ends(0, status.Succeeded, "succeeded")
			digests[saves] = s.Final("out").Digest
		}
		return digests[saves]
	}
	// The cases mostly wait, but PyTorch's start does not, and some of them check a time.
	running := make(chan struct{}, 8)
	admit := func(t *testing.T) {
		running <- struct{}{}
		t.Cleanup(func() { <-running })
	}
	w.play(t, allCases(), admit)

	t.Run("the home caches what is missing", func(t *testing.T) {
		t.Parallel()
		admit(t)
		s := w.scene(t, cluster.Options{Nodes: 2, Cache: 15 * time.Second})
		// status looks for each record before it is written, and must not take its absence for an ending.
		s.submit("sbatch: [--hold]\nrecovery: {maxJobs: 3, doneFile: done}\ncommand: echo >> starts; [ $(wc -l < starts) = 1 ] || touch done")
		s.MustRun("scontrol", "release", *s.unit().SlurmJob)
		s.ends(0, status.Succeeded, "unfinished", "succeeded")
		s.AssertClean()
	})

	t.Run("the disk fills", func(t *testing.T) {
		t.Parallel()
		admit(t)
		// A node sees the mounts that were there when it started.
		home, err := os.MkdirTemp("/var/tmp", "dispatch-disk-")
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = syscall.Unmount(home, syscall.MNT_DETACH); os.Remove(home) })
		if err := syscall.Mount("tmpfs", home, "tmpfs", 0, "size=96m,mode=1777"); err != nil {
			t.Fatal(err)
		}
		s := w.scene(t, cluster.Options{Nodes: 2})
		s.Setenv("DISPATCH_HOME", home)
		s.home = home
		s.train(training{gated: true, flags: "--crash 1@42"})
		s.protected(1)
		if err := exec.Command("cp", "/dev/zero", filepath.Join(home, "filler")).Run(); err == nil {
			t.Fatal("the disk did not fill")
		}
		s.contains("status", s.MustRun("dispatch", "status", s.run), "running", "is full")
		s.WriteFile("go", "")
		s.finishes("worker-failed")
		s.AssertClean()
	})

	t.Run("out of memory", func(t *testing.T) {
		t.Parallel()
		admit(t)
		group := limitedGroup(t)
		s := w.scene(t, cluster.Options{Nodes: 1})
		confine(t, s.Home(), group)
		const glutton = `[python, -c, "b = [b'x' * 2**20 for _ in range(2**11)]"]`
		for _, job := range []string{"launch: {train: {command: " + glutton + "}}", "command: " + glutton} {
			s.submit("recovery: {retries: 3, maxJobs: 3}\n" + job)
			s.contains("the message", s.ends(137, status.Failed, "out-of-memory").Message, "memory")
			s.AssertClean()
		}
	})
}

// limitedGroup makes a cgroup with 512 MiB below this process's own.
func limitedGroup(t *testing.T) string {
	own, _ := os.ReadFile("/proc/self/cgroup")
	_, path, _ := strings.Cut(string(own), ":memory:")
	path, _, _ = strings.Cut(path, "\n")
	group, err := os.MkdirTemp("/sys/fs/cgroup/memory"+path, "dispatch-test-")
	if err == nil {
		err = os.Chmod(group, 0o755)
	}
	if err != nil {
		t.Fatalf("this test needs the memory controller of cgroup v1: %v", err)
	}
	t.Cleanup(func() {
		for deadline := time.Now().Add(time.Minute); os.Remove(group) != nil && time.Now().Before(deadline); {
			time.Sleep(50 * time.Millisecond)
		}
	})
	for name, value := range map[string]string{"memory.limit_in_bytes": "512M", "memory.swappiness": "0"} {
		if err := os.WriteFile(filepath.Join(group, name), []byte(value), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return group
}

// confine moves the slurmd of the lab that has this home into the group, and so all that it starts.
func confine(t *testing.T, home, group string) {
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range processes {
		name, _ := os.ReadFile(dir + "/comm")
		environ, _ := os.ReadFile(dir + "/environ")
		if string(name) == "slurmd\n" && bytes.Contains(environ, []byte("SLURM_CONF="+filepath.Dir(home)+"/")) {
			if err := os.WriteFile(filepath.Join(group, "cgroup.procs"), []byte(filepath.Base(dir)), 0o644); err != nil {
				t.Fatal(err)
			}
			return
		}
	}
	t.Fatal("cannot find the lab's slurmd")
}
