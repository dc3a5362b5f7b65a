package task

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/supervisor/event"
	"dispatch-slurm/adapter/internal/supervisor/joblog"
	"dispatch-slurm/adapter/internal/supervisor/steps"
	"dispatch-slurm/adapter/internal/supervisor/watch"
	"dispatch-slurm/launcher/link"
	"dispatch-slurm/launcher/proc"
)

// Services holds those steps of a Slurm job that do not belong to one attempt: see [plan.Step.IsService]. Its zero
// value has none yet.
type Services struct {
	keeper *steps.Keeper
	relay  atomic.Pointer[joblog.Relay]

	mutex sync.Mutex
	// launchers are the services' calls of launch train that have yet to give their result.
	launchers []event.Launcher
}

// open returns nil if no step is a service.
func (s *Services) open(groups [][]plan.Step, log *joblog.Log) (*steps.Keeper, error) {
	if s.keeper != nil || !slices.ContainsFunc(slices.Concat(groups...), plan.Step.IsService) {
		return s.keeper, nil
	}
	relay, err := log.Relay()
	if err != nil {
		return nil, err
	}
	s.relay.Store(relay)
	s.keeper = steps.NewKeeper(relay.Stdout, relay.Stderr)
	return s.keeper, nil
}

// Release ends the services that the last attempt has left running. A later attempt starts them anew.
func (s *Services) Release(ctx context.Context) {
	if s.keeper != nil {
		s.keeper.Release(ctx)
		s.relay.Load().Close(time.Second)
		s.keeper = nil
	}
}

func (s *Services) lastOutput() time.Time {
	if relay := s.relay.Load(); relay != nil {
		return relay.LastOutput()
	}
	return time.Time{}
}

func (s *Services) order(order link.Order) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, launcher := range s.launchers {
		launcher.Order(order)
	}
}

// serviceLaunch stands in for the supervisor towards the launchers of one start of a service. Its fields are guarded
// by the mutex of the Services.
type serviceLaunch struct {
	*Services
	name string
	post event.Post

	live   []event.Launcher
	result *link.Result
	// unconfirmed is when a launcher went without saying that its workers were dead.
	unconfirmed time.Time
	killed      bool
}

func (s *serviceLaunch) hear(e event.Event) {
	if reported, ok := e.(event.LauncherReported); ok {
		s.post(event.RoleTrained{Name: s.name, Training: trainingOf(reported.Report.Progress)})
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	switch e := e.(type) {
	case event.LauncherJoined:
		if s.killed {
			e.Launcher.Refuse()
			return
		}
		e.Launcher.Admit(nil)
		s.live, s.launchers = append(s.live, e.Launcher), append(s.launchers, e.Launcher)
	case event.LauncherReported:
		if e.Report.Result != nil && s.remove(e.Launcher) {
			s.result = e.Report.Result
		}
	case event.LauncherLeft:
		if s.remove(e.Launcher) {
			s.unconfirmed = time.Now()
		}
	}
}

// remove reports whether the launcher was live.
func (s *serviceLaunch) remove(launcher event.Launcher) bool {
	is := func(other event.Launcher) bool { return other == launcher }
	wasLive := slices.ContainsFunc(s.live, is)
	s.live, s.launchers = slices.DeleteFunc(s.live, is), slices.DeleteFunc(s.launchers, is)
	return wasLive
}

// killWorkers returns when every launcher has said that its workers are dead or has gone, or after patience.
func (s *serviceLaunch) killWorkers(patience time.Duration) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.killed = true
	for _, launcher := range s.live {
		launcher.Order(link.Order{})
	}
	for deadline := time.Now().Add(patience); len(s.live) > 0 && time.Now().Before(deadline); s.mutex.Lock() {
		s.mutex.Unlock()
		time.Sleep(20 * time.Millisecond)
	}
	for len(s.live) > 0 {
		s.remove(s.live[0])
		s.unconfirmed = time.Now()
	}
}

// launchService runs a background launch step, and returns when none of its workers can be alive. Ending ctx kills them.
func (t *stepTask) launchService(ctx context.Context, own *base, name string, run runFunc) *steps.Result {
	launch, lease := &serviceLaunch{Services: t.Services, name: name, post: t.Post}, t.Work.Recovery.Lease
	var end context.CancelFunc
	own.ctx, end = context.WithCancel(context.WithoutCancel(ctx))
	defer end()
	own.Post, own.curves = launch.hear, noCurves{}
	own.attempt.Brief.OwnSince = cmp.Or(own.attempt.Brief.OwnSince, t.ensemble.begun)
	if failure := own.serveLaunchers(); failure != nil {
		return failure
	}
	patience := lease + 10*time.Second // a launcher waits for the lease of a node that it has lost
	defer context.AfterFunc(ctx, func() {
		launch.killWorkers(patience)
		time.AfterFunc(2*time.Second, end) // it has yet to write its last lines
	})()
	failure := run(own.ctx, own.Session)

	launch.killWorkers(patience)
	id, _ := own.Session.Lookup("DISPATCH_ATTEMPT")
	own.mark = proc.Mark{Variable: "DISPATCH_ATTEMPT", Value: id}
	own.killAll()
	launch.mutex.Lock()
	result, unconfirmed := launch.result, launch.unconfirmed
	launch.mutex.Unlock()
	if !unconfirmed.IsZero() {
		time.Sleep(time.Until(unconfirmed.Add(lease + watch.Margin(lease))))
	}
	if failure == nil || result == nil || result.Reason == link.Succeeded {
		return failure
	}
	return &steps.Result{Node: result.Node, Rank: result.Rank, Ending: record.Ending{
		Reason: result.Reason, ExitCode: &result.ExitCode, Message: result.Message, BadNodes: result.BadNodes, LastLines: result.LastLines,
	}}
}
