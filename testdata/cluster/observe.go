package cluster

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// Eventually waits until done returns true, and fails the test after Patience.
func (c *Cluster) Eventually(what string, done func() bool) {
	c.t.Helper()
	if !c.poll(done) {
		c.t.Fatalf("waited %v in vain until %s", c.Patience, what)
	}
}

func (c *Cluster) poll(done func() bool) bool {
	start := time.Now()
	for looked := start; !done(); looked = time.Now() {
		waited := time.Since(start)
		if waited > c.Patience {
			return false
		}
		// A look can cost several processes. Resting for as long again leaves the CPU to the jobs.
		time.Sleep(min(time.Since(looked), time.Second) + min(10*time.Millisecond+waited/10, 500*time.Millisecond))
	}
	return true
}

// WaitForWatcher waits until a node's watcher has written its first samples of a run's attempt. A plain command can
// start before the watcher does, and a node's loss or a preemption in between is noticed late.
func (c *Cluster) WaitForWatcher(run, node string, attempt int) {
	c.t.Helper()
	samples := c.Path(fmt.Sprintf(".dispatch/runs/%s/units/*/attempt-%d/usage-%s.json", run, attempt, node))
	c.Eventually(node+" is watched", func() bool {
		found, _ := filepath.Glob(samples)
		return len(found) > 0
	})
}

// WaitForText waits until a file holds a text, and returns the whole file.
func (c *Cluster) WaitForText(name, text string) string {
	c.t.Helper()
	var content string
	c.Eventually(fmt.Sprintf("%s holds %q", name, text), func() bool {
		content = c.ReadFile(name)
		return strings.Contains(content, text)
	})
	return content
}

// JobField returns one of squeue's --Format fields, or nothing if Slurm does not know the job.
func (c *Cluster) JobField(job, field string) string {
	c.t.Helper()
	return strings.TrimSpace(c.Run("squeue", "-h", "-t", "all", "-j", job, "-O", field+":200").Stdout)
}

// JobState returns a job's state, such as RUNNING.
func (c *Cluster) JobState(job string) string {
	c.t.Helper()
	return c.JobField(job, "State")
}

// WaitForState waits until a job is in a state.
func (c *Cluster) WaitForState(job, state string) {
	c.t.Helper()
	c.Eventually("job "+job+" is "+state, func() bool { return c.JobState(job) == state })
}

// Jobs lists the ids of the user's jobs in a state, or in "all", oldest first. An array element is JOB_INDEX.
func (c *Cluster) Jobs(state string) []string {
	c.t.Helper()
	return strings.Fields(c.MustRun("squeue", "--me", "-h", "-r", "-t", state, "-S", "i", "-o", "%i"))
}

// Process is one of the user's live processes.
type Process struct {
	PID     int
	Command string
}

// Processes lists the user's live processes on a node.
func (c *Cluster) Processes(node string) []Process {
	c.t.Helper()
	var list []Process
	for line := range strings.Lines(c.must("ps", node)) {
		word, command, _ := strings.Cut(strings.TrimSpace(line), " ")
		pid, err := strconv.Atoi(word)
		c.check(err)
		list = append(list, Process{pid, command})
	}
	return list
}

// AssertClean waits until the user has no job in the queue and no process on any node. A job
// stays COMPLETING on a crashed node until SlurmdTimeout, so Boot first if that is long.
func (c *Cluster) AssertClean() {
	c.t.Helper()
	var left string
	clean := c.poll(func() bool {
		if left = c.MustRun("squeue", "--me", "-h", "-o", "job %i (%j) is %T: %R"); left != "" {
			return false
		}
		for _, node := range c.Nodes() {
			for _, p := range c.Processes(node) {
				left += fmt.Sprintf("process %d lives on %s: %s\n", p.PID, node, p.Command)
			}
		}
		return left == ""
	})
	if !clean {
		c.t.Fatalf("the cluster is not clean after %v:\n%s", c.Patience, left)
	}
}

// Call is one call of a Slurm command that reached the fake's controller.
type Call struct {
	Args   []string // the command's name, then its arguments
	Node   string   // where it ran: a node, or "login"
	Script string   // for sbatch, the script's bytes
	Env    []string // for sbatch and srun, the caller's environment
	Job    string   // for sbatch, the job that it made, if any; for srun, the job that it ran in
}

// Calls lists the calls of one command so far, oldest first. Only the fake records them.
func (c *Cluster) Calls(command string) []Call {
	c.t.Helper()
	if c.real {
		c.t.Fatal("only the fake records calls")
	}
	var calls []Call
	for line := range strings.Lines(c.ReadFile(filepath.Join(c.dir, "calls.jsonl"))) {
		if !strings.HasSuffix(line, "\n") {
			break // still being written
		}
		var call Call
		c.check(json.Unmarshal([]byte(line), &call))
		if call.Args[0] == command {
			calls = append(calls, call)
		}
	}
	return calls
}

// DumpLogs logs the queue, the end of the controller's log and the ends of the text files
// under Home. A test that fails gets this by itself.
func (c *Cluster) DumpLogs() {
	const fileLimit, totalLimit = 4 << 10, 96 << 10
	var dump strings.Builder
	dump.WriteString(c.quietly(c.Command("squeue", "-t", "all", "-o", "%i %j %T %r %N %E")))
	fmt.Fprintf(&dump, "==> slurmctld.log\n%s\n", tail(filepath.Join(c.dir, "log", "slurmctld.log"), fileLimit))
	_ = filepath.WalkDir(c.Home(), func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case dump.Len() > totalLimit:
			return fs.SkipAll
		case entry.IsDir() && (strings.HasPrefix(entry.Name(), "checkpoint-") || strings.HasSuffix(path, ".standin") || entry.Name() == ".cache"):
			return fs.SkipDir
		case entry.Type().IsRegular():
			if text := tail(path, fileLimit); len(text) > 0 && !bytes.Contains(text, []byte{0}) {
				fmt.Fprintf(&dump, "==> %s\n%s\n", strings.TrimPrefix(path, c.Home()+"/"), text)
			}
		}
		return nil
	})
	c.t.Log("the state of the cluster:\n" + dump.String())
}

func tail(path string, limit int64) []byte {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	_, _ = file.Seek(-limit, io.SeekEnd) // fails, and stays at the start, in a shorter file
	data, _ := io.ReadAll(io.LimitReader(file, limit))
	return data
}
