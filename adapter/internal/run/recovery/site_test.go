package recovery

import (
	"strings"
	"testing"
	"time"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/launcher/link"
)

var siteEnd = time.Unix(1_700_000_000, 0)

func drainedAfter(node string, delay time.Duration) *slurm.Job {
	failure := &slurm.PrologFailure{Node: node, Time: siteEnd.Add(delay)}
	return &slurm.Job{ID: "7", State: "CANCELLED", End: siteEnd, FailedProlog: failure}
}

func TestConcludeTellsTheSiteFromACancel(t *testing.T) {
	requeued := &record.Ending{Reason: record.Preempted, Message: "requeued", Requeued: true}
	prolog := &record.Ending{Reason: record.NodeLost, Message: "the Prolog", Cause: record.PrologFailed}
	trained := []record.Attempt{{Nodes: []string{"a", "b"}, Progress: link.Progress{Started: siteEnd.Add(-time.Hour)}}}
	for name, c := range map[string]struct {
		job    record.Job
		report *slurm.Job
		reason record.Reason
		words  string
	}{
		"requeued without a record":  {record.Job{}, &slurm.Job{State: "PENDING", Restarts: 1}, record.Preempted, "requeued"},
		"running again":              {record.Job{}, &slurm.Job{State: "RUNNING", Restarts: 1}, record.Preempted, "requeued"},
		"a second start that failed": {record.Job{Restarts: 1}, &slurm.Job{State: "FAILED", Restarts: 1}, record.SupervisorLost, ""},
		"requeued, then cancelled":   {record.Job{Ending: requeued}, &slurm.Job{State: "CANCELLED", Restarts: 1}, record.Cancelled, ""},
		"requeued, then forgotten":   {record.Job{Ending: requeued}, nil, record.Unknown, ""},
		"cancelled, then requeued": {
			record.Job{Ending: &record.Ending{Reason: record.Cancelled}}, &slurm.Job{State: "RUNNING", Restarts: 1}, record.Cancelled, "",
		},
		"held for a Prolog": {
			record.Job{}, &slurm.Job{State: "PENDING", Restarts: 1, Reason: "launch_failed_requeued_held"}, record.NodeLost, "Prolog",
		},
		"a drain after the cancel":      {record.Job{}, drainedAfter("b", time.Second), record.NodeLost, "Prolog failed on node b"},
		"a drain before the cancel":     {record.Job{}, drainedAfter("b", -time.Second), record.Cancelled, ""},
		"a drain of the batch node":     {record.Job{}, drainedAfter("a", 0), record.Cancelled, ""},
		"a drain where workers had run": {record.Job{Attempts: trained}, drainedAfter("b", 0), record.Cancelled, ""},
		"the node has been put back":    {record.Job{Ending: prolog}, &slurm.Job{State: "CANCELLED"}, record.NodeLost, "Prolog"},
		"accounting names a user": {
			record.Job{Ending: prolog}, &slurm.Job{State: "CANCELLED", CancelledByUser: true}, record.Cancelled, "",
		},
		"a limit on minutes": {
			record.Job{}, &slurm.Job{State: "TIMEOUT", Start: siteEnd.Add(-time.Hour), End: siteEnd, Limit: 2 * time.Hour},
			record.TimeLimit, "QOS",
		},
		"its own limit": {
			record.Job{}, &slurm.Job{State: "TIMEOUT", Start: siteEnd.Add(-time.Hour), End: siteEnd, Limit: 61 * time.Minute},
			record.TimeLimit, "its time limit",
		},
	} {
		c.job.SlurmJob, c.job.Nodes = "7", []string{"a", "b"}
		if got := Conclude(&c.job, c.report); got.Reason != c.reason || !strings.Contains(got.Message, c.words) {
			t.Errorf("%s: %s (%s), want %s with %q", name, got.Reason, got.Message, c.reason, c.words)
		}
	}
}

func TestARequeuedJobStops(t *testing.T) {
	own := OwnJob{ID: "7", Restarts: 1, KillWait: 30 * time.Second}
	own.Signal.Grace = time.Minute
	for state, saves := range map[string]bool{"COMPLETING": true, "PENDING": false, "RUNNING": false} {
		ending, order := OnSlurm(own, Answer{Job: &slurm.Job{State: state, Restarts: 2}}, siteEnd)
		if ending == nil || ending.Reason != record.Preempted || !ending.Requeued || (order.Grace > 0) != saves {
			t.Errorf("%s: %+v, %+v", state, ending, order)
		}
	}
	if ending, _ := OnSlurm(own, Answer{Job: &slurm.Job{State: "COMPLETING", Restarts: 1}}, siteEnd); ending.Reason != record.Cancelled {
		t.Errorf("a cancel of the second start gives %s", ending.Reason)
	}
}

func TestEndedBeforeStart(t *testing.T) {
	for _, c := range []struct {
		report *slurm.Job
		want   record.Reason
	}{
		{nil, ""},
		{&slurm.Job{State: "CANCELLED"}, ""},
		{&slurm.Job{State: "FAILED"}, ""},
		{&slurm.Job{State: "RUNNING", PreemptTime: siteEnd}, ""},
		{&slurm.Job{State: "PREEMPTED"}, record.Preempted},
		{&slurm.Job{State: "BOOT_FAIL"}, record.NodeLost},
		{drainedAfter("a", -time.Second), record.NodeLost},
	} {
		var got record.Reason
		if ending := EndedBeforeStart(c.report); ending != nil {
			got = ending.Reason
		}
		if got != c.want {
			t.Errorf("%+v: %q, want %q", c.report, got, c.want)
		}
	}
}

func TestTurnAfterRequeue(t *testing.T) {
	for _, c := range []struct {
		holders      string // the Slurm job of each turn
		ticket, want int
	}{{"", 1, 1}, {"7", 1, 2}, {"777", 1, 4}, {"6", 2, 2}, {"67", 2, 3}, {"78", 1, 2}, {"76", 3, 3}} {
		var jobs []record.Job
		for i, id := range c.holders {
			jobs = append(jobs, record.Job{Turn: record.Turn{Round: 1, Number: i + 1}, SlurmJob: string(id)})
		}
		if got := TurnAfterRequeue(record.Turn{Round: 1, Number: c.ticket}, "7", jobs); got.Number != c.want {
			t.Errorf("ticket %d after %q: turn %s, want %d", c.ticket, c.holders, got, c.want)
		}
	}
}

func TestNextRequeueStepNeverUndoesACancel(t *testing.T) {
	for _, c := range []struct {
		report *slurm.Job
		want   RequeueStep
	}{
		{nil, RequeueTooLate},
		{&slurm.Job{State: "TIMEOUT"}, RequeueTooLate},
		{&slurm.Job{State: "RUNNING"}, RequeueRunning},
		{&slurm.Job{State: "RUNNING", PreemptTime: siteEnd}, RequeueRunning},
		{&slurm.Job{State: "COMPLETING", Restarts: 1}, RequeueDone},
		{&slurm.Job{State: "COMPLETING", Reason: "TimeLimit"}, RequeueEnding},
		{&slurm.Job{State: "COMPLETING", PreemptTime: siteEnd, End: siteEnd}, RequeueIfPreempted},
		{&slurm.Job{State: "COMPLETING", PreemptTime: siteEnd, End: siteEnd.Add(5 * time.Second)}, RequeueCancelled},
		{&slurm.Job{State: "COMPLETING"}, RequeueCancelled},
		{&slurm.Job{State: "CANCELLED", Restarts: 1}, RequeueCancelled},
	} {
		if got := NextRequeueStep(0, c.report); got != c.want {
			t.Errorf("%+v: step %d, want %d", c.report, got, c.want)
		}
	}
}

func TestAnEarlierStartsPreemptionIsNotBlamed(t *testing.T) {
	for want, report := range map[record.Reason]*slurm.Job{
		record.SupervisorLost: {State: "PREEMPTED", Restarts: 1},
		record.Preempted:      {State: "PREEMPTED", Restarts: 1, PreemptTime: time.Now()},
	} {
		if got := Conclude(&record.Job{Restarts: 1}, report).Reason; got != want {
			t.Errorf("%+v is read as %s, want %s", report, got, want)
		}
	}
}
