package controller

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"dispatch-slurm/fakeslurm/internal/syntax"
)

const scontrolOptions syntax.Spec = `all/a clusters/M= details/d hide local oneliner/o quiet/Q verbose/v`

func (c *controller) scontrol(k *call) error {
	o, args, err := scontrolOptions.ParseAll(k.Args[1:])
	if err != nil {
		return err
	}
	here, err := c.addressed(k, o)
	if err != nil {
		return err
	}
	find := func(id string) []*job {
		if jobs, _ := c.find(id); here {
			return jobs
		}
		return nil
	}
	verb, args := strings.ToLower(strings.Join(args[:min(len(args), 1)], "")), args[min(len(args), 1):]
	switch {
	case verb == "show" && len(args) > 0 && strings.HasPrefix(args[0], "hostname"):
		return showHostnames(k, args[1:])
	case verb == "ping" && c.answers(k):
		k.printf("Slurmctld(primary) at login is UP\n")
		return nil
	case verb == "ping":
		k.printf("Slurmctld(primary) at login is DOWN\n")
		return fail(1, "")
	case !c.answers(k):
		return k.failPlainly("slurm_load_jobs error: %s", noController)
	case verb == "show" && len(args) > 0:
		return c.show(k, strings.ToLower(args[0]), strings.Join(args[1:], ","), o.Has("oneliner"), find)
	case verb == "update" && len(args) > 0:
		return c.update(k, args, find)
	case (verb == "hold" || verb == "uhold" || verb == "release" || verb == "requeue") && len(args) > 0:
		setting := [2]string{verb, ""}
		if verb == "requeue" && strings.EqualFold(args[0], "incomplete") {
			setting[1], args = "incomplete", args[1:]
		}
		for _, id := range args {
			if err := c.change(k, id, find(id), [][2]string{setting}); err != nil {
				return err
			}
		}
		return nil
	}
	return k.failPlainly("invalid keyword: %s", verb)
}

func (c *controller) update(k *call, args []string, find func(string) []*job) error {
	var settings [][2]string
	target := map[string]string{}
	if len(args) > 1 && strings.EqualFold(args[0], "job") {
		args = append([]string{"JobId=" + args[1]}, args[2:]...)
	}
	for _, arg := range args {
		name, value, ok := strings.Cut(arg, "=")
		if name = strings.ToLower(name); !ok {
			return k.failPlainly("Invalid input: %s\nRequest aborted", arg)
		}
		if target[name] = value; name != "jobid" && name != "job" {
			settings = append(settings, [2]string{name, value})
		}
	}
	if id := target["jobid"] + target["job"]; id != "" {
		return c.change(k, id, find(id), settings)
	}
	if !k.admin {
		return k.failPlainly("slurm_update error: Invalid user id")
	}
	if p := c.partition(target["partitionname"]); p != nil && target["allocnodes"] != "" {
		p.allocNodes = target["allocnodes"]
		return nil
	}
	nodes, _ := c.nodeList(target["nodename"])
	state := strings.ToLower(target["state"])
	if len(nodes) == 0 || state != "resume" && (state != "drain" || target["reason"] == "") {
		return k.failPlainly("Invalid input: %s\nRequest aborted", strings.Join(args, " "))
	}
	for _, n := range nodes {
		if n.drain = ""; state == "drain" {
			n.drain = target["reason"]
		}
	}
	return nil
}

func (c *controller) change(k *call, id string, jobs []*job, settings [][2]string) error {
	refusal := ""
	if len(jobs) == 0 {
		refusal = "Invalid job id specified"
	}
	for _, j := range jobs {
		if strings.Contains(id, "_") && j.state == pending {
			c.split(j)
		}
		for _, setting := range settings {
			why, valid := c.changeJob(k, j, setting[0], setting[1])
			if !valid {
				return fail(1, "error: Invalid %s value: %s", spelling(k.Args, setting[0]), setting[1])
			} else if why != "" {
				refusal = why
				break
			}
		}
	}
	if refusal != "" {
		return k.failPlainly("%s for job %s", refusal, id)
	}
	return nil
}

// spelling finds a setting's name as it was typed.
func spelling(args []string, name string) string {
	at := slices.IndexFunc(args, func(arg string) bool { return strings.HasPrefix(strings.ToLower(arg), name) })
	return args[at][:len(name)]
}

// changeJob returns the controller's refusal, if any, and whether the setting could be read.
func (c *controller) changeJob(k *call, j *job, name, value string) (refusal string, valid bool) {
	number, err := strconv.Atoi(value)
	if err != nil && slices.Contains([]string{"minmemorynode", "minmemorycpu", "numnodes", "arraytaskthrottle"}, name) {
		return "", false
	}
	if name == "requeue" && err != nil {
		return c.requeue(j, value == "incomplete"), true
	}
	if !j.queued() && j.state != running {
		return "Job has already finished", true
	}
	switch name {
	case "comment":
		j.comment = value
	case "mailtype", "mailuser": // the fake sends no mail
	case "name", "jobname":
		j.name = value
	case "hold", "uhold", "release":
		j.held = name != "release"
	case "requeue":
		j.requeue = number != 0
	case "arraytaskthrottle":
		if j.array != nil {
			j.array.limit = number
		}
	case "timelimit", "endtime":
		return changeLimit(k, j, name, value)
	default:
		return c.changePending(j, name, value, number)
	}
	return "", true
}

// requeue returns the controller's refusal, if any. A job that is ending can be requeued too, even a cancelled one.
func (c *controller) requeue(j *job, onlyIfRunning bool) (refusal string) {
	switch {
	case onlyIfRunning && j.state != running:
		return ""
	case !j.requeue:
		return "Requested operation is presently disabled"
	case j.queued():
		return "Job is pending execution"
	case j.state == running:
		c.end(j, "REQUEUED", "None")
	case !j.completing:
		return "Job has already finished" // real Slurm would run it again
	}
	j.beginRequeue()
	return ""
}

func changeLimit(k *call, j *job, name, value string) (refusal string, valid bool) {
	limit, ok := syntax.Limit(strings.TrimLeft(value, "+-"))
	if strings.HasPrefix(value, "+") {
		limit += j.limit
	} else if strings.HasPrefix(value, "-") {
		limit = j.limit - limit
	}
	var end time.Time
	if name == "endtime" {
		end, ok = syntax.Moment(value, time.Now())
		limit = end.Sub(j.started)
	}
	switch {
	case !ok:
		return "", false
	case name == "endtime" && j.state != running:
		return "Job is not running", true
	case !j.preempted.IsZero() && !j.requeueing:
		return "Job has already finished", true
	case name == "endtime" && end.Before(time.Now().Truncate(time.Second)):
		return "Invalid time specified", true
	case j.state == running && !k.admin && j.limit > 0 && (limit == 0 || limit > j.limit):
		return "Access/permission denied", true
	case j.state == running && limit != 0:
		j.setEnd(j.started.Add(limit))
	default:
		j.limit, j.ends = limit, time.Time{}
	}
	return "", true
}

func (c *controller) changePending(j *job, name, value string, number int) (refusal string, valid bool) {
	r := j.request
	ok := true
	switch name {
	case "dependency":
		r.dependency, ok = c.parseDependency(value)
		refusal = "Job dependency problem"
	case "excnodelist":
		r.excluded, ok = c.nodeList(value)
		refusal = "Invalid node name specified"
	case "reqnodelist":
		r.required, ok = c.nodeList(value)
		refusal = "Invalid node name specified"
	case "partition":
		r.partition = c.partition(value)
		ok, refusal = r.partition != nil, "Invalid partition name specified"
	case "starttime":
		if r.begin, ok = syntax.Moment(value, time.Now()); !ok {
			return "", false
		}
	case "minmemorynode":
		r.memoryOption, r.memory = "mem", number
	case "minmemorycpu":
		r.memoryOption, r.memory = "mem-per-cpu", number
	case "numnodes":
		r.minNodes, r.maxNodes = number, number
	default:
		return "", false
	}
	if !j.queued() {
		return "Job is no longer pending execution", true
	} else if !ok {
		return refusal, true
	}
	j.request = r
	return "", true
}
