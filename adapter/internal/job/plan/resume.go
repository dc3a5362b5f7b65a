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
