package recovery

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/launcher/launchfile"
)

func TestOnSlurm(t *testing.T) {
	afterTerm := &StopOrder{Grace: 28 * time.Second, JobEnding: true, StepsGotTerm: true}
	fullGrace, atOnce := &StopOrder{Grace: 5 * time.Minute}, &StopOrder{JobEnding: true}
	running := &slurm.Job{State: "RUNNING", End: epoch.Add(2 * time.Minute)}
	inGrace := &slurm.Job{State: "RUNNING", PreemptTime: epoch}
	for name, c := range map[string]struct {
		ownSignal string
		answer    Answer
		reason    record.Reason
		order     *StopOrder
	}{
		"running":              {"", Answer{Job: running}, "", nil},
		"silent":               {"", Answer{Silent: true}, "", nil},
		"silent after TERM":    {"", Answer{Silent: true, AfterTerm: true}, record.Unknown, afterTerm},
		"forgotten":            {"", Answer{}, record.NodeLost, atOnce},
		"written off":          {"", Answer{Job: &slurm.Job{State: "NODE_FAIL"}}, record.NodeLost, atOnce},
		"cancelled unheard":    {"", Answer{Job: &slurm.Job{State: "CANCELLED"}}, record.Cancelled, atOnce},
		"cancelled":            {"", Answer{Job: &slurm.Job{State: "COMPLETING"}}, record.Cancelled, afterTerm},
		"ended by a watcher":   {"", Answer{Job: &slurm.Job{State: "COMPLETING"}, Lost: &record.Lost{Node: "a"}}, record.NodeLost, afterTerm},
		"out of time":          {"", Answer{Job: &slurm.Job{State: "COMPLETING", Reason: "TimeLimit"}}, record.TimeLimit, afterTerm},
		"a grace begins":       {"", Answer{Job: inGrace}, record.Preempted, &StopOrder{Grace: 5 * time.Minute, StepsGotTerm: true}},
		"with its own signal":  {"B:USR1@60", Answer{Job: inGrace}, record.Preempted, fullGrace},
		"a grace ends":         {"", Answer{Job: &slurm.Job{State: "COMPLETING", PreemptTime: epoch, End: epoch}}, record.Preempted, afterTerm},
		"cancelled in a grace": {"", Answer{Job: &slurm.Job{State: "COMPLETING", PreemptTime: epoch, End: epoch.Add(time.Minute)}}, record.Cancelled, afterTerm},
		"TERM by hand":         {"", Answer{Job: running, AfterTerm: true}, record.Cancelled, fullGrace},
		"TERM too early":       {"B:TERM@30", Answer{Job: running, AfterTerm: true}, record.Cancelled, fullGrace},
		"TERM as asked for":    {"B:TERM@90", Answer{Job: running, AfterTerm: true}, record.TimeLimit, fullGrace},
	} {
		own := OwnJob{ID: "7", Signal: launchfile.Signal{Grace: 5 * time.Minute}, KillWait: 30 * time.Second}
		if c.ownSignal != "" {
			own.Options = plan.Options{{Name: "signal", Value: c.ownSignal}}
		}
		var reason record.Reason
		ending, order := OnSlurm(own, c.answer, epoch)
		if ending != nil {
			reason = ending.Reason
		}
		if reason != c.reason || !cmp.Equal(order, c.order) {
			t.Errorf("%s: got %q and %+v; want %q and %+v", name, reason, order, c.reason, c.order)
		}
	}
}

func TestSaveTime(t *testing.T) {
	const grace = 57 * time.Second // a minute with the margin
	for name, c := range map[string]struct {
		limit             time.Duration
		explicit, changed bool
		want              time.Duration
	}{
		"a long job":                        {time.Hour, false, false, 59 * time.Minute},
		"most of the job, by default":       {100 * time.Second, false, false, 50 * time.Second},
		"most of the job, as the user said": {100 * time.Second, true, false, 40 * time.Second},
		"longer than the job":               {40 * time.Second, true, false, 20 * time.Second},
		"a limit that was cut":              {40 * time.Second, true, true, -20 * time.Second},
	} {
		own := OwnJob{Signal: launchfile.Signal{Grace: grace, Explicit: c.explicit}}
		if got := own.SaveTime(&slurm.Job{Start: epoch, End: epoch.Add(c.limit)}, c.changed).Sub(epoch); got != c.want {
			t.Errorf("%s: the signal comes at %s; want %s", name, got, c.want)
		}
	}
	if at := (OwnJob{}).SaveTime(&slurm.Job{Start: epoch}, false); !at.IsZero() {
		t.Errorf("a job with no limit is signalled at %s", at)
	}
}
