package steps

import (
	"context"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
)

// judge says what it means that a step has failed or ended.
func (r *runner) judge(ctx context.Context, e event) {
	p, failure := e.process, e.result
	if r.failed == nil && (r.isStopping() || ctx.Err() != nil || r.WasStopped()) {
		r.interrupted = true
		return
	}
	// Servers exit 0 on TERM, so one that should be kept up has failed if it no longer answers.
	wentDown := p.OnFailure == plan.RestartOnFailure && p.listens() && !e.isReady
	switch {
	case failure == nil && !p.Background:
		p.succeeded = true
		r.RecordSuccess(p.Name)
		return
	case failure == nil && p.ready && !wentDown:
		p.succeeded = true
		r.notef("background step %s has ended with exit code 0", p.Name)
		if p.listens() {
			r.gone = append(r.gone, p)
		}
		return
	case failure == nil:
		failure = &Result{Ending: record.Ending{Reason: record.WorkerFailed, ExitCode: new(1), Message: "ended with exit code 0"}, Node: p.srun.Nodes[0]}
	}
	p.failure, p.failedUnready = failure, !p.ready
	if p.Background && r.goesOnWithout(p) {
		return
	}
	if r.failed == nil || p.Background && !r.failed.Background {
		r.failed = p
	}
	if server := r.missingServer(); r.failed == p && !p.Background && server != nil && len(failure.BadNodes) == 0 {
		r.failed, r.waitingClient = server, p
	}
}

// failureResult says how a step that has failed did so.
func (p *process) failureResult() Result {
	result := *p.failure
	result.Step, result.NotFromTraining = p.Name, !plan.Launches(p.Command) || p.IsService()
	switch {
	case plan.Launches(p.Command):
		result.Message = "step " + p.Name + ": " + result.Message
	case p.Background:
		result.Message = "background step " + p.Name + " " + result.Message
	default:
		result.Message = "step " + p.Name + " " + result.Message
	}
	if p.failedUnready && result.Node != "" {
		result.Message += " before it was ready"
	}
	if len(result.LastLines) == 0 {
		lines, _ := p.output.last()
		result.LastLines = append([]string{}, lines...) // not nil, which would stand for the job's
	}
	return result
}

func (r *runner) result() Result {
	p := r.failed
	switch {
	case p == nil && r.interrupted:
		return Result{Ending: record.Ending{Reason: record.Interrupted, ExitCode: new(75), Message: "the steps were stopped"}}
	case p == nil:
		return Result{Ending: record.Ending{Reason: record.Succeeded, ExitCode: new(0), Message: "all steps succeeded"}, NotFromTraining: true}
	}
	result := p.failureResult()
	if r.waitingClient != nil {
		result.Message += ", and step " + r.waitingClient.Name + " failed before it was back"
	} else if p.remedy.why != "" {
		result.Message += ", " + p.remedy.why
	}
	// A server that has left politely may be why its client failed.
	for _, server := range r.gone {
		if lines, _ := server.output.last(); !p.Background {
			result.Message += ", after background step " + server.Name + " had ended"
			for _, line := range lines {
				result.LastLines = append(result.LastLines, server.output.prefix+line)
			}
		}
	}
	return result
}
