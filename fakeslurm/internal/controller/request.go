package controller

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"dispatch-slurm/fakeslurm/internal/syntax"
)

// sharedOptions are those of both sbatch and srun. The fake accepts them all, and acts on those that it reads.
const sharedOptions = `account/A= acctg-freq= bb= bbf= begin/b= chdir/D= cluster-constraint= clusters/M= comment=
	constraint/C= container= contiguous core-spec/S= cores-per-socket= cpu-freq= cpus-per-gpu= cpus-per-task/c= deadline=
	delay-boot= dependency/d= distribution/m= error/e= exclude/x= exclusive? export= extra-node-info/B= gid= gpu-bind=
	gpu-freq= gpus/G= gpus-per-node= gpus-per-socket= gpus-per-task= gres= gres-flags= hint= hold/H input/i= job-name/J=
	licenses/L= mail-type= mail-user= mcs-label= mem= mem-bind= mem-per-cpu= mem-per-gpu= mincpus= network= nice? no-kill/k?
	nodefile/F= nodelist/w= nodes/N= ntasks/n= ntasks-per-core= ntasks-per-gpu= ntasks-per-node= ntasks-per-socket=
	open-mode= output/o= overcommit/O oversubscribe/s partition/p= power= prefer= priority= profile= propagate? qos/q=
	quiet/Q reboot reservation= signal= sockets-per-node= spread-job switches= test-only thread-spec= threads-per-core=
	time/t= time-min= tmp= uid= use-min-nodes verbose/v wckey= `

var memoryOptions = []string{"mem", "mem-per-cpu", "mem-per-gpu"}

// shape is the resources that a job or a step asks for. Zero is "not said".
type shape struct {
	minNodes, maxNodes, ntasks, tasksPerNode, cpusPerTask, cpusPerGPU int
	memoryOption                                                      string
	memory                                                            int
	gpus, gpusPerNode, gpusPerTask                                    gpuRequest
	exclusive                                                         bool
}

type gpuRequest struct {
	kind  string
	count int
}

// tres returns the request as squeue prints it.
func (g gpuRequest) tres() string {
	switch {
	case g.count == 0:
		return "N/A"
	case g.kind == "":
		return fmt.Sprintf("gres:gpu:%d", g.count)
	}
	return fmt.Sprintf("gres:gpu:%s:%d", g.kind, g.count)
}

// request is a job as it was asked for.
type request struct {
	shape
	options                     syntax.Options
	name, comment               string
	partition                   *partition
	required, excluded          []*node
	limit                       time.Duration // zero for none
	begin                       time.Time
	dependency                  dependency
	held, noKill, requeue       bool
	killOnInvalid               bool
	warning                     warning
	script, command, submitLine string
	args                        []string
	env                         environment
	dir, submitDir, submittedOn string
}

type warning struct {
	signal syscall.Signal
	before time.Duration
	batch  bool
}

func (g gpuRequest) among(gpus []int) []int {
	return slices.DeleteFunc(slices.Clone(gpus), func(gpu int) bool { return g.kind != "" && gpuTypes[gpu] != g.kind })
}

// take cuts one node's part of the shape, with so many tasks and so many of --gpus, out of free.
func (s shape) take(free share, tasks, gpus, memoryPerCPU int) (share, bool) {
	want := gpuRequest{cmp.Or(s.gpus.kind, s.gpusPerNode.kind, s.gpusPerTask.kind), max(gpus, s.gpusPerNode.count, tasks*s.gpusPerTask.count)}
	matching := want.among(free.gpus)
	if len(matching) < want.count {
		return share{}, false
	}
	taken := share{cpus: max(tasks*max(s.cpusPerTask, 1), want.count*s.cpusPerGPU), gpus: matching[:want.count]}
	if taken.cpus > free.cpus {
		return share{}, false
	}
	if s.exclusive {
		if taken.cpus = free.cpus; want.count > 0 {
			taken.gpus = matching
		}
	}
	switch s.memoryOption {
	case "mem":
		taken.memory = cmp.Or(s.memory, nodeMemory)
	case "mem-per-cpu":
		taken.memory = s.memory * taken.cpus
	case "mem-per-gpu":
		taken.memory = s.memory * want.count
	default:
		taken.memory = memoryPerCPU * taken.cpus
	}
	return taken, taken.memory <= free.memory
}

func parseShape(o syntax.Options) (shape, error) {
	var s shape
	for name, field := range map[string]*int{"ntasks": &s.ntasks, "ntasks-per-node": &s.tasksPerNode,
		"cpus-per-task": &s.cpusPerTask, "cpus-per-gpu": &s.cpusPerGPU} {
		if o.Has(name) {
			n, err := strconv.Atoi(o[name])
			if *field = n; err != nil || n < 1 {
				return s, fail(1, "error: Invalid numeric value \"%s\" for --%s.", o[name], name)
			}
		}
	}
	if o.Has("nodes") {
		least, most, _ := strings.Cut(o["nodes"], "-")
		s.minNodes, _ = strconv.Atoi(least)
		s.maxNodes, _ = strconv.Atoi(cmp.Or(most, least))
		if s.minNodes < 1 || s.maxNodes < s.minNodes {
			return s, fail(255, "error: \"%s\" is not a valid node count", o["nodes"])
		}
	}
	for _, name := range memoryOptions {
		if !o.Has(name) {
			continue
		}
		if s.memoryOption != "" {
			return s, fail(1, "fatal: --mem, --mem-per-cpu, and --mem-per-gpu are mutually exclusive.")
		}
		var ok bool
		if s.memory, ok = syntax.Megabytes(o[name]); !ok {
			return s, fail(255, "error: Invalid --%s specification", name)
		}
		s.memoryOption = name
	}
	gres := o["gres"]
	if gres == "none" {
		gres = ""
	} else if kind, rest, _ := strings.Cut(strings.TrimPrefix(gres, "gres:"), ":"); kind == "gpu" {
		gres = cmp.Or(rest, "1")
	} else if gres != "" {
		return s, fail(1, "error: Invalid generic resource (gres) specification")
	}
	s.gpus, s.gpusPerNode, s.gpusPerTask = parseGPUs(o["gpus"]), parseGPUs(cmp.Or(o["gpus-per-node"], gres)), parseGPUs(o["gpus-per-task"])
	s.exclusive = o.Has("exclusive") && o["exclusive"] == ""
	return s, nil
}

// parseGPUs reads 4, a100:4 or a100.
func parseGPUs(text string) gpuRequest {
	at := strings.LastIndexByte(text, ':')
	if count, err := strconv.Atoi(text[at+1:]); err == nil || text == "" {
		return gpuRequest{text[:max(at, 0)], count}
	}
	return gpuRequest{text, 1}
}

// parseRequest makes the checks that need no controller.
func parseRequest(k *call, o syntax.Options) (request, error) {
	r := request{options: o, name: o["job-name"], comment: o["comment"], held: o.Has("hold"),
		noKill: o.Has("no-kill") && o["no-kill"] != "off", killOnInvalid: o["kill-on-invalid-dep"] == "yes",
		dir: absolute(k.Dir, o["chdir"]), submitDir: k.Dir, submittedOn: k.host()}
	var err error
	if r.shape, err = parseShape(o); err != nil {
		return r, err
	}
	if r.ntasks > 0 && r.ntasks < r.minNodes {
		k.complain("%s: Warning: can't run %d processes on %d nodes, setting nnodes to %[2]d", k.Args[0], r.ntasks, r.minNodes)
		r.minNodes, r.maxNodes = r.ntasks, r.ntasks
	}
	var ok bool
	if r.limit, ok = syntax.Limit(o["time"]); o.Has("time") && !ok {
		return r, fail(255, "error: Invalid --time specification")
	}
	if r.begin, ok = syntax.Moment(o["begin"], time.Now()); o.Has("begin") && !ok {
		return r, fail(255, "error: Invalid --begin specification")
	}
	if mode := strings.ToLower(o["open-mode"]); o.Has("open-mode") && !strings.HasPrefix(mode, "a") && !strings.HasPrefix(mode, "t") {
		return r, fail(255, "error: Invalid --open-mode specification")
	}
	if o.Has("signal") {
		text, batch := strings.CutPrefix(o["signal"], "B:")
		name, before, _ := strings.Cut(text, "@")
		seconds, err := strconv.ParseUint(cmp.Or(before, "60"), 10, 16)
		signal, ok := syntax.Signal(name)
		if r.warning = (warning{signal, time.Duration(seconds) * time.Second, batch}); !ok || err != nil {
			return r, fail(255, "error: Invalid --signal specification")
		}
	}
	return r, nil
}

// admit makes the controller's checks, and returns its words for a refusal.
func (c *controller) admit(k *call, r *request) string {
	o := r.options
	for name := range strings.SplitSeq(cmp.Or(o["partition"], c.partitions[0].name), ",") {
		p := c.partition(name)
		if p == nil {
			k.complain("%s: error: invalid partition specified: %s", k.Args[0], name)
			return "Invalid partition name specified"
		}
		r.partition = cmp.Or(r.partition, p)
	}
	if !o.Has("time") {
		r.limit = r.partition.maxTime
	}
	var requiredOK, excludedOK, dependencyOK bool
	r.required, requiredOK = c.nodeList(o["nodelist"])
	r.excluded, excludedOK = c.nodeList(o["exclude"])
	r.dependency, dependencyOK = c.parseDependency(o["dependency"])
	switch {
	case r.partition.allocNodes != "ALL" && !slices.Contains(strings.Split(r.partition.allocNodes, ","), k.host()):
		return "Access/permission denied"
	case max(len(r.name), len(r.comment), len(o["output"]), len(o["error"])) > 1024 || len(r.script) > 4<<20:
		return "Pathname of a file, directory or other parameter too long"
	case !requiredOK || !excludedOK:
		return "Invalid node name specified"
	case !dependencyOK:
		return "Job dependency problem"
	case o.Has("reservation"):
		return "Requested reservation is invalid"
	case o["licenses"] != "":
		return "Invalid license specification"
	case o["constraint"] != "" && o["constraint"] != "a100":
		return "Invalid feature specification"
	case r.gpusPerTask.count > 0 && r.ntasks == 0 && r.tasksPerNode == 0 && r.gpus.count == 0:
		return "Invalid generic resource (gres) specification"
	case r.maxNodes > 0 && len(r.required) > r.maxNodes:
		return "Node count specification invalid"
	case r.held && !o.Has("test-only") || c.place(r, true) != nil:
		return ""
	case r.memory > nodeMemory:
		k.complain("%s: error: Memory specification can not be satisfied", k.Args[0])
	case r.minNodes > len(c.nodes) || r.cpusPerTask > nodeCPUs:
		if !o.Has("test-only") {
			return ""
		}
	}
	return "Requested node configuration is not available"
}

// enqueue makes a job of a request, or one for each index.
func (c *controller) enqueue(r request, indexes []int, limit int) []*job {
	c.lastID++
	first := job{request: r, id: c.lastID, state: pending, reason: "None", submitted: time.Now()}
	jobs := []*job{&first}
	if indexes != nil {
		jobs, first.id, first.array = nil, 0, &array{id: c.lastID, limit: limit, indexes: indexes, unsplit: len(indexes)}
		for _, index := range indexes {
			element := first
			element.index = index
			jobs = append(jobs, &element)
		}
	}
	c.queue, c.history, c.byID[c.lastID] = append(c.queue, jobs...), append(c.history, jobs...), slices.Clone(jobs)
	return jobs
}
