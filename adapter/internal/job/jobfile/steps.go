package jobfile

import (
	"cmp"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/launcher/yamlfile"
)

const maxSteps = 1000

func (s *stageLoader) loadSteps(asked allocation) {
	list := s.tree.Get("steps")
	names, foreground := map[string]bool{}, false
	backgroundGPUs, backgroundCPUs := 0, 0
	for i, group := range s.Steps {
		steps, nodes := []step{group.step}, list.Items[i:i+1]
		if parallel := nodes[0].Get("parallel"); parallel != nil {
			if len(nodes[0].Entries) > 1 || len(group.Parallel) == 0 {
				s.report.Errorf(nodes[0].Position, "parallel stands alone in its item, and lists at least one step; move the other keys into those steps")
			}
			steps, nodes = group.Parallel, parallel.Items
		}
		var planned []plan.Step
		gpus, cpus := backgroundGPUs, backgroundCPUs
		for j, given := range steps {
			n := nodes[j]
			if s.stepLaunches[[2]int{i, j}] != nil && n.Get("command") == nil {
				given.Command.Argv = []string{"launch", "train"}
			}
			given.Name = cmp.Or(given.Name, "step"+strconv.Itoa(len(names)+1))
			if names[given.Name] {
				s.report.Errorf(n.At("name"), "two steps are called %q; rename one", given.Name)
			} else if len(names) == maxSteps {
				s.report.Errorf(n.Position, "there are more steps than the limit of %d; use a sweep", maxSteps)
				return
			}
			names[given.Name], foreground = true, foreground || !given.Background
			planned = append(planned, s.loadStep(given, n))
			s.loadRole(&planned[j], given, n, s.stepLaunches[[2]int{i, j}])
			own := s.checkFits(given, n, asked)
			if slices.Contains(given.Srun, "--overlap") {
				continue
			}
			if gpus += own; asked.gpus > 0 && own > 0 && gpus > asked.gpus {
				s.report.Errorf(n.At("gpus"), "with this one, steps that run together ask for %d GPUs, and the job has %d; ask for fewer, or raise resources", gpus, asked.gpus)
			}
			ownCPUs := cmp.Or(given.Ntasks, given.Nodes, 1) * given.CpusPerTask
			if cpus += ownCPUs; asked.cpus > 0 && ownCPUs > 0 && ownCPUs < cpus && cpus > asked.cpus && !overcommits(given) {
				s.report.Errorf(n.At("cpusPerTask"), "with this one, steps that run together ask for %d CPUs, and the job has %d; ask for fewer, or raise resources", cpus, asked.cpus)
			}
			if given.Background {
				backgroundGPUs, backgroundCPUs = backgroundGPUs+own, backgroundCPUs+ownCPUs
			}
		}
		s.work.Steps = append(s.work.Steps, planned)
	}
	if len(s.Steps) == 0 {
		s.report.Errorf(list.Position, "steps is empty; list at least one, as in - {name: a, command: [python, a.py]}")
	} else if len(names) > 0 && !foreground {
		s.report.Errorf(list.Position, "every step is in the background, so all would be stopped at once; remove background from the last")
	}
	s.checkShares(asked)
}

func (s *stageLoader) loadStep(given step, n *yamlfile.Node) plan.Step {
	if !nameForm().MatchString(given.Name) {
		s.report.Errorf(n.At("name"), "%q cannot name a step; use up to 64 letters, digits, _ and -", given.Name)
	}
	if command := n.Get("command"); command != nil {
		given.Command.Check(command, s.report)
	} else if len(given.Command.Argv) == 0 {
		s.report.Errorf(n.Position, "the step has no command; add one, as in command: [python, a.py]")
	}
	result := plan.Step{Name: given.Name, Command: given.Command, Background: given.Background, Nodes: given.Nodes, Ntasks: given.Ntasks}
	if given.Gpus != "" {
		result.Srun = append(result.Srun, "--gpus="+string(given.Gpus))
	}
	if given.CpusPerTask > 0 {
		result.Srun = append(result.Srun, "--cpus-per-task="+strconv.Itoa(given.CpusPerTask))
	}
	if given.Mem != "" {
		result.Srun = append(result.Srun, "--mem="+string(given.Mem))
	}
	for i, item := range given.Srun {
		switch at, name := n.At("srun", strconv.Itoa(i)), strings.Split(item, "=")[0]; {
		case !strings.HasPrefix(item, "-"):
			s.report.Errorf(at, "%q has no leading -; write --name=value, in quotes if the value has a comma", item)
		case name == "--nodes", strings.HasPrefix(name, "-N"):
			s.report.Errorf(at, "%s cannot be given in srun; use the step's key nodes", item)
		case name == "--ntasks", strings.HasPrefix(name, "-n"):
			s.report.Errorf(at, "%s cannot be given in srun; use the step's key ntasks", item)
		}
	}
	result.Srun = append(result.Srun, given.Srun...)
	if plan.Launches(given.Command) && len(given.Srun)+given.Ntasks > 0 {
		s.report.Errorf(n.Position, "a step that runs 'launch train' starts its own workers; in place of ntasks and srun, set train.procsPerNode and train.srun")
	}
	if given.Ready != nil {
		if !given.Background {
			s.report.Errorf(n.At("ready"), "ready is for a step that goes on running; add background: true")
		}
		result.Ready = s.loadReady(*given.Ready, n.Get("ready"))
	}
	return result
}

func (s *stageLoader) loadReady(r ready, n *yamlfile.Node) *plan.Ready {
	if len(slices.DeleteFunc([]string{r.HTTP, r.TCP, r.File}, func(check string) bool { return check == "" })) != 1 {
		s.report.Errorf(n.Position, `ready needs exactly one of http, tcp and file, as in {http: "http://localhost:8000/health"}`)
	}
	if r.Timeout == 0 {
		s.report.Errorf(n.At("timeout"), "a timeout of 0 would fail at once; give the step time to start, as in 10m")
	}
	if address, err := url.Parse(r.HTTP); r.HTTP != "" && !strings.Contains(r.HTTP, "{{") &&
		(err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https") {
		s.report.Errorf(n.At("http"), "%q is not a URL; write it as in http://localhost:8000/health", r.HTTP)
	}
	if _, err := strconv.ParseUint(r.TCP, 10, 16); err == nil {
		r.TCP = "localhost:" + r.TCP
	}
	if _, _, err := net.SplitHostPort(r.TCP); r.TCP != "" && !strings.Contains(r.TCP, "{{") && err != nil {
		s.report.Errorf(n.At("tcp"), "%q is not an address; write it as in localhost:8000", r.TCP)
	}
	return &plan.Ready{HTTP: r.HTTP, TCP: r.TCP, File: r.File, Timeout: r.Timeout}
}

func overcommits(given step) bool {
	return slices.Contains(given.Srun, "--overcommit") || slices.Contains(given.Srun, "-O")
}

// checkFits refuses a step that asks for more than the allocation, and returns its number of GPUs.
func (s *stageLoader) checkFits(given step, n *yamlfile.Node, asked allocation) (gpus int) {
	tooMany := func(key, what string, wanted, has int) {
		s.report.Errorf(n.At(key), "the step asks for %d %s, and the job has %d; ask for fewer, or raise resources", wanted, what, has)
	}
	if asked.nodes > 0 && given.Nodes > asked.nodes {
		tooMany("nodes", "nodes", given.Nodes, asked.nodes)
	} else if given.Ntasks > 0 && given.Ntasks < given.Nodes {
		s.report.Errorf(n.At("ntasks"), "%d tasks cannot use %d nodes; raise ntasks, or remove it", given.Ntasks, given.Nodes)
	} else if cpus := cmp.Or(given.Ntasks, given.Nodes, 1) * max(1, given.CpusPerTask); asked.cpus > 0 && cpus > asked.cpus && !overcommits(given) {
		key := "ntasks"
		if given.CpusPerTask > 0 {
			key = "cpusPerTask"
		}
		tooMany(key, "CPUs", cpus, asked.cpus)
	}
	if bytes, _ := ParseSize(string(given.Mem)); asked.memory > 0 && bytes > asked.memory {
		s.report.Errorf(n.At("mem"), "the step asks for %s of memory, and the job has %s on a node; ask for less, or raise resources", given.Mem, asked.requests.find("mem").Value)
	}
	if given.Gpus == "" {
		return 0
	}
	gpus, _ = countGPUs(strings.Split(string(given.Gpus), ","))
	if gpus > asked.gpus && (asked.gpus > 0 || !asked.hasGPUs && asked.requests.find("exclusive") == nil) {
		tooMany("gpus", "GPUs", gpus, asked.gpus)
	}
	return gpus
}
