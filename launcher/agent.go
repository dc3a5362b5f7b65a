package launcher

import (
	"runtime"

	"dispatch-slurm/launcher/internal/agent"
	"dispatch-slurm/launcher/internal/gpu"
	"dispatch-slurm/launcher/internal/runner"
	"dispatch-slurm/launcher/internal/wire"
	"dispatch-slurm/launcher/internal/worker"
)

// agentCommand starts an agent. The launcher runs its own binary with it.
const agentCommand = "launch-agent"

// IsAgent reports whether the launcher started this process for a job of its own. A program that calls
// [Train] must then hand its command line to [Agent].
func IsAgent(args []string) bool {
	return len(args) > 1 && (args[1] == agentCommand || args[1] == gpu.ProbeCommand)
}

// Agent does one node's part of an attempt. The workers' failures go to the coordinator, and are not its error.
func Agent(scheduler Scheduler, args []string) error {
	// These processes mostly wait, and Go would give them threads and caches for each of a large node's cores.
	// With more than one, every wake-up wakes a second thread to look for work.
	runtime.GOMAXPROCS(1)
	if args[1] == gpu.ProbeCommand {
		return gpu.Serve(args[2:])
	}
	here := scheduler.Here()
	var checkShare func() (string, error)
	if checker, ok := scheduler.(ShareChecker); ok {
		checkShare = checker.CheckShare
	}
	return agent.Main(worker.Host{
		Name: here.Name, CPUs: here.CPUs, Whole: here.Job == "", CheckShare: checkShare,
		Environment: func(env []string, process runner.Process, start wire.Start) []string {
			if !runner.Named(start.Job.Runner).Tasks {
				return scheduler.WorkerEnvironment(env, nil)
			}
			return scheduler.WorkerEnvironment(env, &Task{
				Rank: process.Rank, World: start.Job.World, LocalRank: process.Local, LocalWorld: start.Place.Count,
				Node: start.Place.Node, Layout: start.Job.Layout.Counts(),
			})
		},
	})
}
