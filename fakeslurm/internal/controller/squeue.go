package controller

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"dispatch-slurm/fakeslurm/internal/syntax"
)

const squeueOptions syntax.Spec = `account/A= all/a array/r clusters/M= format/o= Format/O= hide jobs/j? local long/l me
	name/n= nodelist/w= noheader/h noconvert partition/p= sort/S= start states/t= steps/s? user/u= verbose/v`

var stateCodes = map[string]string{pending: "PD", running: "R", "COMPLETING": "CG", "COMPLETED": "CD", "FAILED": "F",
	"CANCELLED": "CA", "TIMEOUT": "TO", "PREEMPTED": "PR", "NODE_FAIL": "NF"}

// A row is a job, or the elements of an array that share a record.
type row struct {
	*job
	indexes []int // of the elements that share it
}

func rows(jobs []*job, expand bool) []row {
	var list []row
	shared := map[*array]int{}
	for _, j := range jobs {
		if j.id != 0 || expand {
			list = append(list, row{job: j})
			continue
		}
		if _, ok := shared[j.array]; !ok {
			shared[j.array] = len(list)
			list = append(list, row{job: j})
		}
		r := &list[shared[j.array]]
		r.indexes = append(r.indexes, j.index)
	}
	return list
}

func (r row) taskID(k *call) string {
	switch {
	case r.array == nil:
		return "N/A"
	case r.indexes == nil:
		return strconv.Itoa(r.index)
	}
	text := syntax.Ranges(r.indexes)
	if most, err := strconv.Atoi(cmp.Or(k.env["SLURM_BITSTR_LEN"], "64")); err == nil && most > 4 && len(text) >= most {
		text = text[:most-4] + "..."
	}
	if r.array.limit > 0 {
		text += "%" + strconv.Itoa(r.array.limit)
	}
	return text
}

func (r row) label(k *call) string {
	if r.indexes != nil {
		return fmt.Sprintf("%d_[%s]", r.array.id, r.taskID(k))
	}
	return r.String()
}

// shownState hides a job's final state while it completes.
func (c *controller) shownState(j *job) string {
	if id, word, _ := strings.Cut(c.faults["state"], "="); id == j.String() {
		return word
	} else if j.completing {
		return "COMPLETING"
	}
	return j.state
}

// shownNodes are, while a job completes, only those that it still holds.
func (j *job) shownNodes() string {
	if j.completing {
		return nodeNames(slices.Collect(maps.Keys(j.shares)))
	}
	return nodeNames(j.nodes)
}

func (j *job) nodeCount() int { return cmp.Or(len(j.nodes), j.minNodes, 1) }

func (j *job) cpuCount() int {
	total := 0
	for _, has := range j.shares {
		total += has.cpus
	}
	return cmp.Or(total, j.taskCount()*max(j.cpusPerTask, 1))
}

func (j *job) taskCount() int { return cmp.Or(j.ntasks, j.nodeCount()*max(j.tasksPerNode, 1)) }

func (c *controller) minMemory(j *job) string {
	if j.memoryOption == "" {
		return syntax.Size(c.number("DefMemPerCPU"))
	}
	return syntax.Size(j.memory)
}

func (j *job) batchHostName() string {
	if j.batchHost == nil {
		return "n/a"
	}
	return j.batchHost.name
}

// startTime is an estimate for a job that waits for its --begin.
func (j *job) startTime() time.Time {
	if j.reason == "BeginTime" {
		return j.begin
	}
	return j.started
}

func limitText(limit time.Duration, format func(time.Duration) string) string {
	if limit == 0 {
		return "UNLIMITED"
	}
	return format(limit)
}

func (c *controller) jobFields(k *call) []field[row] {
	number := strconv.Itoa
	return []field[row]{
		{"JobArrayID", 'i', "JOBID", func(r row) string { return r.label(k) }},
		{"JobID", 'A', "JOBID", func(r row) string { return number(r.number()) }},
		{"ArrayJobID", 'F', "ARRAY_JOB_ID", func(r row) string { return number(r.arrayID()) }},
		{"ArrayTaskID", 'K', "ARRAY_TASK_ID", func(r row) string { return r.taskID(k) }},
		{"State", 'T', "STATE", func(r row) string { return c.shownState(r.job) }},
		{"StateCompact", 't', "ST", func(r row) string { return cmp.Or(stateCodes[c.shownState(r.job)], "?") }},
		{"Reason", 'r', "REASON", func(r row) string { return r.reason }},
		{"NodeList", 'N', "NODELIST", func(r row) string { return r.shownNodes() }},
		{"ReasonList", 'R', "NODELIST(REASON)", func(r row) string {
			if !r.completing && slices.Contains([]string{pending, "FAILED", "TIMEOUT"}, r.state) {
				return "(" + r.reason + ")"
			}
			return r.shownNodes()
		}},
		{"Comment", 'k', "COMMENT", func(r row) string { return orNull(r.comment) }},
		{"Name", 'j', "NAME", func(r row) string { return r.name }},
		{"SubmitTime", 'V', "SUBMIT_TIME", func(r row) string { return k.date(r.submitted, "N/A") }},
		{"StartTime", 'S', "START_TIME", func(r row) string { return k.date(r.startTime(), "N/A") }},
		{"EndTime", 'e', "END_TIME", func(r row) string {
			if r.state == running {
				return k.date(r.ends, "NONE")
			}
			return k.date(r.ends, "N/A")
		}},
		{"PreemptTime", 0, "PREEMPT_TIME", func(r row) string { return k.date(r.preempted, "N/A") }},
		{"TimeLimit", 'l', "TIME_LIMIT", func(r row) string { return limitText(r.limit, syntax.ShortClock) }},
		{"TimeLeft", 'L', "TIME_LEFT", func(r row) string {
			return limitText(r.limit, func(d time.Duration) string { return syntax.ShortClock(d - r.elapsed().Truncate(time.Second)) })
		}},
		{"TimeUsed", 'M', "TIME", func(r row) string { return syntax.ShortClock(r.elapsed()) }},
		{"Partition", 'P', "PARTITION", func(r row) string { return r.partition.name }},
		{"NumNodes", 'D', "NODES", func(r row) string { return number(r.nodeCount()) }},
		{"NumCPUs", 'C', "CPUS", func(r row) string { return number(r.cpuCount()) }},
		{"tres-per-node", 'b', "TRES_PER_NODE", func(r row) string { return r.gpusPerNode.tres() }},
		{"tres-per-job", 0, "TRES_PER_JOB", func(r row) string { return r.gpus.tres() }},
		{"tres-per-task", 0, "TRES_PER_TASK", func(r row) string { return r.gpusPerTask.tres() }},
		{"tres-per-socket", 0, "TRES_PER_SOCKET", func(row) string { return "N/A" }},
		{"NumTasks", 0, "TASKS", func(r row) string { return number(r.taskCount()) }},
		{"MinMemory", 'm', "MIN_MEMORY", func(r row) string { return c.minMemory(r.job) }},
		{"Dependency", 'E', "DEPENDENCY", func(r row) string { return r.dependency.String() }},
		{"UserName", 'u', "USER", func(row) string { return c.user }},
		{"UserID", 'U', "UID", func(row) string { return number(os.Getuid()) }},
		{"Account", 'a', "ACCOUNT", func(r row) string { return orNull(r.options["account"]) }},
		{"QOS", 'q', "QOS", func(row) string { return orNull("") }},
		{"BatchHost", 'B', "EXEC_HOST", func(r row) string { return r.batchHostName() }},
		{"ReqNodes", 'n', "REQ_NODES", func(r row) string { return nodeNames(r.required) }},
		{"ExcNodes", 'x', "EXC_NODES", func(r row) string { return nodeNames(r.excluded) }},
		{"WorkDir", 'Z', "WORK_DIR", func(r row) string { return r.dir }},
		{"Command", 'o', "COMMAND", func(r row) string { return orNull(r.command) }},
		{"Requeue", 0, "REQUEUE", func(r row) string { return bit(r.requeue) }},
		{"RestartCnt", 0, "RESTART_COUNT", func(r row) string { return number(r.restarts) }},
		{"exit_code", 0, "EXIT_CODE", func(r row) string { return number(int(r.status)) }},
	}
}

func bit(on bool) string {
	if on {
		return "1"
	}
	return "0"
}

// attachValues joins -j and -s to a list of ids in the next argument, which squeue allows.
func attachValues(args []string) []string {
	args = slices.Clone(args)
	for i := 0; i+1 < len(args); i++ {
		if prefix, ok := map[string]string{"-j": "-j", "-hj": "-hj", "--job": "-j", "--jobs": "-j"}[args[i]]; ok && !strings.HasPrefix(args[i+1], "-") {
			args = slices.Replace(args, i, i+2, prefix+args[i+1])
		}
	}
	return args
}

func (c *controller) squeue(k *call) error {
	given, _, err := squeueOptions.ParseAll(attachValues(k.Args[1:]))
	if err != nil {
		return err
	}
	o := k.env.options("SQUEUE_", "PARTITION=partition STATES=states USERS=user NAMES=name ACCOUNT=account ARRAY=array")
	if !given.Has("format", "Format") {
		overlay(o, k.env.options("SQUEUE_", "FORMAT=format FORMAT2=Format"))
	}
	overlay(o, given)
	here, err := c.addressed(k, o)
	if err != nil {
		return err
	} else if !c.answers(k) {
		return k.failPlainly("slurm_load_jobs error: %s", noController)
	}
	jobs, err := c.selectJobs(k, o, here)
	if err != nil {
		return err
	}
	if o.Has("clusters") && !o.Has("noheader") {
		k.printf("CLUSTER: %s\n", o["clusters"])
	}
	if o.Has("steps") {
		return c.listSteps(k, o, jobs)
	}
	columns, err := parseColumns(c.jobFields(k), o["Format"], cmp.Or(o["format"], "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R"))
	if err != nil {
		return err
	}
	list := rows(jobs, o.Has("array"))
	for i, r := range list {
		if len(r.indexes) == 1 && strings.Contains(o["jobs"], "_") {
			list[i].indexes = nil
		}
	}
	if strings.TrimPrefix(o["sort"], "+") != "i" { // Slurm promises no order, so do not give the handy one
		slices.Reverse(list)
	}
	printTable(k, columns, list, !o.Has("noheader"))
	return nil
}

func (c *controller) selectJobs(k *call, o syntax.Options, here bool) ([]*job, error) {
	named := map[*job]bool{}
	for id := range strings.SplitSeq(o["jobs"], ",") {
		jobs, ok := c.find(id)
		whole, _ := c.find(strings.Split(id, "_")[0])
		if o["jobs"] != "" && !ok {
			return nil, fail(1, "error: Invalid job id: %s", id)
		} else if id == o["jobs"] && id != "" && (len(whole) == 0 || !here) {
			return nil, k.failPlainly("slurm_load_jobs error: Invalid job id specified")
		}
		for _, j := range jobs {
			named[j] = true
		}
	}
	states := strings.ToUpper(o["states"])
	nodes, _ := c.nodeList(o["nodelist"])
	return slices.DeleteFunc(slices.Clone(c.queue), func(j *job) bool {
		state := c.shownState(j)
		return !here || o["jobs"] != "" && !named[j] || states == "" && j.finished() ||
			!listed(states, "ALL", state, stateCodes[state]) || !c.matches(j, o) ||
			nodes != nil && !slices.ContainsFunc(nodes, func(n *node) bool { return slices.Contains(j.nodes, n) })
	}), nil
}

// matches applies the filters that squeue and scancel share.
func (c *controller) matches(j *job, o syntax.Options) bool {
	return listed(o["user"], c.user, strconv.Itoa(os.Getuid())) && listed(o["name"], j.name) &&
		listed(o["partition"], j.partition.name) && listed(o["account"], j.options["account"])
}

func (c *controller) listSteps(k *call, o syntax.Options, jobs []*job) error {
	columns, err := parseColumns([]field[*step]{
		{"StepID", 'i', "STEPID", func(s *step) string { return s.job.String() + "." + s.id }},
		{"StepName", 'j', "NAME", func(s *step) string { return cmp.Or(s.name, s.id) }},
		{"Nodes", 'N', "NODELIST", func(s *step) string {
			var nodes []*node
			for _, p := range s.parts {
				nodes = append(nodes, p.node)
			}
			return nodeNames(nodes)
		}},
	}, o["Format"], cmp.Or(o["format"], "%.15i %.8j %N"))
	if err != nil {
		return err
	}
	var steps []*step
	for _, j := range jobs {
		steps = append(steps, slices.DeleteFunc(slices.Clone(j.steps), func(s *step) bool { return !s.live() })...)
	}
	printTable(k, columns, steps, !o.Has("noheader"))
	return nil
}
