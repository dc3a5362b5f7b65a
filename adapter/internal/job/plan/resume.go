package plan

import (
	"slices"
	"strings"

	"dispatch-slurm/launcher/launchfile"
)

// TakesArguments reports whether arguments that are added to a command reach its program. Bash text must hand all of
// them on: to text that reads only $1, a resume flag would pass for an argument of its own.
func TakesArguments(command launchfile.Command) bool {
	return command.Bash == "" || slices.ContainsFunc([]string{"$@", "${@", "$*", "${*"}, func(use string) bool {
		return strings.Contains(command.Bash, use)
	})
}

// ResumingSteps names the steps that get the resume arguments of the job's own checkpoint section: those whose bash
// text asks for arguments, or else the only one in the foreground.
func ResumingSteps(groups [][]Step) []string {
	var asking []string
	var foreground []Step
	for _, step := range slices.Concat(groups...) {
		if step.Command.Bash != "" && TakesArguments(step.Command) {
			asking = append(asking, step.Name)
		}
		if !step.Background {
			foreground = append(foreground, step)
		}
	}
	if len(asking) == 0 && len(foreground) == 1 && TakesArguments(foreground[0].Command) {
		return []string{foreground[0].Name}
	}
	return asking
}

// TrainingSteps names the steps that may load and write the saves of the job's own checkpoint section: those that are
// told which save to load, or else all of them.
func TrainingSteps(groups [][]Step) []string {
	var told, all []string
	resuming := ResumingSteps(groups)
	for _, step := range slices.Concat(groups...) {
		all = append(all, step.Name)
		if slices.Contains(resuming, step.Name) || strings.Contains(step.Command.Bash+strings.Join(step.Command.Argv, " "), "DISPATCH_RESUME") {
			told = append(told, step.Name)
		}
	}
	if len(told) == 0 {
		return all
	}
	return told
}
