// Package script turns a stage into its batch script, and reads the work back in the supervisor.
//
// The script runs nothing of the user's and sets no variable. It opens a here-document for each
// section and becomes the supervisor, whose flags name the descriptors: --setup=fd:4. The user's
// commands are therefore not in the supervisor's argv, where ps would show them and pkill -f would
// match them.
package script

import (
	"fmt"
	"slices"
	"strings"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/templates"
)

// Slurm's limits.
const (
	maxScript = 4 << 20 // the default of max_script_size
	maxName   = 1024
)

// How a text was changed to fit its here-document. The form follows the descriptor: fd:4:chomp.
const (
	verbatim = ""
	chomp    = ":chomp"  // a final newline was added
	quoted   = ":quoted" // each line is one quoted word
)

// Render returns the stage's script. The same stage always gives the same bytes.
func Render(stage plan.Stage) ([]byte, error) {
	var batch templates.Batch
	for _, option := range stage.Options {
		if err := CheckOption(option); err != nil {
			return nil, err
		}
		batch.Directives = append(batch.Directives, templates.Flag{Name: option.Name, Value: option.Value, HasValue: option.HasValue})
	}
	work := stage.Work
	if stage.OnCheckpoint != nil {
		evaluation, err := Render(*stage.OnCheckpoint)
		if err != nil {
			return nil, fmt.Errorf("onCheckpoint: %w", err)
		}
		work.OnCheckpoint.Script = string(evaluation)
	}
	if work.Container == nil {
		work.Container = &plan.Container{}
	}
	base := workSettings(defaults())
	for i, group := range workSettings(&work) {
		flags := changed(group, base[i])
		if j := slices.IndexFunc(flags, func(f templates.Flag) bool { return strings.Contains(f.Value, "\x00") }); j >= 0 {
			return nil, fmt.Errorf("%s holds a NUL byte, which no program can be given; remove it", flags[j].Name)
		}
		if flags != nil {
			batch.Flags = append(batch.Flags, flags)
		}
	}
	var descriptors []templates.Flag
	largest := section{slot: new(&templates.Document{})}
	for _, s := range sections(&work, &batch) {
		text, form := s.encode(&work)
		if text == "" {
			continue
		}
		descriptor := 3 + len(descriptors)
		*s.slot = &templates.Document{Descriptor: descriptor, Text: text}
		descriptors = append(descriptors, templates.Flag{Name: s.flag, Value: fmt.Sprintf("fd:%d%s", descriptor, form), HasValue: true})
		if len(text) > len((*largest.slot).Text) {
			largest = s
		}
	}
	if descriptors != nil {
		batch.Flags = append(batch.Flags, descriptors)
	}
	script, err := batch.Render()
	if err != nil {
		return nil, fmt.Errorf("cannot render the script: %w", err)
	}
	if len(script) > maxScript {
		return nil, fmt.Errorf("the script would have %d bytes, and Slurm takes at most %d; its largest part is %s, so move that to a file that the job reads",
			len(script), maxScript, largest.key)
	}
	return script, nil
}

// CheckOption refuses what a directive cannot carry.
func CheckOption(option plan.Option) error {
	switch name := option.Name; {
	case strings.ContainsAny(option.Value, "\n\r"):
		return fmt.Errorf("--%s holds a line break, which an sbatch directive cannot carry; remove it from %q", name, option.Value)
	case strings.Contains(option.Value, "\x00"):
		return fmt.Errorf("--%s holds a NUL byte, which an sbatch directive cannot carry; remove it from %q", name, option.Value)
	case (name == "output" || name == "error") && strings.Contains(option.Value, `\`):
		return fmt.Errorf("--%s holds a backslash, which Slurm does not keep in that file's name; choose another path than %q", name, option.Value)
	case len(option.Value) > maxName && slices.Contains([]string{"job-name", "comment", "account", "wckey", "partition", "qos", "reservation", "mail-user"}, name):
		return fmt.Errorf("--%s has %d bytes, and Slurm takes at most %d; shorten it", name, len(option.Value), maxName)
	}
	return nil
}

func (s section) encode(w *plan.Work) (text, form string) {
	var lines []string
	switch {
	case s.text == nil:
		lines = s.write(w)
	case !templates.Legible(*s.text):
		lines, form = quote(slices.Collect(strings.Lines(*s.text))...), quoted
	case *s.text == "" || strings.HasSuffix(*s.text, "\n"):
		return *s.text, verbatim
	default:
		return *s.text + "\n", chomp
	}
	if len(lines) == 0 {
		return "", verbatim
	}
	return strings.Join(lines, "\n") + "\n", form
}
