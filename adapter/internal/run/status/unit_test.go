package status

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"dispatch-slurm/adapter/internal/run/record"
)

// pipeline writes the records of the stages a, b (after a) and c (always, after b). Their Slurm jobs stay queued.
type pipeline struct {
	*testing.T
	run *record.Run
}

func newPipeline(t *testing.T, bWhen string) pipeline {
	p, bin := pipeline{T: t}, t.TempDir()
	p.must(os.WriteFile(bin+"/squeue", []byte("#!/bin/sh\nfor j in 1 2 3; do echo \"$j|$j|N/A|PENDING|None||p|N/A|N/A|N/A|0|dispatch:p-new:|\"; done\n"), 0o700))
	t.Setenv("PATH", bin)
	p.run = &record.Run{ID: "p-new", Name: "p", Created: time.Now(), Stages: []record.Stage{
		{Name: "a"}, {Name: "b", Needs: []string{"a"}, When: bWhen}, {Name: "c", Needs: []string{"b"}, When: "always"},
	}}
	p.must(record.Home(t.TempDir()).ClaimRun(p.run), p.run.Save())
	p.round(1, "", "1", "2", "3")
	return p
}

func (p pipeline) must(errs ...error) {
	p.Helper()
	if err := errors.Join(errs...); err != nil {
		p.Fatal(err)
	}
}

func (p pipeline) round(number int, failure string, jobs ...string) {
	round := &record.Round{Number: number, Created: time.Now(), Complete: true, Error: failure}
	for i, job := range jobs {
		round.Submissions = append(round.Submissions, record.Submission{Stage: p.run.Stages[i].Name, Token: "unlisted", Indexes: "0", Job: job})
	}
	p.must(p.run.ClaimRound(number), p.run.SaveRound(round))
	if failure != "" {
		p.must(p.run.MarkCancelled(number, record.Selection{}))
	}
}

func (p pipeline) end(round int, stage string, final record.Ending) {
	key, turn := record.Key{Stage: stage}, record.Turn{Round: round, Number: 1}
	job := &record.Job{Turn: turn, Worked: final.Reason != record.Skipped, Final: &final}
	p.must(p.run.ClaimTurn(key, turn), record.Write(p.run.JobPath(key, turn), job))
}

// expect checks the states of all stages, and what wait --stage b would exit with.
func (p pipeline) expect(want string) *Run {
	p.Helper()
	view, got := NewView(p.Context()), ""
	run := view.Run(p.run, record.Selection{})
	for _, unit := range run.Units {
		got += string(unit.State) + " "
	}
	if got += fmt.Sprint(view.Run(p.run, record.Selection{Stage: new("b")}).Code()); got != want {
		p.Errorf("got %s, want %s", got, want)
	}
	return run
}

var (
	failure = record.Ending{Reason: record.WorkerFailed, ExitCode: new(3)}
	success = record.Ending{Reason: record.Succeeded, ExitCode: new(0)}
)

func TestACancelledStageStaysCancelled(t *testing.T) {
	for when, final := range map[string]record.Ending{"success": failure, "failure": success} {
		p := newPipeline(t, when)
		p.must(p.run.MarkCancelled(1, record.Selection{Stage: new("b")}))
		p.expect("pending cancelled skipped 75")
		p.end(1, "a", final)
		want := string(stateAfter(final.Reason)) + " cancelled skipped 75"
		p.expect(want)
		p.end(1, "b", record.Ending{Reason: record.Skipped, Origin: final.Reason}) // its job slipped past scancel
		p.expect(want)
	}
}

func TestASkippedStageStaysSkipped(t *testing.T) {
	p := newPipeline(t, "success")
	p.end(1, "a", failure)
	p.expect("failed skipped pending 1")
	p.must(p.run.MarkCancelled(1, record.Selection{}, record.Key{Stage: "b"}))
	p.expect("failed skipped cancelled 1")
	p.must(os.Truncate(p.run.Dir+"/round-1/cancel", 0)) // as on a full disk
	p.expect("failed skipped cancelled 1")
}

func TestTheCodeOfASkippedStage(t *testing.T) {
	p := newPipeline(t, "failure")
	p.end(1, "a", success)
	p.expect("succeeded skipped pending 0")
	p = newPipeline(t, "success")
	p.must(p.run.MarkCancelled(1, record.Selection{}))
	units := p.expect("cancelled skipped skipped 75").Units

	// One point of a stage has succeeded, and another never ran.
	run := &Run{Units: []*Unit{{}, units[1]}}
	run.Units[0].end(&success)
	if run.Summarize(); run.Code() != 75 {
		t.Errorf("got %+v", run.Outcome)
	}
}

func TestARefusedRetryChangesOnlyWhatRan(t *testing.T) {
	for want, final := range map[string]*record.Ending{
		"failed succeeded succeeded 0":    nil,
		"cancelled succeeded succeeded 0": CancelledIn(nil, time.Now()),
		"succeeded failed succeeded 64":   &success, // b's input is new, so the next retry must take it
	} {
		p := newPipeline(t, "always")
		p.end(1, "a", failure)
		p.end(1, "b", success)
		p.end(1, "c", success)
		if final == nil {
			p.round(2, "too many jobs", "", "", "")
		} else {
			p.round(2, "too many jobs", "4", "", "")
			p.end(2, "a", *final)
		}
		if a := p.expect(want).Units[0]; a.State == Cancelled && !strings.HasSuffix(a.Message, "too many jobs") {
			t.Errorf("got %q", a.Message)
		}
	}
}

func TestWaitEndsWhenTheRunIsRemoved(t *testing.T) {
	p := newPipeline(t, "")
	p.must(os.RemoveAll(p.run.Dir))
	if run, err := Wait(t.Context(), p.run, record.Selection{}, nil); err != nil || run.Code() != 1 || !strings.Contains(run.Message, "removed") {
		t.Errorf("got %+v, %v", run, err)
	}
}

func TestANameNeverPassesOverADamagedRun(t *testing.T) {
	p := newPipeline(t, "")
	home := p.run.Home()
	add := func(id, name string, age time.Duration) {
		run := &record.Run{ID: id, Name: name, Created: time.Now().Add(-age), Stages: p.run.Stages}
		p.must(home.ClaimRun(run), run.Save())
	}
	finds := func(name, want string) {
		t.Helper()
		if run, err := Find(home, name); err == nil && run.ID != want || err != nil && !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: got %v, %v; want %s", name, run, err, want)
		}
	}
	add("p-old", "p", time.Hour)
	add("q-old", "q", time.Hour)
	p.must(os.Truncate(p.run.Dir+"/run.json", 5))
	for _, name := range []string{"p", "", "2"} {
		finds(name, "cannot read p-new")
	}
	finds("q", "q-old")
	finds("p-old", "p-old")
	add("p-newer", "p", -time.Hour)
	finds("p", "p-newer")
}
