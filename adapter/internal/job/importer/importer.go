// Package importer turns an sbatch script into a job file, without running it.
//
// The directives become keys. The body is then either lifted, which splits it around its one torchrun
// into setup, launch and teardown, or kept whole as a bash command. Lifting goes on only while each
// step is understood, and any doubt falls back to keeping. Whatever then differs is put in a Note.
package importer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"dispatch-slurm/adapter/internal/job/jobfile"
	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/job/sbatchopt"
	"dispatch-slurm/adapter/internal/job/script"
	"dispatch-slurm/launcher/yamlfile"
)

// Result is an imported script.
type Result struct {
	Job    string // the job file
	Lifted bool
	Notes  []Note // by line
}

// Note tells the user what became of a part of the script.
type Note struct {
	Line int    `json:"line"` // 0: the whole script
	Kind string `json:"kind"`
	Text string `json:"text"`
}

// The kinds of notes.
const (
	lifted  = "lifted"
	dropped = "dropped"
	kept    = "kept"
	changed = "changed"
	warning = "warning"
)

type notes []Note

func (n *notes) add(line int, kind, format string, args ...any) {
	if note := (Note{line, kind, fmt.Sprintf(format, args...)}); !slices.Contains(*n, note) {
		*n = append(*n, note)
	}
}

// problem is a reason not to import, or not to lift.
type problem = sbatchopt.Remark

func problemf(line int, format string, args ...any) error {
	return &problem{Line: line, Text: fmt.Sprintf(format, args...)}
}

// needsOneShell is a reason not to split the script into setup, command and teardown.
type needsOneShell struct{ problem }

// Import converts the script in data, which messages call name. wanted holds what the user
// says of its checkpoints, if anything. The job file has been loaded and rendered. An error is a
// [yamlfile.Problems] or a [*CheckpointError].
func Import(name string, data []byte, wanted Checkpoint) (*Result, error) {
	result, err := convert(name, data, wanted)
	if _, notTheScripts := errors.AsType[*CheckpointError](err); err == nil || notTheScripts {
		return result, err
	}
	p, ok := errors.AsType[*problem](err)
	if !ok {
		p = &problem{Line: 1, Text: err.Error()}
	}
	return nil, yamlfile.Problems{{Position: yamlfile.Position{File: name, Line: p.Line, Column: 1}, Message: p.Text}}
}

func convert(name string, data []byte, wanted Checkpoint) (*Result, error) {
	if err := wanted.checkFlag(); err != nil {
		return nil, err
	}
	s, err := readSource(data)
	if err != nil {
		return nil, err
	}
	base, err := fromDirectives(name, s)
	if err != nil {
		return nil, err
	}
	base.wanted, base.programs = wanted, findPrograms(s)
	j, err := lift(s, *base, nil)
	if why, ok := errors.AsType[*needsOneShell](err); ok {
		j, err = lift(s, *base, &why.problem)
	}
	if err == nil {
		if _, err = j.withoutWanted().load(); err != nil {
			err = problemf(0, "the lifted job would be refused: %v", err)
		}
	}
	if why, ok := errors.AsType[*problem](err); ok {
		j = keep(s, *base, why)
		if _, err = j.withoutWanted().load(); err != nil {
			return nil, problemf(j.lineAtFault(err), "cannot write this script as a job file: %v", err)
		}
	} else if err != nil {
		return nil, err
	}
	j.settleRequeue()
	if err := j.checkWanted(); err != nil {
		return nil, err
	}
	j.warnOfDifferences(s)
	if !wanted.isEmpty() {
		j.warnOfCheckpoint()
	}
	all := slices.Concat(s.notes, j.notes)
	slices.SortStableFunc(all, func(a, b Note) int { return cmp.Compare(uint(a.Line-1), uint(b.Line-1)) })
	s.nameLauncher(all)
	return &Result{Job: j.yaml(), Lifted: j.launch != nil, Notes: append(all, j.protection()...)}, nil
}

// nameLauncher has the notes call torchrun what the script does, if that is only ever one of its modules.
func (s *source) nameLauncher(all []Note) {
	module := pattern(`torch\.distributed\.(run|launch)\b`).FindString(s.text)
	if module == "" || pattern(`(?m)^[^#\n]*\btorchrun\b`).MatchString(s.text) {
		return
	}
	for i := range all {
		all[i].Text = strings.ReplaceAll(all[i].Text, "torchrun", module)
	}
}

// load reads the job as render would.
func (j *job) load() (*plan.Stage, error) {
	loaded, err := jobfile.LoadText("job.yaml", []byte(j.yaml()))
	if problems, ok := errors.AsType[yamlfile.Problems](err); ok {
		err = errors.New(problems[0].Message)
	}
	if err == nil {
		_, err = script.Render(loaded.Stages[0])
	}
	if err != nil {
		return nil, err
	}
	return &loaded.Stages[0], nil
}

// lineAtFault returns the line of the directive that gives load's error by itself, or 1.
func (j *job) lineAtFault(fault error) int {
	for _, d := range j.sbatch {
		alone := job{name: j.name, sbatch: []directive{d}, command: command{argv: []string{"true"}}}
		if _, err := alone.load(); err != nil && err.Error() == fault.Error() {
			return d.Line
		}
	}
	return 1
}

// keep makes the whole body the job's command.
func keep(s *source, j job, why *problem) *job {
	j.notes = slices.Clone(j.notes)
	j.notes.add(why.Line, kept, "the body is kept as it is, in command: %s", why.Text)
	body := trimBlankLines(j.keepWithCheckpoint(s))
	if s.interpreter != "" {
		j.command.argv = slices.Concat([]string{s.interpreter}, s.shellFlags, []string{"-c", j.enter + body, j.name})
	} else {
		j.command.bash = s.initialOptions().restore() + j.enter + s.preamble() + body
	}
	j.keepSignal(s)
	return &j
}
