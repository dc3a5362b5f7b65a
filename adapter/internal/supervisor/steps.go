package supervisor

import (
	"context"
	"io"
	"slices"
	"time"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/supervisor/shell"
	"dispatch-slurm/adapter/internal/supervisor/steps"
	"dispatch-slurm/launcher/link"
)

// steps runs the unit's steps in place of a command.
func (a *attempt) steps(ctx context.Context, groups [][]plan.Step) outcome {
	s := a.s
	result := steps.Run(ctx, steps.Attempt{
		Steps: groups, Done: steps.Done(a.standing), Args: s.work.Args, Session: a.session, Values: s.values,
		Job: s.id, Nodes: a.nodes, Dir: a.dir, Stdout: a.relay.Stdout, Stderr: a.relay.Stderr,
		Signal: s.work.Signal.Name, Wrap: s.wrapping.Argv, Srun: s.wrapping.Srun, Stopping: a.stopping,
		Grace: s.work.Signal.Grace,
		SignalBackground: func() {
			if a.stepsOwed {
				a.signalSteps(ctx, func(step plan.Step) bool { return step.Background }, false)
			}
		},
		Dismiss: func() {
			close(a.dismissing)
			select {
			case <-a.dismissed:
			case <-time.After(s.work.Recovery.Lease):
			case <-ctx.Done():
			}
		},
		Signalled: func() bool {
			if s.monitor.consult(ctx) != nil {
				s.monitor.awaitController(ctx)
			}
			return s.journal.read().Ending != nil || a.outsideStop(false) != nil
		},
		Succeeded: func(name string) {
			a.edit(s.journal.commit, func(rec *record.Attempt) { rec.DoneSteps = append(slices.Clone(rec.DoneSteps), name) })
		},
		Launch: a.launchStep,
	})
	if result.Reason == record.Succeeded {
		return outcome{aside: true}
	}
	a.edit(s.journal.note, func(rec *record.Attempt) { rec.Rank, rec.Node = result.Rank, result.Node })
	result.Time = time.Now()
	return outcome{code: *result.ExitCode, ending: &result.Ending, step: result.Step, aside: result.Aside}
}

// signalSteps sends the save signal to the picked steps of the job file, and with others to every srun
// that is no step of it.
func (a *attempt) signalSteps(ctx context.Context, picked func(plan.Step) bool, others bool) {
	s, all := a.s, slices.Concat(a.s.work.Steps...)
	// Both fail where there is no step.
	if others && !slices.ContainsFunc(all, func(step plan.Step) bool { return !picked(step) }) {
		_ = s.client.SignalSteps(ctx, s.id, s.work.Signal.Name)
	} else if len(all) > 0 {
		_ = s.client.SignalNamed(ctx, s.id, s.work.Signal.Name, func(name string) bool {
			i := slices.IndexFunc(all, func(step plan.Step) bool { return step.Name == name && !plan.Launches(step.Command) })
			return i < 0 && others || i >= 0 && picked(all[i])
		})
	}
}

// setAside forgets how training ended, if that only followed from what another step did.
func (a *attempt) setAside(out outcome) {
	if r := a.result; out.aside && r != nil && slices.Contains([]record.Reason{record.Interrupted, record.WorkerFailed, record.Hung}, r.Reason) {
		a.result = &link.Result{Reason: link.Succeeded, Ranks: r.Ranks}
	}
}

// launchStep runs a step that is launch train. Its coordinator reports to this attempt like any other.
func (a *attempt) launchStep(ctx context.Context, step plan.Step, session shell.Session, stdout, stderr io.Writer) *steps.Result {
	args := a.s.work.Args
	if argv := step.Command.Argv; len(argv) > 0 && len(args) > 0 && !slices.Contains(argv, "--") {
		args = slices.Concat([]string{"--"}, args)
	}
	script, err := a.s.program(ctx, session, step.Name, step.Command, args, false)
	if err != nil {
		return &steps.Result{Ending: *badConfig(err)}
	}
	script.Stdout, script.Stderr, script.WaitDelay = stdout, stderr, time.Second
	if code := shell.ExitCode(script.Run()); code != 0 {
		return &steps.Result{Ending: *ending(record.WorkerFailed, code, "the command %s", exitWords(code))}
	}
	return nil
}
