package steps

import (
	"context"
	"fmt"
	"io"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/slurm"
)

const (
	// sweepPatience is how long a node may take to kill what a service has left behind.
	sweepPatience = 15 * time.Second
	// keptFailures bounds the failures that a role's record lists.
	keptFailures = 5
)

// Keeper holds the steps with onFailure: restart from one attempt of a Slurm job to the next. It runs nothing itself:
// what happens to them meanwhile waits for the next attempt. It serves one call of Run or Release at a time.
type Keeper struct {
	// Stdout and Stderr take the output of services.
	Stdout, Stderr io.Writer

	events chan event
	kept   []*process
	// last is the attempt that has left them.
	last   Attempt
	starts int
}

// NewKeeper returns a Keeper that holds nothing yet.
func NewKeeper(stdout, stderr io.Writer) *Keeper {
	return &Keeper{Stdout: stdout, Stderr: stderr, events: make(chan event)}
}

// Release stops the steps that have been kept, and returns when they have ended.
func (k *Keeper) Release(ctx context.Context) {
	r := &runner{Attempt: k.last, events: k.events, started: k.kept, closing: true, hasRoles: true}
	r.Stderr, r.Stopping, k.kept = k.Stderr, nil, nil
	r.finish(ctx)
}

func (k *Keeper) newID(attempt, step string) string {
	k.starts++
	return fmt.Sprintf("%s.%s.%d", attempt, step, k.starts)
}

// places returns the nodes of those kept steps that have lost none.
func (k *Keeper) places(nodes []string) map[string][]string {
	if k == nil {
		return nil
	}
	places := map[string][]string{}
	for _, p := range k.kept {
		if !p.hasLostNode(nodes) {
			places[p.Name] = p.srun.Nodes
		}
	}
	return places
}

// service is what a background step's process knows of its restarts.
type service struct {
	readySince time.Time
	// restarts counts those in a row that have led to this process, and replaces is the one before it.
	restarts int
	replaces *process
	remedy   remedy
}

func (p *placed) nodesAmong(nodes []string) []string {
	return slices.DeleteFunc(slices.Clone(p.srun.Nodes), func(node string) bool { return !slices.Contains(nodes, node) })
}

// hasLostNode reports whether one of the step's nodes is not among those that are left.
func (p *placed) hasLostNode(left []string) bool { return len(p.nodesAmong(left)) < len(p.srun.Nodes) }

// whyNotKept says why a running step cannot stand for the one that an attempt would start, or returns "".
func whyNotKept(running, wanted *process) string {
	switch {
	case wanted == nil:
		return "nothing that is left to do needs it"
	case !slices.Equal(running.srun.Nodes, wanted.srun.Nodes):
		return "it moves to " + strings.Join(wanted.srun.Nodes, ",")
	case !slices.Equal(running.addresses, wanted.addresses):
		return "a step whose address it was given has moved"
	case !reflect.DeepEqual(running.srun, wanted.srun) || !slices.Equal(running.argv, wanted.argv) || running.Launch != wanted.Launch:
		return "its arguments or its share have changed"
	}
	return ""
}

// takeOver makes the kept steps this attempt's, and first ends those that it cannot use.
func (r *runner) takeOver(ctx context.Context, wanted []*process) {
	if r.Keeper == nil {
		return
	}
	var adopted []*process
	for _, p := range r.Keeper.kept {
		var same *process
		if i := slices.IndexFunc(wanted, func(other *process) bool { return other.Name == p.Name }); i >= 0 {
			same = wanted[i]
		}
		why := whyNotKept(p, same)
		if why == "" {
			adopted = append(adopted, p)
			continue
		}
		r.notef("stopping step %s, since %s", p.Name, why)
		// srun would wait for the answer of a dead node. The sweep confirms that the step has ended on the others.
		if p.hasLostNode(r.Nodes) && !plan.Launches(p.Command) {
			p.kill()
			p.ended = true
		}
		r.started = append(r.started, p)
	}
	// What happens to the adopted steps meanwhile has to wait, since a failure now would be taken for their stop.
	unwanted := r.started
	r.Keeper.kept, r.started, r.closing = nil, nil, true
	r.stop(unwanted...)
	var waiting []event
	for slices.ContainsFunc(unwanted, isLive) {
		if e := <-r.events; slices.Contains(adopted, e.process) {
			waiting = append(waiting, e)
		} else {
			e.ended = e.ended || e.hasEnded
		}
	}
	r.sweep(unwanted...)
	r.closing = false
	for _, p := range adopted {
		r.adopt(p)
	}
	for _, e := range waiting {
		r.handle(ctx, e)
	}
}

// adopt asks a kept step anew whether it is ready, since it may be what made the attempt before fail.
func (r *runner) adopt(p *process) {
	r.notef("step %s is still running on %s", p.Name, strings.Join(p.srun.Nodes, ","))
	r.started = append(r.started, p)
	r.openLog(p)
	if p.ready && p.listens() {
		p.ready = false
		go r.askUntilReady(p)
	}
	p.role = record.Role{Start: p.role.Start}
	r.recordRole(p)
}

// outlives reports whether a step is to be left running for the attempt that may follow this one.
func (r *runner) outlives(p *process) bool {
	mayRestart := (r.failed != nil || r.interrupted) && !r.isStopping()
	return mayRestart && p.OnFailure == plan.RestartOnFailure && !p.ended && p.failure == nil && p.ctx.Err() == nil
}

func (r *runner) mustEnd(p *process) bool { return !p.ended && !r.outlives(p) }

// keep hands the steps that outlive the attempt to the Keeper.
func (r *runner) keep() {
	r.started = slices.DeleteFunc(r.started, func(p *process) bool {
		if !r.outlives(p) {
			return false
		}
		r.Keeper.kept, r.Keeper.last = append(r.Keeper.kept, p), r.Attempt
		p.role.State = record.RoleKept
		r.RecordRole(p.role)
		return true
	})
}

// killServices does for services what the end of the attempt's context does for the other steps.
func (r *runner) killServices() {
	for _, p := range r.started {
		if p.IsService() && (r.closing || !r.outlives(p)) {
			p.kill()
		}
	}
}

// sweep kills what services have left behind on the attempt's nodes, as a server's engine that holds its GPUs. Only under
// cgroups does Slurm do that itself. A launcher's agents see to their own.
func (r *runner) sweep(ended ...*process) {
	self, err := os.Executable()
	ctx, cancel := context.WithTimeout(context.Background(), sweepPatience)
	defer cancel()
	var sweeps sync.WaitGroup
	for _, p := range ended {
		nodes := p.nodesAmong(r.Nodes)
		if err != nil || !p.IsService() || plan.Launches(p.Command) || len(nodes) == 0 {
			continue
		}
		options := append([]string{"--job-name=dispatch-sweep", "--gres=none", "--mem=0", "--input=none"}, slurm.WithoutFabric(r.Session.Env)...)
		// It fails where the job is ending, and then Slurm clears the nodes.
		sweeps.Go(func() { _ = slurm.OnEach(ctx, nodes, r.Session.Env, options, self, TaskCommand, sweepFlag, p.id).Run() })
	}
	sweeps.Wait()
}

func (r *runner) recordRole(p *process) {
	if !r.hasRoles {
		return
	}
	role := &p.role
	role.Name, role.Nodes, role.GPUs, role.State = p.Name, p.srun.Nodes, p.Count("--gpus"), p.state()
	if plan.Launches(p.Command) && !p.HasOwnShare() {
		role.Nodes = r.Nodes
	}
	if p.ended {
		role.End = time.Now()
	}
	r.RecordRole(*role)
}

func (p *process) state() record.RoleState {
	switch {
	case p.succeeded:
		return record.RoleSucceeded
	case p.failure != nil && p.remedy.action != restartAlone:
		return record.RoleFailed
	case p.ended:
		return record.RoleStopped
	case p.ready:
		return record.RoleRunning
	case p.failure != nil || p.role.Restarts > 0:
		return record.RoleRestarting
	}
	return record.RoleStarting
}
