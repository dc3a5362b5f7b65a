package change

import (
	"cmp"
	"reflect"
	"slices"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/job/plan"
)

// changeNotify takes note of another notify, and reports whether there is one. It is in no script, and is read anew for
// each message.
func (d *draft) changeNotify(old, now *plan.Job) (bool, error) {
	if reflect.DeepEqual(old.Notify, now.Notify) {
		return false, nil
	}
	from, to := cmp.Or(old.Notify, &plan.Notify{}), cmp.Or(now.Notify, &plan.Notify{})
	switch {
	case d.wish.Part != d.run.ID:
		return false, exit.Usagef("notify is about the whole run; leave out --stage and --point")
	// A job that is running has told Slurm what to mail.
	case from.Mail != to.Mail || to.Mail != "" && !slices.Equal(from.Events, to.Events):
		return false, exit.Usagef("notify.mail, and the events that it gets, cannot change once a run is submitted; notify.url and notify.command can")
	}
	d.notifies = now
	return true, nil
}
