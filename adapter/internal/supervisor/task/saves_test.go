package task

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/supervisor/event"
	"dispatch-slurm/adapter/internal/supervisor/joblog"
	"dispatch-slurm/adapter/internal/supervisor/shell"
)

func TestARootThatHangsHoldsUpOnlyTheNextAttempt(t *testing.T) {
	dir := t.TempDir()
	save, hanging := filepath.Join(dir, "checkpoint-5"), filepath.Join(dir, ".dispatch/published/save=checkpoint-5.json")
	if err := cmp.Or(os.MkdirAll(save, 0o700), os.WriteFile(save+"/done", nil, 0o600),
		os.MkdirAll(filepath.Dir(hanging), 0o700), syscall.Mkfifo(hanging, 0o600)); err != nil {
		t.Fatal(err)
	}
	job := Job{
		Work:    &plan.Work{Checkpoint: "checkpoint: {root: ., framework: generic, complete: [done]}", Recovery: plan.Recovery{Checkpoints: true}},
		Session: shell.Session{Dir: dir}, Log: joblog.New(), Post: func(event.Event) {},
	}
	first, ended := newSaves(&base{Job: job, ctx: t.Context()}), make(chan *record.Ending)
	go func() {
		_, ending := first.begin()
		ended <- ending
	}()
	// This returns once the record is being read, and that read lasts until this end is closed.
	writer, err := os.OpenFile(hanging, os.O_WRONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	first.stop()
	if ending := <-ended; ending == nil || ending.Reason != record.Interrupted {
		t.Fatalf("the attempt ended with %+v", ending)
	}
	first.finish()
	if rootInUse.TryLock() {
		t.Fatal("the root is free while a call on it hangs")
	}

	if err := cmp.Or(os.Remove(hanging), writer.Close()); err != nil {
		t.Fatal(err)
	}
	second := newSaves(&base{Job: job, ctx: t.Context()})
	defer second.finish()
	if resume, ending := second.begin(); ending != nil || !slices.Contains(resume.env, "DISPATCH_RESUME="+save) {
		t.Errorf("the next attempt got %+v and %+v", resume, ending)
	}
}
