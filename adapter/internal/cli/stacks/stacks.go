// Package stacks asks a run's running units where their ranks are.
package stacks

import (
	"context"
	"fmt"
	"os/exec"
	"slices"

	"golang.org/x/sync/errgroup"

	"dispatch-slurm/adapter/internal/cli/statusview"
	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/adapter/internal/run/survey"
	"dispatch-slurm/adapter/internal/terminal"
	"dispatch-slurm/launcher/stacks"
)

// mostUnits bounds the steps that one command starts.
const mostUnits = 16

// Unit is where one unit's programs are.
type Unit struct {
	Unit    string `json:"unit"`
	Attempt int    `json:"attempt"`
	// Message says in one line where the odd ones are.
	Message string  `json:"message"`
	Groups  []Group `json:"groups"`
	// SilentNodes did not answer.
	SilentNodes []string `json:"silentNodes"`

	address string
	look    stacks.Look
}

// Group is programs with equal stacks.
type Group struct {
	Ranks    []int            `json:"ranks"`
	Nodes    []string         `json:"nodes"`
	Place    string           `json:"place"`
	Programs []stacks.Program `json:"programs"`
}

// Take looks at every selected unit that has an attempt running. It returns those that answered, and the first failure.
func Take(ctx context.Context, run *status.Run) ([]*Unit, error) {
	if run.SlurmError != nil {
		return nil, exit.With(exit.Unavailable, run.SlurmError)
	}
	var running []*status.Unit
	for _, unit := range run.Holding() {
		if unit.OpenAttempt() != nil {
			running = append(running, unit)
		}
	}
	switch {
	case len(running) == 0:
		return nil, exit.Usagef("%s runs no program now (%s: %s); 'dispatch why %[1]s' names the stacks of an earlier hang", run.ID, run.State, run.Message)
	case len(running) > mostUnits:
		return nil, exit.Usagef("%s has %d units running; pick at most %d with --stage or --point", run.ID, len(running), mostUnits)
	}
	results := make([]*Unit, len(running))
	var taking errgroup.Group
	for i, unit := range running {
		taking.Go(func() (err error) {
			results[i], err = takeUnit(ctx, run, unit)
			return err
		})
	}
	err := taking.Wait()
	return slices.DeleteFunc(results, func(result *Unit) bool { return result == nil }), err
}

func takeUnit(ctx context.Context, run *status.Run, unit *status.Unit) (*Unit, error) {
	job, attempt := unit.LastJob(), unit.OpenAttempt()
	step := func(ctx context.Context, options []string, argv ...string) *exec.Cmd {
		return run.Client().Beside(ctx, job.SlurmNumber, attempt.Nodes, options, argv...)
	}
	look, err := survey.Take(ctx, step, run.Record.Binary, attempt.ID, attempt.Nodes)
	if err != nil {
		return nil, fmt.Errorf("cannot take the stacks of %s: %w", unit.ID, err)
	}
	result := &Unit{
		Unit: unit.ID, Attempt: attempt.Number, Groups: []Group{}, SilentNodes: append([]string{}, look.Silent...),
		address: statusview.Address(run, unit), look: look,
	}
	groups := stacks.Grouped(look.Programs())
	result.Message, _ = stacks.Headline(groups)
	for _, g := range groups {
		result.Groups = append(result.Groups, Group{Ranks: append([]int{}, g.Ranks()...), Nodes: g.Nodes(), Place: g[0].Place(), Programs: g})
	}
	return result, nil
}

// Show shows each unit's groups.
func Show(page *terminal.Page, units []*Unit, all bool) {
	for i, unit := range units {
		if i > 0 {
			page.Line()
		}
		page.Line(terminal.Bold.Of(unit.address), terminal.Span{Text: fmt.Sprintf("  attempt %d", unit.Attempt)})
		survey.Show(page, unit.look, all)
	}
}
