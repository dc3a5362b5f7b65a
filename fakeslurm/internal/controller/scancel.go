package controller

import (
	"slices"
	"strings"
	"syscall"

	"dispatch-slurm/fakeslurm/internal/syntax"
)

const scancelOptions syntax.Spec = `account/A= batch/b clusters/M= ctld full/f hurry/H me name/n= partition/p= quiet/Q
	signal/s= state/t= user/u= verbose/v`

func (c *controller) scancel(k *call) error {
	given, ids, err := scancelOptions.ParseAll(k.Args[1:])
	if err != nil {
		return err
	}
	o := k.env.options("SCANCEL_", "ACCOUNT=account NAME=name PARTITION=partition STATE=state USER=user")
	overlay(o, given)
	signal := syscall.SIGKILL
	if o.Has("signal") {
		var ok bool
		if signal, ok = syntax.Signal(o["signal"]); !ok {
			return k.failPlainly("Unknown job signal: %s", o["signal"])
		}
	}
	here, err := c.addressed(k, o)
	switch {
	case err != nil:
		return err
	case len(ids) == 0 && !o.Has("account", "me", "name", "partition", "state", "user"):
		return fail(1, "error: No job identification provided")
	case !c.answers(k):
		return fail(8, "error: Kill job error on job id %s: %s", strings.Join(ids, ","), noController)
	}
	skipped := func(j *job) bool {
		return !here || j.finished() || !c.matches(j, o) || !listed(strings.ToUpper(o["state"]), j.state, stateCodes[j.state])
	}
	if len(ids) == 0 {
		c.cancel(slices.DeleteFunc(slices.Clone(c.queue), skipped), o, signal)
	}
	for id := range strings.FieldsSeq(strings.Join(ids, " ")) {
		name, stepID, isStep := strings.Cut(id, ".")
		jobs, ok := c.find(name)
		if !ok {
			return fail(1, "error: Invalid job id %s", id)
		}
		jobs = slices.DeleteFunc(jobs, skipped)
		switch {
		case len(jobs) == 0 && signal != syscall.SIGKILL && !o.Has("quiet"):
			err = fail(1, "error: Kill job error on job id %s: Invalid job id specified", id)
		case isStep:
			c.cancelStep(jobs, stepID, o, signal)
		default:
			c.cancel(jobs, o, signal)
		}
	}
	return err
}

func (c *controller) cancelStep(jobs []*job, id string, o syntax.Options, signal syscall.Signal) {
	for _, j := range jobs {
		for _, s := range j.steps {
			if s.id == id {
				c.signalStep(nil, s, signal, !o.Has("batch"))
			}
		}
	}
}

func (c *controller) cancel(jobs []*job, o syntax.Options, signal syscall.Signal) {
	if signal != syscall.SIGKILL || o.Has("batch", "full") && o.Has("signal") {
		for _, j := range jobs {
			c.signalJob(j, signal, o.Has("batch", "full"), !o.Has("batch"))
		}
		return
	}
	// Elements that are cancelled out of a record which they share with others leave no trace in the queue.
	sharing, vanished := map[*array]int{}, map[*job]bool{}
	for _, j := range jobs {
		if j.id == 0 {
			sharing[j.array]++
		}
	}
	for _, j := range jobs {
		if j.id == 0 && sharing[j.array] < j.array.unsplit {
			vanished[j] = true
		}
		switch j.state {
		case pending:
			c.end(j, "CANCELLED", j.reason)
		case running:
			c.end(j, "CANCELLED", "None")
		}
		if j.requeueing {
			j.state, j.requeueing = "CANCELLED", false
		}
		j.serveWaiting()
	}
	for j := range vanished {
		j.array.unsplit--
	}
	c.forget(func(j *job) bool { return vanished[j] })
}
