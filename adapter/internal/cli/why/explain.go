// Package why says why a run ended, or what has gone wrong in it so far, and what to try.
package why

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"dispatch-slurm/adapter/internal/cli/logs"
	"dispatch-slurm/adapter/internal/cli/statusview"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/recovery"
	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/adapter/internal/terminal"
	"dispatch-slurm/launcher/link"
	"dispatch-slurm/templates"
)

// searched is how many lines from the end of a log are looked at.
const searched = 200

// Explanation is what is known about one unit. In JSON, what is not known is null.
type Explanation struct {
	Unit   string         `json:"unit"`
	State  status.State   `json:"state"`
	Reason *record.Reason `json:"reason"`
	// Message says how the unit ended, or what it is doing.
	Message string `json:"message"`
	// Stalled is set while the unit makes no progress.
	Stalled *status.Stall `json:"stalled"`
	// Failure is the one that ended the unit, or else the latest that it came through.
	Failure *Failure `json:"failure"`
	// Roles are the steps that have failed while their attempt went on.
	Roles []*RoleFailure `json:"roles,omitempty"`
	// Actions are what dispatch did, oldest first.
	Actions []string `json:"actions"`
	Log     *string  `json:"log"`
	Advice  []string `json:"advice"`
	// Alike are the other units that failed in the same way.
	Alike []string `json:"alike"`

	address, params string
	alikePoints     []int
	unit            *status.Unit
}

// Failure is one bad ending.
type Failure struct {
	Attempt *int          `json:"attempt"`
	Reason  record.Reason `json:"reason"`
	Message string        `json:"message"`
	// Kind names a failure that was recognised in the output, and Cause puts it into words.
	Kind      *string  `json:"kind"`
	Cause     *string  `json:"cause"`
	Rank      *int     `json:"rank"`
	Node      *string  `json:"node"`
	Step      *string  `json:"step"`
	ExitCode  *int     `json:"exitCode"`
	Signal    *string  `json:"signal"`
	Exception *string  `json:"exception"`
	LastLines []string `json:"lastLines"`
	// Stalled is the stall that the attempt ended in, and FlightRecorder a pattern for PyTorch's dumps of it.
	Stalled        *status.Stall `json:"stalled"`
	FlightRecorder *string       `json:"flightRecorder"`

	sign   *sign
	stacks []string
	// cause and requeued are the ending's. unqueued says that the unit ended for want of a next Slurm job.
	cause              record.Cause
	requeued, unqueued bool
	// hung says that a stall explains the ending.
	hung bool
	// ranks says what each rank did, where one failure does not tell the whole.
	ranks []string
}

func optional(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

// Explain explains each way in which the run's units have failed, the commonest first. If none has, it
// explains the unit that speaks for the run.
func Explain(run *status.Run, now time.Time) []*Explanation {
	var all []*Explanation
	groups := map[string]*Explanation{}
	for _, unit := range run.Units {
		if unit.State != status.Failed && unit.State != status.Unknown {
			continue
		}
		e := explain(run, unit, now)
		if first := groups[e.likeness()]; first != nil {
			first.Alike, first.alikePoints = append(first.Alike, unit.ID), append(first.alikePoints, unit.Index)
		} else {
			groups[e.likeness()], all = e, append(all, e)
		}
	}
	slices.SortStableFunc(all, func(a, b *Explanation) int { return len(b.Alike) - len(a.Alike) })
	if len(all) == 0 {
		all = append(all, explain(run, speaker(run), now))
	}
	return all
}

// speaker picks the unit that speaks for a run in which none has failed for good: of those in the run's
// state, one that is stalled, the one that came through a failure last, or else the first.
func speaker(run *status.Run) *status.Unit {
	var chosen *status.Unit
	var latest time.Time
	for _, unit := range run.Units {
		if unit.State != run.State {
			continue
		}
		chosen = cmp.Or(chosen, unit)
		if unit.Stalled != nil {
			return unit
		}
		if ending, attempt := culprit(unit); attempt != nil && ending.Time.After(latest) {
			chosen, latest = unit, ending.Time
		}
	}
	return cmp.Or(chosen, run.Units[0])
}

// likeness is the same for units of a stage that failed in the same way.
func (e *Explanation) likeness() string {
	f := e.Failure
	switch {
	case f == nil:
		return fmt.Sprint(e.unit.Stage, " ", e.State)
	case f.Kind != nil:
		return e.unit.Stage + " " + *f.Kind
	case f.Exception != nil:
		class, _, _ := strings.Cut(*f.Exception, ":")
		return e.unit.Stage + " " + class
	}
	return fmt.Sprint(e.unit.Stage, " ", f.Reason, " ", *cmp.Or(f.ExitCode, new(-1)))
}

func explain(run *status.Run, unit *status.Unit, now time.Time) *Explanation {
	e := &Explanation{
		Unit: unit.ID, State: unit.State, Reason: unit.Reason, Message: statusview.Doing(unit, now), Actions: actions(unit),
		Advice: []string{}, Alike: []string{}, address: statusview.Address(run, unit), params: statusview.Params(unit), unit: unit,
	}
	e.Roles = roleFailures(unit)
	var filter logs.Filter
	if ending, attempt := culprit(unit); ending != nil {
		e.Failure, filter = failure(run, unit, ending, attempt)
	}
	if files := logs.OpenUnit(run, unit, filter).Files(); len(files) > 0 {
		e.Log = &files[len(files)-1]
	}
	if e.Stalled = unit.Stalled; e.Stalled != nil {
		e.Advice = append(e.Advice, "'dispatch stacks "+e.address+"' shows where every rank is now")
	}
	if unit.State != status.Succeeded && e.Failure != nil {
		names := strings.NewReplacer(" RUN", " "+e.address, " FILE", " "+templates.Word(cmp.Or(run.Record.File, "job.yaml"))+strings.TrimPrefix(e.address, run.ID))
		texts := advice(e.Failure, run.Record.As(run.Changes, unit.Key()).Stage(unit.Stage), unit.Done)
		if slices.ContainsFunc(run.Rounds, func(round *record.Round) bool {
			return round.Number == unit.Round && round.Error != "" && strings.HasSuffix(unit.Message, round.Error)
		}) {
			texts = []string{"'dispatch retry " + run.ID + "' once Slurm would take it, as when fewer of your jobs are queued; if the job file is at fault, correct it and submit again"}
		}
		for _, text := range texts {
			e.Advice = append(e.Advice, names.Replace(text))
		}
	}
	return e
}

// culprit returns the ending to explain, with its attempt if it is one's.
func culprit(unit *status.Unit) (*record.Ending, *record.Attempt) {
	attempts := recovery.Attempts(unit.Jobs)
	if unit.Done && unit.State != status.Succeeded {
		if n := len(attempts); n > 0 && attempts[n-1].Ending != nil && attempts[n-1].Ending.Reason == unit.Final.Reason &&
			strings.HasPrefix(unit.Final.Message, attempts[n-1].Ending.Message) {
			return attempts[n-1].Ending, &attempts[n-1]
		}
		return unit.Final, nil
	}
	routine := []record.Reason{record.Succeeded, record.Unfinished, record.TimeLimit, record.Cancelled, record.Restarted, record.Paused}
	for _, attempt := range slices.Backward(attempts) {
		if ending := attempt.Ending; ending != nil && (!slices.Contains(routine, ending.Reason) || ending.Cause != "") {
			return ending, &attempt
		}
	}
	if endings := beforeAnyAttempt(unit); len(endings) > 0 {
		return endings[len(endings)-1], nil
	}
	return nil, nil
}

// failure describes an ending, and picks the log that tells of it.
func failure(run *status.Run, unit *status.Unit, ending *record.Ending, attempt *record.Attempt) (*Failure, logs.Filter) {
	var filter logs.Filter
	f := &Failure{Reason: ending.Reason, Message: ending.Message, ExitCode: ending.ExitCode, LastLines: []string{}}
	f.cause, f.requeued, f.unqueued = ending.Cause, ending.Requeued, endedUnqueued(run.Record.As(run.Changes, unit.Key()).Stage(unit.Stage).Recovery, unit)
	if attempt != nil {
		f.Attempt, f.Rank, f.Node, f.Step = &attempt.Number, attempt.Rank, optional(attempt.Node), optional(attempt.Step)
		filter.Attempt = attempt.Number
		own := filter
		if own.Rank = attempt.Rank; own.Rank == nil || len(attempt.Roles) > 0 {
			own.Step = attempt.Step
		}
		if len(logs.OpenUnit(run, unit, own).Files()) > 0 {
			filter = own
		}
		dir := run.Record.AttemptDir(unit.Key(), attempt.Number)
		entries, _ := os.ReadDir(dir) // a folder that cannot be read has no stacks to offer
		for _, entry := range entries {
			if strings.HasPrefix(entry.Name(), "stacks-") {
				f.stacks = append(f.stacks, filepath.Join(dir, entry.Name()))
			}
		}
		f.ranks = rankLines(attempt)
		f.addStall(attempt, dir)
	}
	if !slices.Contains([]record.Reason{record.WorkerFailed, record.OutOfMemory, record.SetupFailed, record.BadConfig}, f.Reason) {
		return f, filter
	}
	if code := f.ExitCode; code != nil && *code > 128 {
		f.Signal = optional(unix.SignalName(syscall.Signal(*code - 128)))
	}
	lines := slices.DeleteFunc(logs.OpenUnit(run, unit, filter).LastLines(searched), func(line string) bool {
		return strings.HasPrefix(line, "dispatch: ") || strings.HasPrefix(line, "launch: ")
	})
	// The record's lines reach the supervisor even when the disk is full and the log cut short.
	evidence, found := diagnose(ending.LastLines)
	if evidence == "" && (len(ending.LastLines) == 0 || filter.Rank != nil || filter.Step != "") {
		evidence, found = diagnose(lines)
	}
	if len(ending.LastLines) > 0 {
		lines = ending.LastLines
	}
	// An exception that the program survived says nothing of a kill from outside.
	if f.Signal != nil && *f.Signal == "SIGKILL" && (found == nil || found.kind != hostMemory) {
		evidence, found = "", nil
	}
	switch {
	case f.Reason == record.OutOfMemory:
		found = signOf(hostMemory)
	case found == nil && f.ExitCode != nil && *f.ExitCode == 127:
		found = signOf(missingProgram)
	case found == nil:
		_, found = diagnose([]string{ending.Message})
	}
	if f.sign, f.Exception = found, optional(evidence); found != nil {
		f.Kind, f.Cause = &found.kind, &found.words
	}
	f.LastLines = append(f.LastLines, lines[max(len(lines)-20, 0):]...)
	return f, filter
}

// rankLines lists the ranks that fell silent first in a hang, or the independent ones that failed.
func rankLines(attempt *record.Attempt) []string {
	ranks := slices.Clone(attempt.Ranks)
	hung := attempt.Ending.Reason == record.Hung
	if hung {
		slices.SortStableFunc(ranks, func(a, b link.RankResult) int { return a.LastOutput.Compare(b.LastOutput) })
	}
	var lines []string
	for _, rank := range ranks {
		name := fmt.Sprintf("rank %d on %s", rank.Rank, rank.Node)
		switch {
		case rank.ExitCode != nil && (hung || *rank.ExitCode != 0):
			lines = append(lines, fmt.Sprintf("%s exited with code %d: %s", name, *rank.ExitCode, rank.LastLine))
		case hung && rank.LastLine == "":
			lines = append(lines, name+" printed nothing")
		case hung:
			lines = append(lines, name+" last printed: "+rank.LastLine)
		}
	}
	return lines
}

// actions tells what dispatch did after each attempt that did not succeed.
func actions(unit *status.Unit) []string {
	done := []string{}
	attempts := recovery.Attempts(unit.Jobs)
	for i, attempt := range attempts {
		if attempt.Ending == nil || attempt.Ending.Reason == record.Succeeded {
			continue
		}
		text := fmt.Sprintf("attempt %d (%s): ", attempt.Number, attempt.Ending.Reason)
		if i+1 == len(attempts) {
			done = append(done, text+afterLastAttempt(unit, &attempt))
			continue
		}
		next := attempts[i+1]
		if job := unit.Attempts[i+1].SlurmJob; job == unit.Attempts[i].SlurmJob {
			text += restartedHow(unit, next.Number)
		} else {
			text += "went on in Slurm job " + job
		}
		if bad := attempt.Ending.BadNodes; len(bad) > 0 {
			text += ", without " + terminal.Hosts(bad)
		}
		if from := next.Progress.ResumedFrom; from != nil {
			text += ", from " + filepath.Base(from.Path)
		}
		text += keptRoles(&next)
		if next.Avoided != nil {
			text += ", since two attempts died early on " + filepath.Base(next.Avoided.Path)
		}
		for _, skipped := range next.Progress.Skipped[:min(len(next.Progress.Skipped), 2)] {
			text += fmt.Sprintf("; skipped %s: %s", filepath.Base(skipped.Path), skipped.Reason)
		}
		if next.Code != nil && next.Code.Differs != "" {
			text += ", with other code: " + next.Code.Differs
		}
		done = append(done, text)
	}
	return done
}

// afterLastAttempt tells what followed a unit's latest attempt.
func afterLastAttempt(unit *status.Unit, attempt *record.Attempt) string {
	if !unit.Done {
		return cmp.Or(attempt.Decision, "going on")
	}
	// A later job may have ended the unit before it started an attempt, as when its setup failed.
	if job := unit.LastJob(); job.Worked && len(job.Attempts) == 0 {
		return "went on in Slurm job " + job.SlurmJob
	}
	// Only what follows the attempt's own message is dispatch's. Any other "; " may be in the user's text.
	why, follows := strings.CutPrefix(unit.Message, attempt.Ending.Message+"; ")
	if !follows || unit.State == status.Cancelled {
		return "stopped"
	}
	return "stopped; " + why
}
