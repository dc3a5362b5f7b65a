package submit

import (
	"fmt"
	"slices"
	"strings"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/resume"
	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/launcher/checkpoint"
	"dispatch-slurm/launcher/launchfile"
)

// describeProgram returns who will write a unit's saves, and the request for a look at those that are there.
func (d *draft) describeProgram(key record.Key) (*checkpoint.Author, checkpoint.Request) {
	work := &d.job.Stages[slices.IndexFunc(d.job.Stages, func(stage plan.Stage) bool { return stage.Work.Stage == key.Stage })].Work
	values, request := work.Values(d.run.ID, d.run.UnitID(key), key.Index), checkpoint.Request{ReadOnly: true}
	if work.Checkpoint != "" {
		request.ReadsResume = func() bool { return resume.Asks(work, values, work.Workdir) }
	}
	return resume.Author(work, values), request
}

// lastRunOfItsName returns nil if the job has not been submitted before.
func (d *draft) lastRunOfItsName() *record.Run {
	run, _ := status.Find(d.run.Home(), d.run.Name)
	return run
}

// leftBehind is for a root that is named after the run, and so is empty each time. It returns a warning if the
// earlier run saved the same command's work in a root of its own.
func (d *draft) leftBehind(earlier *record.Run, config launchfile.Checkpoint, author *checkpoint.Author) (warnings []string) {
	if earlier == nil {
		return nil
	}
	config.Root = strings.ReplaceAll(config.Root, d.run.ID, earlier.ID)
	store, err := checkpoint.Open(config)
	if err != nil {
		return nil
	}
	found, _ := store.Resolve(checkpoint.Request{ReadOnly: true})
	if found.Checkpoint == nil || author != nil && found.Author != nil && !slices.Equal(author.Command, found.Author.Command) {
		return nil
	}
	return []string{fmt.Sprintf("this run starts from zero, since checkpoint.root is named after the run, and will not use %s; "+
		"to go on from there, use 'dispatch retry %s', which takes --set, or a root without {{run}} and {{unit}}", found.Checkpoint.Path, earlier.ID)}
}
