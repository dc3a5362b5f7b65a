package controller

import (
	"cmp"
	"fmt"
	"log"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"dispatch-slurm/fakeslurm/internal/syntax"
)

const (
	pending = "PENDING"
	running = "RUNNING"
)

// A job is a plain job or one element of an array.
type job struct {
	request
	// id is 0 for an element that still shares its array's record.
	id    int
	array *array
	index int

	state, reason string
	completing    bool
	requeueing    bool
	restarts      int
	status        syscall.WaitStatus

	submitted, started time.Time
	// ends is the limit while the job runs, and then the moment at which it ended.
	ends, preempted time.Time
	warned          bool

	nodes     []*node
	batchHost *node
	shares    map[*node]share
	tasks     map[*node]int
	steps     []*step
	lastStep  int
	waiting   []func() bool // each is called at every event until it returns true
}

type array struct {
	id, limit int
	indexes   []int
	unsplit   int // elements without an id
	active    int
}

func (j *job) String() string {
	if j.array != nil {
		return fmt.Sprintf("%d_%d", j.array.id, j.index)
	}
	return strconv.Itoa(j.id)
}

// number is SLURM_JOB_ID.
func (j *job) number() int { return cmp.Or(j.id, j.arrayID()) }

func (j *job) arrayID() int {
	if j.array != nil {
		return j.array.id
	}
	return j.id
}

func (j *job) holdsNodes() bool { return j.state == running || j.completing }

func (j *job) finished() bool { return j.state != pending && !j.holdsNodes() }

func (j *job) elapsed() time.Duration {
	switch {
	case j.started.IsZero():
		return 0
	case j.state == running:
		return time.Since(j.started)
	}
	return j.ends.Sub(j.started)
}

func (j *job) setEnd(end time.Time) {
	j.ends, j.limit = end, max(end.Sub(j.started).Truncate(time.Minute), time.Minute)
}

func (j *job) release(n *node) {
	n.used = n.used.less(j.shares[n])
	delete(j.shares, n)
}

// split gives an element a record of its own. The last one keeps the array's id.
func (c *controller) split(j *job) {
	if j.id != 0 {
		return
	}
	if j.array.unsplit--; j.array.unsplit == 0 {
		j.id = j.array.id
		return
	}
	c.lastID++
	j.id = c.lastID
	c.byID[j.id] = []*job{j}
}

// find resolves 12, 12_3 or 12_[3-5]. An array's id means all its elements.
func (c *controller) find(text string) (jobs []*job, wellFormed bool) {
	word, ranges, isElement := strings.Cut(text, "_")
	id, err := strconv.Atoi(word)
	if err != nil || id < 1 {
		return nil, false
	}
	if !isElement || ranges == "*" {
		return slices.Clone(c.byID[id]), true
	}
	indexes, ok := syntax.Indexes(ranges, 4_000_001)
	for _, j := range c.byID[id] {
		if _, listed := slices.BinarySearch(indexes, j.index); listed && j.array != nil {
			jobs = append(jobs, j)
		}
	}
	return jobs, ok
}

// end decides a job's final state, and begins to stop its processes.
func (c *controller) end(j *job, state, reason string) {
	log.Printf("job %s ends as %s", j, state)
	j.completing = j.state == running
	if j.requeue && (state == "NODE_FAIL" || state == "PREEMPTED" && j.partition.preemptMode == "REQUEUE") {
		j.beginRequeue()
	}
	j.state, j.reason, j.ends = state, reason, time.Now()
	if j.started.IsZero() {
		j.started = j.ends
	}
	cause := map[string]string{"TIMEOUT": " DUE TO TIME LIMIT", "PREEMPTED": " DUE TO PREEMPTION",
		"NODE_FAIL": " DUE TO NODE FAILURE, SEE SLURMCTLD LOG FOR DETAILS"}[state]
	// The steps first: srun must know that the job is ending before it is signalled itself.
	for _, s := range slices.Backward(j.steps) {
		c.terminate(s, cause)
	}
}

// beginRequeue has a job that is ending start again. It counts as pending from now on, though it shows as COMPLETING.
func (j *job) beginRequeue() { j.requeueing, j.restarts = true, j.restarts+1 }

func (j *job) queued() bool { return j.state == pending || j.requeueing }

func (c *controller) preempt(j *job) error {
	if j.partition.preemptMode == "OFF" {
		return fail(1, "cannot preempt job %s: its partition is %s, not scavenge", j, j.partition.name)
	}
	if !j.preempted.IsZero() {
		return nil
	}
	j.preempted = time.Now()
	if end := j.preempted.Add(j.partition.grace); j.ends.IsZero() || end.Before(j.ends) {
		j.ends = end
	}
	switch {
	case j.warning.signal != 0 && strings.Contains(c.settings["SlurmctldParameters"], "preempt_send_user_signal"):
		c.warn(j)
	case j.partition.grace > 0:
		for _, s := range j.steps {
			if s.srun != nil && s.live() {
				s.srun.call.complain("slurmstepd-%s: error: *** STEP %s ON %[1]s CANCELLED AT %[3]s ***",
					s.parts[0].node.name, s, j.preempted.Format(syntax.DateLayout))
			}
		}
		c.signalJob(j, syscall.SIGCONT, false, true)
		c.signalJob(j, syscall.SIGTERM, false, true)
	}
	return nil
}

// warn sends the signal that --signal asked for.
func (c *controller) warn(j *job) {
	j.warned = true
	c.signalJob(j, syscall.SIGCONT, j.warning.batch, !j.warning.batch)
	c.signalJob(j, j.warning.signal, j.warning.batch, !j.warning.batch)
}

// watch does what time, or the end of its processes, has made due for a job.
func (c *controller) watch(j *job) {
	if j.state == running && !j.ends.IsZero() {
		if j.warning.signal != 0 && !j.warned && j.preempted.IsZero() && c.due(j.ends.Add(-j.warning.before)) {
			c.warn(j)
		}
		if !j.preempted.IsZero() && c.due(j.ends) {
			j.preempted = time.Now()
			c.end(j, "PREEMPTED", "None")
		} else if c.due(j.ends.Add(60 * c.duration("OverTimeLimit"))) {
			c.end(j, "TIMEOUT", "TimeLimit")
		}
	}
	if j.completing {
		c.complete(j)
	}
	j.serveWaiting()
}

func (j *job) serveWaiting() {
	j.waiting = slices.DeleteFunc(j.waiting, func(done func() bool) bool { return done() })
}

// complete frees each node that has answered and is empty, or has been marked down.
func (c *controller) complete(j *job) {
	for n := range j.shares {
		busy := slices.ContainsFunc(j.steps, func(s *step) bool { p := s.part(n); return p != nil && !p.over })
		if n.down || n.reachable() && !busy {
			j.release(n)
		}
	}
	if len(j.shares) > 0 {
		return
	}
	j.completing = false
	if j.array != nil {
		j.array.active--
	}
	if j.requeueing {
		log.Printf("job %s is requeued", j)
		*j = job{request: j.request, id: j.id, array: j.array, index: j.index, state: pending, reason: "None",
			restarts: j.restarts, submitted: time.Now(), waiting: j.waiting}
	}
}

func (c *controller) purge() {
	age := c.duration("MinJobAge")
	c.forget(func(j *job) bool { return age > 0 && j.finished() && c.due(j.ends.Add(age)) })
}

func (c *controller) forget(old func(*job) bool) {
	gone, ids := map[*job]bool{}, map[int]bool{}
	c.queue = slices.DeleteFunc(c.queue, func(j *job) bool {
		if !old(j) {
			return false
		}
		gone[j], ids[j.id], ids[j.arrayID()] = true, true, true
		return true
	})
	for id := range ids {
		c.byID[id] = slices.DeleteFunc(c.byID[id], func(j *job) bool { return gone[j] })
	}
}
