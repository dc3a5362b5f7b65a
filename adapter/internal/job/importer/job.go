package importer

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/job/sbatchopt"
)

// job is the job file that is being written. It is written by hand, since YAML libraries give up block
// style, and with it legibility, for any text with a tab or a trailing space.
type job struct {
	asked plan.Options         // the script's directives
	own   map[string]directive // those of them that are not in sbatch
	enter string               // bash that stands in for workdir
	notes notes

	programs []program
	wanted   Checkpoint // what the user has said
	// searched says that the script's own search has become the checkpoint section. lacksResumeFlag says that no
	// place was found for the flag that the user gave.
	searched, lacksResumeFlag bool

	heading                 []string
	name, blank             string
	sbatch                  []directive // with resources
	workdir, output, errors string
	axis, indexes           string
	maxParallel             int
	env                     []plan.Variable
	setup, teardown         string
	command                 command
	launch                  *launch
	container               *container
	checkpoint              Checkpoint
	signal                  *signal
	keepsRequeue            bool
	maxJobs, retries        int // 0: the default
}

type command struct {
	argv []string
	bash string
}

type launch struct {
	comments []string
	command  command
	procs    string
	runner   string
	srun     []string
	// takesResumeFlag says that an argument which the launcher adds reaches the program, as an option.
	takesResumeFlag bool
}

type signal struct{ name, grace string }

type writer struct {
	strings.Builder
	pending map[string]directive // whose comments have not been written
}

func (j *job) yaml() string {
	w := &writer{pending: maps.Clone(j.own)}
	w.line(0, "version: 1", directive{})
	w.line(0, "name: "+scalar(j.name), w.take("job-name"))
	for _, inResources := range []bool{true, false} {
		title := map[bool]string{true: "resources:", false: "sbatch:"}[inResources]
		for _, d := range j.sbatch {
			if inResources != (d.key != "") {
				continue
			}
			w.line(0, title, directive{})
			title = ""
			switch {
			case !inResources:
				w.line(1, "- "+scalar(sbatchItem(d.Option)), d)
			case d.HasValue:
				w.line(1, d.key+": "+scalar(d.Value), d)
			default:
				w.line(1, d.key+": true", d)
			}
		}
	}
	w.value(0, "workdir", j.workdir, "chdir")
	w.value(0, "output", j.output, "output")
	w.value(0, "error", j.errors, "error")
	if j.blank != "" {
		w.line(0, "vars: {"+j.blank+`: ""}`, directive{})
	}
	if j.axis != "" {
		w.line(0, "sweep:", w.take("array"))
		if strings.Contains(j.indexes, "-") {
			w.line(1, j.axis+": {range: "+scalar(j.indexes)+"}", directive{})
		} else {
			w.list(1, j.axis, strings.Split(j.indexes, ","))
		}
		w.number(0, "maxParallel", j.maxParallel, "")
		w.line(0, "env:", directive{})
		for _, variable := range j.env {
			w.value(1, variable.Name, variable.Value, "")
		}
	}
	w.text(0, "setup", j.setup)
	w.container(j.container)
	if j.launch != nil {
		w.launch(j.launch)
		w.checkpoint(1, j.checkpoint)
	}
	w.command(0, j.command)
	if j.launch == nil {
		w.checkpoint(0, j.checkpoint)
	}
	w.text(0, "teardown", j.teardown)
	if j.signal != nil {
		w.line(0, "signal:", w.take("signal"))
		w.value(1, "name", j.signal.name, "")
		w.value(1, "grace", j.signal.grace, "")
	}
	if j.maxJobs+j.retries > 0 || j.keepsRequeue {
		w.line(0, "recovery:", directive{})
		w.number(1, "maxJobs", j.maxJobs, "requeue")
		w.number(1, "retries", j.retries, "")
	}
	if j.keepsRequeue {
		w.line(1, "continueOn: [preempted, node-lost]  # as Slurm's own requeue", directive{})
	}
	if j.checkpoint.isEmpty() {
		w.comments(0, j.commentedCheckpoint())
	}
	// The comments of directives that have no key join the heading.
	top := &writer{}
	top.comments(0, j.heading)
	for _, d := range slices.SortedFunc(maps.Values(w.pending), func(a, b directive) int { return cmp.Or(a.Line-b.Line, strings.Compare(a.Name, b.Name)) }) {
		top.comments(0, d.comments())
	}
	return top.String() + w.String()
}

// sbatchItem writes an option for the key sbatch, which takes " -" outside quotes for a second option,
// and removes the quotes around a value.
func sbatchItem(option plan.Option) string {
	if pattern(`(?s) -|^(".*"|'.*')$`).MatchString(option.Value) {
		if !strings.Contains(option.Value, "'") {
			option.Value = "'" + option.Value + "'"
		} else if !strings.Contains(option.Value, `"`) {
			option.Value = `"` + option.Value + `"`
		}
	}
	return sbatchopt.Word(option)
}

func (w *writer) launch(l *launch) {
	w.line(0, "launch:", directive{above: l.comments})
	w.line(1, "train:", directive{})
	w.command(2, l.command)
	w.value(2, "procsPerNode", l.procs, "")
	w.value(2, "runner", l.runner, "")
	w.list(2, "srun", l.srun)
}

func (w *writer) take(option string) directive {
	d := w.pending[option]
	delete(w.pending, option)
	return d
}

func (w *writer) comments(depth int, comments []string) {
	for _, comment := range comments {
		w.line(depth, printable(comment), directive{})
	}
}

// line writes text, unless it is empty, with the comments of d.
func (w *writer) line(depth int, text string, d directive) {
	if text == "" {
		return
	}
	w.comments(depth, d.above)
	if d.Comment != "" {
		text += "  # " + printable(d.Comment)
	}
	fmt.Fprintf(w, "%*s%s\n", 2*depth, "", text)
}

func (w *writer) value(depth int, key, value, option string) {
	if value != "" {
		w.line(depth, key+": "+scalar(value), w.take(option))
	}
}

func (w *writer) number(depth int, key string, n int, option string) {
	if n > 0 {
		w.value(depth, key, strconv.Itoa(n), option)
	}
}

func (w *writer) command(depth int, c command) {
	w.list(depth, "command", c.argv)
	w.text(depth, "command", c.bash)
}

// list writes a flow sequence: on one line if it is short, and else with each option on its own.
func (w *writer) list(depth int, key string, items []string) {
	if len(items) == 0 {
		return
	}
	lines := byOption(items, scalar, ", ")
	if len(lines) == 1 {
		w.line(depth, key+": ["+lines[0]+"]", directive{})
		return
	}
	w.line(depth, key+": [", directive{})
	for _, line := range lines {
		w.line(depth+1, line+",", directive{})
	}
	w.line(depth+1, "]", directive{})
}

// byOption joins words into one line, or if that is long, into one line for each option.
func byOption(words []string, quote func(string) string, separator string) []string {
	var lines []string
	for i, word := range words {
		if i == 0 || strings.HasPrefix(word, "--") || len(lines[len(lines)-1]) > 60 {
			lines = append(lines, quote(word))
		} else {
			lines[len(lines)-1] += separator + quote(word)
		}
	}
	if one := strings.Join(lines, separator); len(one) <= 80 {
		return []string{one}
	}
	return lines
}

// text writes lines that end with a newline as a block.
func (w *writer) text(depth int, key, text string) {
	switch {
	case text == "":
		return
	case strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && isInvisible(r) }), strings.HasSuffix(text, "```\n"):
		w.line(depth, key+": "+strconv.Quote(text), directive{})
		return
	case text[0] == ' ' || text[0] == '\t':
		w.line(depth, key+": |2", directive{})
	default:
		w.line(depth, key+": |", directive{})
	}
	for line := range strings.Lines(text) {
		if line != "\n" {
			w.WriteString(strings.Repeat("  ", depth+1))
		}
		w.WriteString(line)
	}
}

// isInvisible reports whether YAML can hold r only as an escape.
func isInvisible(r rune) bool {
	return unicode.IsControl(r) && r != '\t' || strings.ContainsRune("\u2028\u2029\ufeff\ufffe\uffff", r)
}

func printable(comment string) string {
	return strings.Map(func(r rune) rune {
		if isInvisible(r) {
			return ' '
		}
		return r
	}, comment)
}

// scalar writes text so that it reads back the same, in a block or in brackets.
func scalar(text string) string {
	if pattern(`^(-{1,2}[\w]|[\w./])([\w./=+@%:-]*[\w./=+@%-])?$`).MatchString(text) && !strings.EqualFold(text, "null") {
		return text
	}
	return strconv.Quote(text)
}
