// Package resume tells a checkpoint store what a job says about its program: which command writes the saves, and
// whether that learns from dispatch which of them to load.
package resume

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/launcher/checkpoint"
	"dispatch-slurm/launcher/launchfile"
	"dispatch-slurm/launcher/placeholder"
)

// Author returns who will write a unit's saves, or nil if only a running launcher can tell.
func Author(work *plan.Work, values placeholder.Values) *checkpoint.Author {
	unit, lasting := values.Scalars["unit"], checkpoint.Lasting(values)
	if work.Checkpoint == "" {
		config, err := launchfile.Load("launch.yaml", []byte(work.Launch), lasting)
		if err != nil || !slices.Equal(work.Command.Argv, []string{"launch", "train"}) {
			return nil
		}
		return checkpoint.NewAuthor(unit, []launchfile.Command{config.Train.Command}, work.Args)
	}
	commands := training(work)
	for i, command := range commands {
		// The job file's checks have made these replacements.
		commands[i].Argv, _ = lasting.Argv(command.Argv)
		commands[i].Bash, _ = lasting.Bash(command.Bash)
	}
	return checkpoint.NewAuthor(unit, commands, work.Args)
}

// training returns the commands that may write the saves.
func training(work *plan.Work) []launchfile.Command {
	if len(work.Steps) == 0 {
		return []launchfile.Command{work.Command}
	}
	var commands []launchfile.Command
	names := plan.TrainingSteps(work.Steps)
	for _, step := range slices.Concat(work.Steps...) {
		if slices.Contains(names, step.Name) {
			commands = append(commands, step.Command)
		}
	}
	return commands
}

// The search of a job's scripts is bounded.
const mostScripts, largestScript = 32, 4 << 20

// Asks reports whether a job's command asks which save to load, in its own text or in a script that it names, or that
// such a script names. Paths are relative to dir.
func Asks(work *plan.Work, values placeholder.Values, dir string) bool {
	var texts []string
	for _, command := range training(work) {
		text := command.Bash + strings.Join(command.Argv, " ")
		if filled, err := checkpoint.Lasting(values).Text(text); err == nil {
			text = filled
		}
		texts = append(texts, text)
	}
	tried := map[string]bool{}
	for i := 0; i < len(texts); i++ {
		code := withoutComments(texts[i])
		if strings.Contains(code, "DISPATCH_RESUME") || strings.Contains(code, "launch publish resolve") {
			return true
		}
		for _, name := range scriptsIn(code) {
			if !filepath.IsAbs(name) {
				name = filepath.Join(dir, name)
			}
			if !tried[name] && len(tried) < mostScripts {
				tried[name], texts = true, append(texts, readScript(name))
			}
		}
	}
	return false
}

func withoutComments(text string) string {
	return strings.Join(slices.DeleteFunc(strings.Split(text, "\n"), func(line string) bool {
		return strings.HasPrefix(strings.TrimSpace(line), "#")
	}), "\n")
}

func scriptsIn(text string) []string {
	var names []string
	words := strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`"';|&()=`, r) })
	for i, word := range words {
		switch extension := filepath.Ext(word); {
		case extension == ".py", extension == ".sh", extension == "" && strings.HasPrefix(word, "./"):
			names = append(names, word)
		case i > 0 && words[i-1] == "-m":
			names = append(names, strings.ReplaceAll(word, ".", "/")+".py")
		}
	}
	return names
}

// readScript returns "" for what cannot be read, or could block.
func readScript(path string) string {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, largestScript))
	return string(text)
}
