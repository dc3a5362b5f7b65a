package cli

import (
	"strconv"
	"strings"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
)

// normalPoints checks a value of --point.
func normalPoints(text string) (string, error) {
	if number, err := normalNumber(text); err == nil && !strings.HasPrefix(number, "-") {
		return number, nil
	}
	_, err := plan.ParsePointFilter(text)
	return text, err
}

// pickPoints returns the indexes that a value of --point picks in each of the sweeps of owner, which is a run or a job.
func pickPoints(owner, points string, sweeps ...plan.Sweep) ([][]int, error) {
	filter, err := plan.ParsePointFilter(points)
	if err != nil {
		return nil, exit.With(exit.Usage, err)
	}
	picked, err := filter.Pick(sweeps...)
	if err != nil {
		return nil, exit.Usagef("%s %v", owner, err)
	}
	return picked, nil
}

// selectPoints returns the units that a value of --point picks in one stage or, if that is nil, in all.
func selectPoints(run *record.Run, stage *string, points string) (record.Selection, error) {
	var names []string
	var sweeps []plan.Sweep
	for _, s := range run.Stages {
		if stage == nil || s.Name == *stage {
			names, sweeps = append(names, s.Name), append(sweeps, s.Sweep)
		}
	}
	picked, err := pickPoints(run.ID, points, sweeps...)
	if err != nil {
		return record.Selection{}, err
	}
	if index, err := strconv.Atoi(points); err == nil {
		return record.Selection{Stage: stage, Index: &index}, nil
	}
	keys := map[record.Key]bool{}
	for i, indexes := range picked {
		for _, index := range indexes {
			keys[record.Key{Stage: names[i], Index: index}] = true
		}
	}
	return record.Selection{Stage: stage, Points: &record.Points{Text: points, Keys: keys}}, nil
}

// onePoint returns the only point of a job file's sweep that a value of --point picks.
func onePoint(sweep plan.Sweep, points string) (int, error) {
	picked, err := pickPoints("the job", points, sweep)
	if err != nil {
		return 0, err
	} else if indexes := picked[0]; len(indexes) > 1 {
		return 0, exit.Usagef("--point %s picks %d points, and a shell is for one; pick it, as in --point %d", points, len(indexes), indexes[0])
	}
	return picked[0][0], nil
}
