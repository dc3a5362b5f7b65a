package recovery

import (
	"fmt"
	"time"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
)

// A program that shows no progress may have hung, or may be at work in silence. This file tells them apart, and would
// rather be late than wrong.

const (
	// pauseFactor times the longest pause that a unit has come through is no stall yet.
	pauseFactor = 3
	// An attempt has hung after hangFactor times its limit with no progress, in the last stillFactor of which nothing moved.
	hangFactor, stillFactor = 6, 4
	// mostDoublings keeps the limit within a Duration.
	mostDoublings = 16
	// leastLookGap spares Slurm's controller, however short the limit is.
	leastLookGap = time.Second
)

// Phase is how far an attempt has come, by what it has printed.
type Phase int

// The phases, in their order. A program that prints no steps stays in Starting.
const (
	Silent Phase = iota
	Starting
	Training
)

// WithPause returns pauses with one more that has been come through.
func WithPause(pauses record.Pauses, phase Phase, length time.Duration) record.Pauses {
	longest := [...]*time.Duration{Silent: &pauses.Silent, Starting: &pauses.Starting, Training: &pauses.Training}[phase]
	*longest = max(*longest, length)
	return pauses
}

// StallLimit returns how long the last of a unit's attempts may show no progress before it has stalled. The pauses of
// earlier phases do not count, so that a slow start does not hide a hang in training.
func StallLimit(policy plan.Recovery, attempts []record.Attempt, phase Phase) time.Duration {
	limit := policy.StallAfter
	for _, attempt := range attempts {
		byPhase := []time.Duration{Silent: attempt.Pauses.Silent, Starting: attempt.Pauses.Starting, Training: attempt.Pauses.Training}
		for _, pause := range byPhase[phase:] {
			limit = max(limit, pauseFactor*pause)
		}
	}
	return limit
}

// StallFacts is what is known of a stall just after a look at the attempt's stacks.
type StallFacts struct {
	Phase Phase
	// Quiet is the time since the last progress. Still is how long nothing has moved; it is zero unless every node
	// has just answered.
	Quiet, Still time.Duration
	// Place is where the odd ranks are. It is empty if no program was found.
	Place string
	// HasSave says that a save which the attempt has resumed from or published is still as it was then.
	HasSave bool
}

// StallVerdict is what to do about a stall.
type StallVerdict struct {
	// Hung ends the attempt, and another follows.
	Hung bool
	// Outlook says what will become of the stall if it lasts, and LookIn when to look again.
	Outlook string
	LookIn  time.Duration
}

// JudgeStall says whether the last of a unit's attempts, which has stalled, has hung.
func JudgeStall(policy plan.Recovery, attempts []record.Attempt, facts StallFacts) StallVerdict {
	limit := StallLimit(policy, attempts, facts.Phase)
	if outlook := whyNoRestart(policy, facts); outlook != "" {
		return StallVerdict{Outlook: outlook, LookIn: max(limit, facts.Quiet/2, leastLookGap)}
	}
	// The last verdict at this place may have been wrong, and the program must get past it in the end.
	for range min(hangsAt(attempts, facts.Place), mostDoublings) {
		limit = min(2*limit, 365*24*time.Hour)
	}
	left := max(hangFactor*limit-facts.Quiet, stillFactor*limit-facts.Still)
	return StallVerdict{
		Hung:    left <= 0 && facts.Place != "",
		Outlook: fmt.Sprintf("if nothing moves, the attempt restarts after %v without progress", (hangFactor * limit).Round(time.Second)),
		LookIn:  max(min(left, max(limit/2, facts.Quiet/16)), leastLookGap),
	}
}

func whyNoRestart(policy plan.Recovery, facts StallFacts) string {
	switch {
	case policy.HangTimeout > 0 || policy.FixedHangTimeout:
		return "only hangTimeout's silence ends the attempt"
	case !policy.Checkpoints:
		return "nothing is stopped, since the job has no checkpoint section"
	case policy.Retries == 0:
		return "nothing is stopped, since recovery.retries is 0"
	case !facts.HasSave:
		return "nothing is stopped, since there is no complete save to go on from"
	}
	return ""
}

func hangsAt(attempts []record.Attempt, place string) int {
	count := 0
	for _, attempt := range attempts {
		if isJudgedHang(attempt.Ending) && attempt.Stall != nil && attempt.Stall.Place == place {
			count++
		}
	}
	return count
}

// isJudgedHang reports an ending that JudgeStall has decided. It spends no budget, so that it never ends a run.
func isJudgedHang(ending *record.Ending) bool {
	return ending != nil && ending.Reason == record.Hung && ending.Cause == record.Stalled
}

func (s situation) afterJudgedHang() Decision {
	if s.canRestart("") {
		return s.restart()
	}
	return s.nextJob()
}

// endedForStall reports that JudgeStall has ended the attempt, and that nothing of more weight has happened meanwhile.
func (e Evidence) endedForStall() bool {
	switch {
	case !e.JudgedHung || e.Remains.Unkillable || len(e.Lost) > 0:
		return false
	case e.Result == nil || e.Result.Reason == record.Succeeded:
		return e.Exit.Code != 0
	}
	return e.Result.Reason == record.Interrupted
}

func (e Evidence) judgedHang() *record.Ending {
	ending := Interruption(record.Hung, "hung, with %s", e.Stall.Message)
	ending.Cause = record.Stalled
	return ending
}

// IsStuck reports a stall in which a program was seen, and seen not to move.
func IsStuck(stall *record.Stall) bool { return stall != nil && stall.Place != "" && stall.Busy == "" }

// blameStall says of a time limit that the attempt had hung before it.
func (e Evidence) blameStall(ending *record.Ending) {
	if ending.Reason == record.TimeLimit && ending.Cause == "" && IsStuck(e.Stall) {
		ending.Cause, ending.Message = record.Stalled, ending.Message+" while the program hung, with "+e.Stall.Message
	}
}
