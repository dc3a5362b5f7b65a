package jobfile

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"dispatch-slurm/adapter/internal/job/plan"
)

// allocation is what a stage's options are known to get from Slurm. A count of 0 is not known.
type allocation struct {
	requests    requests
	nodes       int
	cpus, gpus  int   // in all
	memory      int64 // bytes on each node
	hasGPUs     bool
	migs        int // MIG devices on the fullest node
	migsRequest *request
	time        time.Duration
}

var migType = pattern(`\d+g\.\d+gb`)

func isGPUGres(item string) bool {
	name, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(strings.TrimSpace(item), "gres:"), "gres/"), ":")
	return name == "gpu"
}

// countGPUs adds up "2,a100:4" or "gpu,gpu:a100:4", and the MIG devices among them.
func countGPUs(items []string) (all, migs int) {
	for _, item := range items {
		count, err := strconv.Atoi(item[strings.LastIndex(item, ":")+1:])
		if err != nil {
			count = 1
		}
		if all += count; migType().MatchString(item) {
			migs += count
		}
	}
	return all, migs
}

func allocationOf(all requests) allocation {
	a := allocation{requests: all}
	value := func(name string) string { return cmp.Or(all.find(name), &request{}).Value }
	number := func(name string) int {
		n, _ := strconv.Atoi(value(name))
		return n
	}
	given := func(names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return all.find(name) != nil })
	}
	if a.nodes = number("nodes"); !given("nodes", "gpus", "nodelist", "nodefile") && number("ntasks") <= 1 {
		a.nodes = 1
	}
	tasks := cmp.Or(number("ntasks"), a.nodes*max(1, number("ntasks-per-node")))
	open := given("exclusive", "cpus-per-gpu", "mincpus", "overcommit", "ntasks-per-gpu", "ntasks-per-socket", "tres-per-task")
	if given("ntasks", "ntasks-per-node", "cpus-per-task") && !open {
		a.cpus = tasks * max(1, number("cpus-per-task"))
	}
	for _, form := range []struct {
		name           string
		inAll, perNode int // how many times the request is granted
	}{
		{"gres", a.nodes, 1}, {"gpus-per-node", a.nodes, 1}, {"gpus-per-socket", 0, 1},
		{"gpus-per-task", tasks, cmp.Or(number("ntasks-per-node"), tasks/max(1, a.nodes), 1)}, {"gpus", 1, 1},
	} {
		items := slices.DeleteFunc(strings.Split(value(form.name), ","), func(item string) bool { return item == "" || form.name == "gres" && !isGPUGres(item) })
		if count, migs := countGPUs(items); count > 0 {
			a.hasGPUs, a.gpus, a.migs, a.migsRequest = true, count*form.inAll, migs*form.perNode, all.find(form.name)
			if form.name == "gpus" && a.nodes > 1 {
				a.migs = (migs + a.nodes - 1) / a.nodes
			}
		}
	}
	a.hasGPUs = a.hasGPUs || strings.Contains(value("tres-per-task"), "gpu")
	a.memory, _ = ParseSize(value("mem")) // 0 where it is absent, as where it asks for all
	a.time, _ = plan.SlurmTime(value("time"))
	return a
}

func (s *stageLoader) checkAllocation(a allocation) {
	r := s.Resources
	if r.Ntasks > 0 && r.Ntasks < r.Nodes {
		s.report.Errorf(s.tree.At("resources", "ntasks"), "resources.ntasks is %d, which cannot use %d nodes; raise it, or use ntasksPerNode", r.Ntasks, r.Nodes)
	}
	if most := r.Nodes * r.NtasksPerNode; most > 0 && r.Ntasks > most {
		s.report.Errorf(s.tree.At("resources", "ntasks"), "resources.ntasks is %d, and nodes times ntasksPerNode is %d; remove ntasks", r.Ntasks, most)
	}
	if count, _ := countGPUs(strings.Split(string(r.Gpus), ",")); r.Gpus != "" && count > 0 && count < r.Nodes {
		s.report.Errorf(s.tree.At("resources", "gpus"), "resources.gpus counts over the whole job, and %d cannot cover %d nodes; did you mean gpusPerNode?", count, r.Nodes)
	}
	if r.MemPerGPU != "" && !a.hasGPUs {
		s.report.Errorf(s.tree.At("resources", "memPerGpu"), "resources.memPerGpu needs GPUs, and the job asks for none; add gpusPerNode, or use mem")
	}
	if megabytes, err := strconv.Atoi(string(r.Mem)); err == nil && megabytes > 0 && megabytes <= 512 {
		s.report.Warnf(s.tree.At("resources", "mem"), "mem: %d is %[1]d megabytes; write %[1]dG or %[1]dM", megabytes)
	}
	s.warnOfMinutes("time", r.Time)
}

// warnOfMinutes points out a limit under a key of resources that looks like hours and minutes, such as 4:00.
func (s *stageLoader) warnOfMinutes(key string, limit timeLimit) {
	if match := minutesForm().FindStringSubmatch(string(limit)); match != nil && match[2] != "" {
		s.report.Warnf(s.tree.At("resources", key), "Slurm reads %s as minutes and seconds; write %[1]s:00 for hours, or %sm to say minutes", limit, match[1])
	}
}
