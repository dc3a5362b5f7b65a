package status

import (
	"fmt"
	"slices"

	"dispatch-slurm/adapter/internal/run/record"
)

// Verdict says whether a unit that needs others is due. It is when neither field is set.
type Verdict struct {
	Skip    *record.Ending
	Waiting []*Unit
}

// Needed lists the units that a unit needs. Stages that share the top-level sweep pair their points.
func Needed(run *record.Run, key record.Key) []record.Key {
	stage := run.Stage(key.Stage)
	var keys []record.Key
	for _, name := range stage.Needs {
		needed := run.Stage(name)
		if stage.SharesSweep && needed.SharesSweep {
			keys = append(keys, record.Key{Stage: name, Index: key.Index})
			continue
		}
		for index := range needed.Sweep.Size() {
			keys = append(keys, record.Key{Stage: name, Index: index})
		}
	}
	return keys
}

// Verdict judges a unit by the state of those that it needs.
func (v *View) Verdict(run *record.Run, key record.Key) (Verdict, error) {
	in, err := v.inspection(run)
	if err != nil {
		return Verdict{}, err
	}
	defer in.close()
	verdict := in.verdict(key)
	return verdict, in.slurmErr
}

func (in *inspection) verdict(key record.Key) Verdict {
	stage := in.run.Stage(key.Stage)
	verdict, ok := in.verdicts[key.Stage]
	if ok {
		return verdict
	}
	var needed []*Unit
	for _, key := range Needed(in.run, key) {
		needed = append(needed, in.unit(key))
	}
	verdict = judge(stage.When, needed)
	if !stage.SharesSweep || !slices.ContainsFunc(stage.Needs, func(name string) bool { return in.run.Stage(name).SharesSweep }) {
		in.verdicts[key.Stage] = verdict
	}
	return verdict
}

// judge applies a stage's condition. A skipped unit passes on why it was skipped, so that a cancel
// starts no stage however far behind, and a failure reaches a handler however far behind.
func judge(when string, needed []*Unit) Verdict {
	var waiting []*Unit
	var failed, passedOver *Unit
	for _, unit := range needed {
		origin := record.Reason("")
		if unit.State == Skipped {
			origin = unit.Final.Origin
		}
		switch {
		case unit.State == Cancelled || origin == record.Cancelled:
			return skip(record.Cancelled, unit)
		case !unit.Done:
			waiting = append(waiting, unit)
		case origin == record.Succeeded:
			passedOver = unit
		case unit.State != Succeeded && failed == nil:
			failed = unit
		}
	}
	switch {
	case when != "failure" && when != "always" && failed != nil:
		return skip(record.WorkerFailed, failed)
	case len(waiting) > 0:
		return Verdict{Waiting: waiting}
	case when == "failure" && failed == nil:
		return Verdict{Skip: &record.Ending{Reason: record.Skipped, Origin: record.Succeeded, Message: "skipped, since nothing that it needs has failed"}}
	case when != "failure" && when != "always" && passedOver != nil:
		return skip(record.Succeeded, passedOver)
	}
	return Verdict{}
}

func skip(origin record.Reason, cause *Unit) Verdict {
	words := map[State]string{Failed: "failed", Unknown: "ended for an unknown reason", Cancelled: "was cancelled", Skipped: "was skipped"}
	return Verdict{Skip: &record.Ending{Reason: record.Skipped, Origin: origin, Message: fmt.Sprintf("skipped, since %s %s", cause.ID, words[cause.State])}}
}
