package plan

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"dispatch-slurm/launcher/launchfile"
)

// Launches reports whether a command runs launch train. It then starts its own steps, so it runs on the
// batch node, outside srun and outside any container.
func Launches(command launchfile.Command) bool {
	return slices.ContainsFunc(command.Calls(), func(words []string) bool {
		_, ok := LaunchArgs(words)
		return ok
	})
}

// OnlyLaunches reports whether the command is launch train and nothing else, so that the launcher answers for all
// that an attempt runs.
func (w *Work) OnlyLaunches() bool {
	argv := w.Command.Argv
	return len(argv) >= 2 && argv[0] == "launch" && argv[1] == "train"
}

// LaunchArgs returns the words after "launch train", if that is what they run.
func LaunchArgs(words []string) (rest []string, ok bool) {
	if len(words) > 0 && words[0] == "dispatch" {
		words = words[1:]
	}
	if len(words) < 2 || words[0] != "launch" || words[1] != "train" {
		return nil, false
	}
	return words[2:], true
}

// Tasks returns the step's number of tasks.
func (s Step) Tasks() int { return cmp.Or(s.Ntasks, s.Nodes, 1) }

// Option returns the last value that the step gives to any of these options of srun.
func (s Step) Option(names ...string) (value string, ok bool) {
	for _, item := range s.Srun {
		for _, name := range names {
			rest, found := strings.CutPrefix(item, name)
			if found && (len(name) == 2 || rest == "" || rest[0] == '=') {
				value, ok = strings.TrimPrefix(rest, "="), true
			}
		}
	}
	return value, ok
}

// Count returns the number at the end of an option's value, as in 4 or a100:4, or 0.
func (s Step) Count(names ...string) int {
	value, _ := s.Option(names...)
	count, _ := strconv.Atoi(value[strings.LastIndexByte(value, ':')+1:])
	return count
}
