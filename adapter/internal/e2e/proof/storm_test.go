//go:build chaos

package proof

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"dispatch-slurm/adapter/internal/run/recovery"
	"dispatch-slurm/testdata/cluster"
)

// stall is how long a contender may take from one fault to the next. A requeue alone takes two minutes, and a crash
// between dispatch restart and the next save holds the allocation.
const stall = 2*time.Minute + recovery.HoldTime

// storm deals a schedule's faults to whatever trains on a cluster.
type storm struct {
	t     *testing.T
	c     *cluster.Cluster
	began time.Time
	// runID is dispatch's. For a hand-written script it is empty, and a preemption stands in for dispatch's commands.
	runID string
	// reasons maps each attempt to those that its faults can have caused.
	reasons map[string][]string
	// away maps the nodes that are crashed, unplugged or drained to their return.
	away map[string]repair

	dealt    int
	victim   worker // rank 0 when the last fault was dealt
	survives bool   // that attempt may go on
	// stopped says why the schedule could not be finished.
	stopped string
}

type repair struct {
	due time.Time
	do  func(node string)
}

func (s *storm) run(faults []fault) {
	s.began, s.away, s.reasons = time.Now(), map[string]repair{}, map[string][]string{}
	for i, f := range faults {
		var world []worker
		if !s.await(func() bool { world = liveWorld(s.c); return world != nil && s.isDue(f, world[0]) }) {
			break
		}
		s.reasons[world[0].Attempt] = append(s.reasons[world[0].Attempt], f.kind.reasons()...)
		where := s.deal(f, world)
		s.t.Logf("%4.0f s  fault %d at step %d of %s: %v (%s)", time.Since(s.began).Seconds(), i+1, world[0].step, world[0].Attempt, f, where)
		s.dealt, s.victim, s.survives = i+1, world[0], !f.kind.fatal()
		if s.stopped != "" {
			break
		}
	}
	if s.stopped == "" {
		s.await(func() bool { return s.c.Exists("out/final.json") })
	}
	for node, repair := range s.away {
		repair.do(node)
	}
}

func (s *storm) isDue(f fault, first worker) bool {
	if first.Attempt == s.victim.Attempt && (!s.survives || first.step < s.victim.step+2) {
		return false
	}
	// The workers of an attempt that has lost a node live on for a lease.
	if slices.ContainsFunc(workers(s.c, ranks), func(w worker) bool { _, away := s.away[w.Node]; return away }) {
		return false
	}
	return f.moment == starting || first.step >= f.step && (f.moment == saving) == strings.HasPrefix(first.lastLine, "saving")
}

// await brings nodes back as they are due, until done is true. It reports false if that can no longer happen.
func (s *storm) await(done func() bool) bool {
	began, asked := time.Now(), time.Now()
	for ; !done(); time.Sleep(40 * time.Millisecond) {
		for node, repair := range s.away {
			if time.Now().After(repair.due) {
				repair.do(node)
				delete(s.away, node)
			}
		}
		if time.Since(asked) > 3*time.Second {
			asked = time.Now()
			if queue := s.c.Run("squeue", "--me", "-h"); queue.Code == 0 && queue.Stdout == "" && !done() {
				s.stopped = "no job was left in the queue"
				return false
			}
		}
		if time.Since(began) > stall {
			s.stopped = fmt.Sprintf("it made no progress for %v", stall)
			return false
		}
	}
	return true
}

// deal causes a fault, and says where. A hand-written script has torchrun for its agent and keeper, srun for
// its coordinator, and bash for its supervisor.
func (s *storm) deal(f fault, world []worker) string {
	c, target := s.c, world[f.rank]
	if s.runID == "" && (f.kind == restart || f.kind == pause || f.kind == limitSubmissions) {
		f.kind = preempt
	}
	switch f.kind {
	case killWorker:
		return s.kill(target.Node, target.PID)
	case hang:
		c.Kill(target.Node, target.PID, syscall.SIGSTOP)
		return target.Node
	case restart:
		c.MustRun("dispatch", "restart", s.runID)
		return "job " + target.Job
	case pause:
		c.MustRun("dispatch", "pause", s.runID)
		c.MustRun("dispatch", "resume", s.runID)
		return "job " + target.Job
	case limitSubmissions:
		s.preemptUnderALimit(target)
		return "job " + target.Job
	case killAgent:
		return s.kill(target.Node, target.Parent)
	case killKeeper:
		pid := target.Parent
		if above := c.OnNode(target.Node, "ps", "-o", "ppid=,args=", "-p", strconv.Itoa(pid)).Stdout; strings.Contains(above, "launch-agent") {
			pid, _ = strconv.Atoi(strings.Fields(above)[0])
		}
		return s.kill(target.Node, pid)
	case preempt:
		c.Preempt(target.Job)
		return "job " + target.Job
	case failProlog:
		return s.failNextProlog(target.Job, f.lasts)
	case suspend:
		c.SuspendJob(target.Job)
		time.Sleep(f.lasts)
		c.ResumeJob(target.Job)
		return "job " + target.Job
	case restartCtld, killInOutage:
		c.StopController()
		if f.kind == killInOutage {
			s.kill(target.Node, target.PID)
		}
		time.Sleep(f.lasts)
		c.StartController()
		return "login"
	}
	node := c.JobField(target.Job, "BatchHost")
	switch f.kind {
	case killSrun:
		return s.killNamed(node, "srun *launch-agent", "srun *torchrun")
	case killLauncher:
		return s.killNamed(node, "launch train", "srun *torchrun")
	case killSupervisor:
		return s.killNamed(node, " supervise ", "slurm_script")
	case crashNode, cutNode:
		node = world[slices.IndexFunc(world, func(w worker) bool { return w.Node != node })].Node
	}
	if f.kind == crashNode || f.kind == crashBatchNode {
		c.Crash(node)
		s.away[node] = repair{time.Now().Add(f.lasts), c.Boot}
	} else {
		c.Cut(node)
		s.away[node] = repair{time.Now().Add(f.lasts), c.Mend}
	}
	return node
}

// preemptUnderALimit has a job start that can get no standby, and preempts that one too. It returns when the run has
// a standby again.
func (s *storm) preemptUnderALimit(first worker) {
	c := s.c
	c.SetSubmitLimit(1)
	for range 2 {
		c.Preempt(first.Job)
		s.reasons[first.Attempt] = append(s.reasons[first.Attempt], "preempted")
		ended := first.Attempt
		if !s.await(func() bool {
			if world := liveWorld(c); world != nil {
				first = world[0]
			}
			return first.Attempt != ended
		}) {
			return
		}
	}
	c.SetSubmitLimit(100)
	s.await(func() bool { time.Sleep(time.Second); return len(c.Jobs("PENDING")) > 0 })
}

// failNextProlog ends a job, so that another has to start, and returns the node that this leaves drained.
func (s *storm) failNextProlog(job string, drained time.Duration) (node string) {
	s.c.FailProlog(cluster.AnyNode)
	s.c.Preempt(job)
	failed := s.await(func() bool {
		for node = range strings.FieldsSeq(s.c.MustRun("sinfo", "-h", "-N", "-t", "drain", "-o", "%N")) {
			// An earlier failure's node may still be drained.
			if _, away := s.away[node]; !away {
				return true
			}
		}
		return false
	})
	if failed {
		s.away[node] = repair{time.Now().Add(drained), s.c.Undrain}
	}
	return node
}

func (s *storm) kill(node string, pid int) string {
	if result := s.c.OnNode(node, "sh", "-c", fmt.Sprint("kill -KILL ", pid)); result.Code != 0 {
		return node + ", where it had just died"
	}
	return node
}

// killNamed kills the oldest process whose command holds the parts of a pattern, which * separates.
func (s *storm) killNamed(node string, patterns ...string) string {
	for _, p := range s.c.Processes(node) {
		if slices.ContainsFunc(patterns, func(pattern string) bool {
			before, after, _ := strings.Cut(pattern, "*")
			return strings.Contains(p.Command, before) && strings.Contains(p.Command, after)
		}) {
			return s.kill(node, p.PID)
		}
	}
	s.t.Fatalf("no process on %s matches %q", node, patterns)
	return ""
}
