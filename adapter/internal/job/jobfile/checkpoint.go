package jobfile

import (
	"path"
	"slices"
	"strings"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/launcher/launchfile"
	"dispatch-slurm/launcher/placeholder"
	"dispatch-slurm/launcher/yamlfile"
)

// checkpointSection returns the stage's checkpoint section, wherever it was written, or nil.
func (s *stageLoader) checkpointSection() *yamlfile.Node {
	if s.launches {
		return s.launch.Get("checkpoint")
	}
	return s.tree.Get("checkpoint")
}

// handDownCheckpoint moves the job file's checkpoint section into the launch document, key by key.
func (s *stageLoader) handDownCheckpoint() {
	if section := s.tree.Get("checkpoint"); section != nil {
		for _, entry := range section.Entries {
			s.handDown([]string{"checkpoint", entry.Key}, []string{"checkpoint", entry.Key})
		}
		s.tree = s.tree.With(nil, "checkpoint")
	}
}

// loadCheckpoint checks the checkpoint section of a stage that has no launcher, for which the supervisor keeps it.
func (s *stageLoader) loadCheckpoint() {
	section := s.tree.Get("checkpoint")
	if section == nil || section.Kind != yamlfile.Mapping || s.launches {
		return
	}
	if slices.ContainsFunc(s.calls(), func(words []string) bool { _, launches := plan.LaunchArgs(words); return launches }) {
		s.report.Errorf(section.Position, "checkpoint does not reach 'launch train -f'; name the launch file with the key launch, and remove -f")
	}
	document := (*yamlfile.Node)(nil).With(section, "checkpoint")
	var config *launchfile.Checkpoint
	s.forValues(placeholdersIn(section), placeholdersIn(section.With(nil, "root")), func(values placeholder.Values) bool {
		config = launchfile.DecodeCheckpoint(document, values, s.report)
		return !s.report.Failed()
	})
	s.work.Recovery.Checkpoints = true
	if s.report.Failed() {
		return
	}
	if config.ResumeFlag != "" || len(config.ResumeArgs) > 0 {
		s.warnOfLostResume()
	}
	var err error
	if s.work.Checkpoint, err = yamlfile.Encode(document); err != nil {
		s.report.Errorf(section.Position, "cannot write the checkpoint section into the script: %v", err)
	}
}

var slurmJobID = pattern(`\{\{env\.SLURM_(?:ARRAY_)?JOB_?ID\}\}`)

// warnOfChangingRoot looks for a root that a later Slurm job of the unit would not find again.
func (s *stageLoader) warnOfChangingRoot() {
	root := s.checkpointSection().Get("root")
	if id := slurmJobID().FindString(text(root)); id != "" {
		s.report.Warnf(root.Position, "%s changes after a time limit or preemption, so each Slurm job would start from zero; "+
			"use {{unit}} here and in the program's arguments", id)
	}
}

// warnOfLostResume follows the resume arguments to where they would be dropped.
func (s *stageLoader) warnOfLostResume() {
	const harm = "so the program is not told to resume; "
	if len(s.work.Steps) > 0 {
		if len(plan.ResumingSteps(s.work.Steps)) == 0 {
			s.report.Warnf(s.tree.At("steps"), `nothing says which step gets the resume arguments, `+harm+
				`write the training step's command as text, with "$@" after its arguments`)
		}
		return
	}
	at, argv := s.tree.At("command"), s.work.Command.Argv
	switch shell := slices.IndexFunc(argv, isShell); {
	case !plan.TakesArguments(s.work.Command):
		if !strings.Contains(s.work.Command.Bash, "DISPATCH_RESUME") {
			s.report.Warnf(at, `command uses neither "$@" nor $DISPATCH_RESUME, `+harm+`add "$@" after its arguments`)
		}
	case shell >= 0 && shell == len(argv)-3 && strings.HasPrefix(argv[shell+1], "-") && strings.HasSuffix(argv[shell+1], "c"):
		if !strings.Contains(argv[shell+2], "DISPATCH_RESUME") {
			s.report.Warnf(at, `%s -c drops the resume arguments, `+harm+`end its text with "$@", and add one more item, _, after it`, argv[shell])
		}
	case len(argv) > 0 && isScript(argv):
		for _, word := range argv[:min(2, len(argv))] {
			script, ok := s.readRegular(absolute(s.work.Workdir, word))
			if ok && validText(string(script)) && !argumentUse().Match(script) && !strings.Contains(string(script), "DISPATCH_RESUME") &&
				(strings.HasSuffix(word, ".sh") || word != argv[0]) {
				s.report.Warnf(at, `%s uses neither "$@" nor $DISPATCH_RESUME, `+harm+`add "$@" after the program's arguments in it`, word)
			}
		}
	}
}

func isShell(word string) bool {
	return slices.Contains([]string{"bash", "sh", "zsh"}, path.Base(word))
}
