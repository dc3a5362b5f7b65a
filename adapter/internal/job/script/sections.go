package script

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/templates"
)

// A section is one here-document. It holds either a text of the user's, or lines of quoted words.
type section struct {
	flag string
	key  string // in the job file
	slot **templates.Document

	text *string

	write func(*plan.Work) []string
	read  func(w *plan.Work, words []string) error
}

// sections lists them in the script's order. At most eight are in use at once. Bash has descriptors of
// its own from 10 on, so only the last of all can get that one, when nothing is left to open.
func sections(w *plan.Work, b *templates.Batch) []section {
	return []section{
		{flag: "values", key: "vars or sweep", slot: &b.Values, write: writeValues, read: readValues},
		{flag: "env", key: "env", slot: &b.Env, write: writeEnv, read: readEnv},
		{flag: "setup", key: "setup", slot: &b.Setup, text: &w.Setup},
		{flag: "node-setup", key: "nodeSetup", slot: &b.NodeSetup, text: &w.NodeSetup},
		{flag: "launch", key: "launch", slot: &b.Launch, text: &w.Launch},
		{flag: "checkpoint", key: "checkpoint", slot: &b.Checkpoint, text: &w.Checkpoint},
		{flag: "steps", key: "steps", slot: &b.Steps, write: writeSteps, read: readStep},
		{flag: "command", key: "command", slot: &b.Command, write: writeCommand, read: readCommand},
		{flag: "bash", key: "command", slot: &b.Bash, text: &w.Command.Bash},
		{flag: "teardown", key: "teardown", slot: &b.Teardown, text: &w.Teardown},
		{flag: "on-checkpoint", key: "onCheckpoint", slot: &b.OnCheckpoint, text: &w.OnCheckpoint.Script},
	}
}

func quote(words ...string) []string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = templates.Word(word)
	}
	return quoted
}

func line(head []string, words ...string) string {
	return templates.Wrap(append(head, quote(words...)...))
}

func unexpected(words []string) error { return fmt.Errorf("unexpected line starting %q", words[0]) }

func writeValues(w *plan.Work) (lines []string) {
	for _, name := range slices.Sorted(maps.Keys(w.Vars)) {
		lines = append(lines, line(quote("var", name), w.Vars[name]))
	}
	for i, axis := range w.Sweep {
		if len(axis.Chunks) == 0 {
			lines = append(lines, line(quote("sweep", axis.Name), axis.Values...))
		}
		for _, paths := range axis.Chunks {
			lines = append(lines, line(quote("chunk", axis.Name), paths...))
		}
		if axis.Together {
			lines = append(lines, line(quote("together", w.Sweep[i-1].Name), axis.Name))
		}
	}
	return lines
}

func readValues(w *plan.Work, words []string) error {
	switch {
	case words[0] == "var" && len(words) == 3:
		if w.Vars == nil {
			w.Vars = map[string]string{}
		}
		w.Vars[words[1]] = words[2]
	case words[0] == "sweep" && len(words) > 2:
		w.Sweep = append(w.Sweep, plan.Axis{Name: words[1], Values: words[2:]})
	case words[0] == "together" && len(words) == 3 && len(w.Sweep) > 1:
		w.Sweep[len(w.Sweep)-1].Together = true
	case words[0] == "chunk" && len(words) > 1:
		if len(w.Sweep) == 0 || w.Sweep[len(w.Sweep)-1].Name != words[1] {
			w.Sweep = append(w.Sweep, plan.Axis{Name: words[1]})
		}
		axis := &w.Sweep[len(w.Sweep)-1]
		axis.Chunks = append(axis.Chunks, words[2:])
	default:
		return unexpected(words)
	}
	return nil
}

func writeEnv(w *plan.Work) (lines []string) {
	for _, variable := range w.Env {
		lines = append(lines, "export "+templates.Word(variable.Name)+"="+templates.Word(variable.Value))
	}
	return lines
}

func readEnv(w *plan.Work, words []string) error {
	if len(words) != 2 || words[0] != "export" || !strings.Contains(words[1], "=") {
		return unexpected(words)
	}
	name, value, _ := strings.Cut(words[1], "=")
	w.Env = append(w.Env, plan.Variable{Name: name, Value: value})
	return nil
}

func writeCommand(w *plan.Work) []string {
	if len(w.Command.Argv) == 0 {
		return nil
	}
	return []string{line(nil, w.Command.Argv...)}
}

func readCommand(w *plan.Work, words []string) error {
	if w.Command.Argv != nil {
		return unexpected(words)
	}
	w.Command.Argv = words
	return nil
}

// writeSteps starts each group with "step", and its other members with "alongside".
func writeSteps(w *plan.Work) (lines []string) {
	for _, group := range w.Steps {
		keyword := "step"
		for _, step := range group {
			if step.Ready == nil {
				step.Ready = &plan.Ready{}
			}
			head := quote(keyword, step.Name)
			for _, flag := range changed(stepSettings(&step), stepSettings(&plan.Step{Ready: &plan.Ready{}})) {
				word := "--" + flag.Name
				if flag.HasValue {
					word += "=" + templates.Word(flag.Value)
				}
				head = append(head, word)
			}
			if len(step.Command.Argv) > 0 {
				head = append(head, "--")
			}
			lines, keyword = append(lines, line(head, step.Command.Argv...)), "alongside"
		}
	}
	return lines
}

func readStep(w *plan.Work, words []string) error {
	if words[0] == "step" {
		w.Steps = append(w.Steps, nil)
	}
	if len(words) < 2 || len(w.Steps) == 0 || words[0] != "step" && words[0] != "alongside" {
		return unexpected(words)
	}
	step := plan.Step{Name: words[1], Ready: &plan.Ready{}}
	for i := 2; i < len(words); i++ {
		if words[i] == "--" {
			step.Command.Argv = words[i+1:]
			break
		}
		if err := apply(stepSettings(&step), words[i]); err != nil {
			return err
		}
	}
	if *step.Ready == (plan.Ready{}) {
		step.Ready = nil
	}
	group := &w.Steps[len(w.Steps)-1]
	*group = append(*group, step)
	return nil
}
