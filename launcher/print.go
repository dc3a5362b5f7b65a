package launcher

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"dispatch-slurm/launcher/checkpoint"
	"dispatch-slurm/launcher/internal/gpu"
	"dispatch-slurm/launcher/internal/runner"
	"dispatch-slurm/launcher/link"
)

// Preview is what Train would do.
type Preview struct {
	Version int      `json:"version"`
	Runner  string   `json:"runner"`
	Nodes   []string `json:"nodes"`
	// WorldSize supposes that every node has the GPUs that this one has.
	WorldSize int            `json:"worldSize"`
	Resume    string         `json:"resume"`
	Skipped   []link.Skipped `json:"skipped"`
	// Step starts the agents.
	Step []string `json:"step"`
	// Command and Env are the first process's. Its rendezvous is only known when the agents have started.
	Command []string `json:"command"`
	Env     []string `json:"env"`
}

// Print returns what Train would do, and starts and writes nothing.
func Print(options Options) (*Preview, error) {
	supervisor, brief, err := dialSupervisor(options.Scheduler.Here().Job)
	if err != nil {
		return nil, err
	}
	defer supervisor.close()
	attempt, err := options.attempt(brief)
	if err != nil {
		return nil, err
	}
	config, here := attempt.Config, options.Scheduler.Here()
	if _, err := signalsAll(options.Scheduler, config, func(message string) { fmt.Fprintf(options.Stderr, "launch: %s\n", message) }); err != nil {
		return nil, err
	}
	how, devices := runner.Named(config.Train.Runner), gpu.Visible(os.LookupEnv, here.Job == "").IDs
	count := how.Count(config.Train.ProcsPerNode, devices)
	if objection := how.Objection(count, devices); objection != "" && len(devices) > 0 {
		return nil, fmt.Errorf("%s %s", here.Name, objection)
	}
	for len(devices) < count {
		devices = append(devices, "DEVICE")
	}
	world := count * len(attempt.Brief.Nodes)
	var store *checkpoint.Store
	var resolution checkpoint.Resolution
	if config.Checkpoint != nil {
		request := checkpoint.RequestFor(brief, attempt.Job)
		if request.ReadOnly = true; !how.Independent {
			request.MinWorldSize = world
		}
		if store, err = checkpoint.Open(*config.Checkpoint); err == nil {
			store.SetAuthor(attempt.Author)
			resolution, err = store.Resolve(request)
		}
		if err != nil {
			return nil, err
		}
	}
	job := attempt.Work(store, resolution)
	job.World, job.Address = world, attempt.Brief.Nodes[0]
	first := how.Processes(job, runner.Place{Count: count, Devices: devices, CPUs: here.CPUs})[0]
	agents := options.step(attempt)
	preview := &Preview{
		Version: 1, Runner: config.Train.Runner, Nodes: attempt.Brief.Nodes, WorldSize: world,
		Skipped: append([]link.Skipped{}, resolution.Skipped...), Command: first.Argv,
		Step: options.Scheduler.Step(agents.nodes, agents.options, agents.argv).Args,
		Env: slices.Concat(slices.DeleteFunc(first.Defaults, func(entry string) bool {
			name, _, _ := strings.Cut(entry, "=")
			_, set := os.LookupEnv(name)
			return set
		}), first.Env),
	}
	if resolution.Checkpoint != nil {
		preview.Resume = resolution.Checkpoint.Path
	}
	return preview, nil
}
