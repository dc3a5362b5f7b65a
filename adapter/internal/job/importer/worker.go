package importer

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"dispatch-slurm/templates"
)

// The workers' command is read by another bash than the script's was, once for each worker. It inherits
// setup's variables. What would come out differently there is saved by a line added to setup.

// lookUps are programs that change nothing, and give the same answer each time.
const lookUps = "hostname scontrol head tail cut awk sed tr grep sort wc cat getent dirname basename realpath readlink pwd which nproc expr ip nslookup"

// differsPerWorker reports whether a variable may have another value in a worker than in the batch shell.
func differsPerWorker(name string) bool {
	return slices.Contains(launcherSets, name) || isPositional(name) ||
		pattern(`^(SLURMD?_|SRUN_|BASH|[$!?0_-]$|(S?RANDOM|SECONDS|EPOCH(SECONDS|REALTIME)|HOSTNAME|PPID|LINENO|OLDPWD|TMPDIR|(CUDA|ROCR)_VISIBLE_DEVICES)$)`).MatchString(name) &&
			!pattern(`^SLURM_(JOB_?ID|SUBMIT_DIR|ARRAY_\w+)$`).MatchString(name)
}

// named returns a word for the value that a variable has at the launch.
func (l *lifter) named(name string) word {
	node := &syntax.ParamExp{Param: &syntax.Lit{Value: name}}
	return word{{ref: &ref{src: "$" + name, node: node, name: name, saw: map[string]*variable{name: l.batch.variables[name]}, stmt: l.at}, quoted: true}}
}

// current reports whether the ref would give the same value at the end of setup.
func (l *lifter) current(r *ref) bool {
	for name, v := range r.saw {
		if l.batch.variables[name] != v {
			return false
		}
	}
	return len(find[*syntax.CmdSubst](r.node)) == 0 && len(assigned(r.node)) == 0 && !l.driftSince(r.stmt).touches(r)
}

// reachesWorker reports whether a worker's bash would give the ref the value that it has after setup.
func (l *lifter) reachesWorker(r *ref) bool {
	parameter, _ := r.node.(*syntax.ParamExp)
	indirect := parameter != nil && parameter.Excl && parameter.Index == nil
	return !indirect && !l.onNode.touches(r) && !slices.ContainsFunc(slices.Collect(maps.Keys(r.saw)), differsPerWorker)
}

// save adds a line to setup that keeps the ref's value, as of when the script computed it.
func (l *lifter) save(r *ref, asArray, quoted bool) (name string, err error) {
	for _, v := range r.saw {
		if v != nil && v.stmt == r.stmt {
			return "", l.refuse("%s reads a variable that is set on its own line", r.src)
		}
	}
	value, err := l.fillMarkers(r.src)
	if quoted && asArray {
		value = `"` + value + `"`
	}
	if asArray {
		value = "(" + value + ")"
	}
	key := fmt.Sprint(r.stmt, value)
	if l.savedAs[key] != "" && r.name != "" && r.name != "RANDOM" {
		return l.savedAs[key], err
	}
	base := "BATCH_VALUE"
	if r.index == "@" {
		base = "BATCH_ARGS"
	} else if pattern(`^` + identifier + `$`).MatchString(r.name) {
		base = "BATCH_" + r.name
	}
	name = base
	for n := 2; strings.Contains(l.text, name) || l.made[name]; n++ {
		name = base + "_" + strconv.Itoa(n)
	}
	line := name + "=" + value
	if len(find[*syntax.CmdSubst](r.node)) > 0 {
		line += " || true" // as an argument, it could fail without stopping the script
	}
	l.made[name], l.savedAs[key], l.added[r.stmt] = true, name, append(l.added[r.stmt], line)
	return name, err
}

// variableFor returns a variable that has the value of a batch shell's ref.
func (l *lifter) variableFor(r *ref, inWorker bool) (string, error) {
	if r.name != "" && r.fallback == nil && r.index == "" && !isPositional(r.name) && !l.isArray[r.name] && l.current(r) && (!inWorker || l.reachesWorker(r)) {
		return r.name, nil
	}
	return l.save(r, false, false)
}

func (l *lifter) fillMarkers(text string) (string, error) {
	for _, marker := range slices.Sorted(maps.Keys(l.markers)) {
		if r := l.markers[marker]; strings.Contains(text, marker) {
			if r.perTask {
				return "", l.refuse("the shells are nested too deeply")
			}
			name, err := l.variableFor(r, true)
			if err != nil {
				return "", err
			}
			if name == r.name {
				l.requireSet(r)
			}
			text = strings.ReplaceAll(text, marker, "${"+name+"}")
		}
	}
	return text, nil
}

// template returns a word as the text of a key, with {{env.NAME}} for its refs.
func (l *lifter) template(w word) (string, error) {
	var text strings.Builder
	for _, p := range w {
		if text.WriteString(p.text); p.ref == nil {
			continue
		}
		name := p.ref.name
		if !p.ref.perTask {
			var err error
			if name, err = l.variableFor(p.ref, false); err != nil {
				return "", err
			}
		} else if p.ref.fallback != nil || !l.exported[name] || p.ref.saw[name] != l.batch.variables[name] {
			return "", l.refuse("%s is computed on each node, and the launcher needs one value", l.unmark(p.ref.src))
		}
		l.needed[name] = true
		text.WriteString("{{env." + name + "}}")
	}
	return text.String(), nil
}

// underOwnNames returns the word with the variable that the user gave each value, which reads better than a name that is
// made up for its expression.
func (l *lifter) underOwnNames(w word) word {
	w = slices.Clone(w)
	for i, p := range w {
		if p.ref == nil || len(p.via) == 0 {
			continue
		}
		if named := l.named(p.via[len(p.via)-1]); named.resolveValue().only() == p.ref {
			w[i] = named[0]
		}
	}
	return w
}

// perTask returns text that each node's shell read, for each worker's shell to read.
func (l *lifter) perTask(text string, node syntax.Node) (string, error) {
	for _, name := range expanded(node).sorted() {
		same := among("SLURM_PROCID SLURM_NODEID SLURMD_NODENAME SLURM_NNODES SLURM_JOB_NUM_NODES SLURM_JOB_NODELIST SLURM_NODELIST HOSTNAME TMPDIR CUDA_VISIBLE_DEVICES", name) ||
			name == "NODE_RANK" && l.isNodeRank(l.scope.variables[name])
		switch {
		case differsPerWorker(name) && !same:
			return "", l.refuse("$%s is read on each node, and would be different in each worker", name)
		case slices.ContainsFunc(l.assigns, func(assign string) bool { return strings.HasPrefix(assign, name+"=") }):
			return "", l.refuse("$%s is set in front of the command and read on each node; export it on a line of its own", name)
		case l.batch.variables[name] != nil && l.scope.variables[name] == nil:
			return "", l.refuse("$%s is read on each node, where it is empty since it is not exported", name)
		}
	}
	for _, substitution := range find[*syntax.CmdSubst](node) {
		if !callsOnly(substitution, lookUps+" echo conda") {
			return "", l.refuse("%s runs on each node, and might give each worker another answer", l.unmark(textOf(l.scope.text, substitution)))
		}
	}
	// With one task on each node, the task's number was the node's.
	return l.fillMarkers(pattern(`\bSLURM_PROCID\b`).ReplaceAllString(text, "SLURM_NODEID"))
}

func (l *lifter) isNodeRank(v *variable) bool {
	if v == nil || !v.known || v.array {
		return false
	}
	r := v.items[0].only()
	return r != nil && r.perTask && among("SLURM_PROCID SLURM_NODEID", r.name)
}

// isArguments reports whether the ref is the script's "$@", as the workers can have it too.
func (l *lifter) isArguments(r *ref) bool {
	return r != nil && r.name == "@" && r.fallback == nil && !r.perTask && l.shifts >= 0 && l.current(r)
}

// requireSet makes setup expand a ref that set -u could have stopped the script at. The workers' bash
// is without that option, and would take an unset variable for an empty one.
func (l *lifter) requireSet(r *ref) {
	if !l.nounsetAt[r.stmt] || r.fallback != nil || r.index != "" || strings.Contains(r.src, "BATCH_MARKER_") {
		return
	}
	line := ": " + r.src + "  # set -u stops here if it is not set"
	for _, v := range r.saw {
		if (v == nil || !v.known) && !slices.Contains(l.added[l.at], line) {
			l.added[l.at] = append(l.added[l.at], line)
		}
	}
}

func (l *lifter) renderRef(p piece) (string, error) {
	r := p.ref
	if r.perTask {
		return l.perTask(r.src, r.node)
	}
	if _, ok := r.node.(*syntax.ProcSubst); ok {
		return "", l.refuse("%s would be opened in the batch shell", r.src)
	}
	if l.isArguments(r) {
		l.usesArguments = true
		return r.src, nil
	}
	if l.current(r) && l.reachesWorker(r) {
		for name := range r.saw {
			if l.isArray[name] {
				l.arrays[name] = true
			}
		}
		l.requireSet(r)
		return l.fillMarkers(r.src)
	}
	// Some expansions give several words in spite of quotes, or keep words whole without them.
	parameter, _ := r.node.(*syntax.ParamExp)
	several := parameter != nil && (strings.Contains(r.src, "@") || !p.quoted && strings.ContainsAny(r.src, `"'`))
	name, err := l.save(r, several, p.quoted)
	switch {
	case !several:
		return "$" + name, err
	case p.quoted:
		l.arrays[name] = true
		return "${" + name + "[@]}", err
	}
	l.arrays[name] = true
	return `"${` + name + `[@]}"`, err
}

// render returns a word as the workers' bash must read it.
func (l *lifter) render(w word) (string, error) {
	var out, inQuotes strings.Builder
	hasRef := false
	flush := func() {
		if hasRef {
			out.WriteString(`"` + inQuotes.String() + `"`)
		} else if inQuotes.Len() > 0 {
			out.WriteString(templates.Word(pattern(`(?s)\\(.)`).ReplaceAllString(inQuotes.String(), "$1")))
		}
		inQuotes.Reset()
		hasRef = false
	}
	for i, p := range w {
		text := p.text
		if p.ref != nil {
			var err error
			if text, err = l.renderRef(p); err != nil {
				return "", err
			}
			if pattern(`^\$\w+$`).MatchString(text) && pattern(`^\w`).MatchString(w[i+1:].shape()) {
				text = "${" + text[1:] + "}"
			}
		}
		switch {
		case !p.quoted, p.ref != nil && strings.HasPrefix(text, "$'"):
			flush()
			out.WriteString(text)
		case p.ref != nil:
			hasRef = true
			inQuotes.WriteString(text)
		default:
			inQuotes.WriteString(pattern("[\\\\\"$`]").ReplaceAllString(text, `\$0`))
		}
	}
	if flush(); out.Len() == 0 {
		return "''", nil
	}
	return out.String(), nil
}

// renderShell returns a shell's statements and command, with more words at its end.
func (l *lifter) renderShell(s shell, more ...string) (string, error) {
	var words []string
	for _, w := range s.words {
		// The arguments of bash -c do not reach the workers as such.
		items := []word{w}
		if r := w.only(); r != nil && r.perTask && r.name == "@" {
			items, _ = w.open()
		}
		for _, item := range items {
			text, err := l.render(item)
			if err != nil {
				return "", err
			}
			words = append(words, text)
		}
	}
	lines := byOption(slices.Concat(s.assigns, []string{"exec"}, words, more), func(word string) string { return word }, " ")
	return strings.Join(append(slices.Clone(s.lines), strings.Join(lines, " \\\n  ")), "\n") + "\n", nil
}

// passesArguments reports whether the workers' command ends with the script's "$@".
func (l *lifter) passesArguments() bool {
	if len(l.words) == 0 {
		return false
	}
	last := l.words[len(l.words)-1]
	return l.isArguments(last.only()) && last[0].quoted && last.only().index == "@"
}

// asArgv returns the workers' command as a list, if it needs no shell.
func (l *lifter) asArgv() (argv []string) {
	words := l.words
	passes := l.passesArguments() && l.shifts == 0
	if passes {
		words = words[:len(words)-1]
	}
	// dispatch adds the run's arguments to a list, which is wrong if the script took them for itself.
	if l.outside != nil || len(l.lines)+len(l.assigns) > 0 || l.readsArguments && !passes {
		return nil
	}
	for _, w := range words {
		text, ok := w.literal()
		if !ok || strings.ContainsAny(text, "$~|&<>") {
			return nil
		}
		argv = append(argv, text)
	}
	l.usesArguments = l.usesArguments || passes
	return argv
}

// workerCommand returns train.command.
func (l *lifter) workerCommand() (command, error) {
	if err := l.takeWantedCheckpoint(); err != nil {
		return command{}, err
	}
	if argv := l.asArgv(); argv != nil {
		return command{argv: argv}, nil
	}
	// As a list does, the text takes the arguments of a resumeFlag, also of one that the user adds later.
	var more []string
	if !l.readsArguments {
		more = []string{`"$@"`}
	}
	text, err := l.renderShell(l.shell, more...)
	if err == nil && l.outside != nil {
		l.onNode = drift{} // the container's own command line is read before all that
		// Where the inner shell would drop the arguments, a "$@" out here would only hide that from validate.
		more = []string{"bash", "-ec", templates.Word("\n" + l.restoreArrays() + text)}
		if l.usesArguments || !l.readsArguments {
			more = append(more, "bash", `"$@"`)
		}
		text, err = l.renderShell(*l.outside, more...)
	}
	return command{bash: l.workerPreamble() + text}, err
}

// workerPreamble brings to a worker what of the batch shell's state is not in the environment.
func (l *lifter) workerPreamble() string {
	text := l.restoreArrays()
	// In one shell, the script has shifted the arguments before it hands them on.
	if l.usesArguments && l.shifts > 0 && !l.oneShell {
		text += fmt.Sprintf("shift %d  # as the script does\n", l.shifts)
	}
	return text
}

func (l *lifter) restoreArrays() string {
	if len(l.arrays) == 0 {
		return ""
	}
	return `eval "$` + l.unusedName("BATCH_ARRAYS", "") + "\"  # the script's arrays\n"
}

// saveArrays adds the line of setup that restoreArrays needs.
func (l *lifter) saveArrays() {
	if len(l.arrays) == 0 {
		return
	}
	maps.Copy(l.needed, l.arrays)
	list := strings.Join(l.arrays.sorted(), " ")
	if slices.ContainsFunc(l.arrays.sorted(), func(name string) bool {
		return !l.made[name] && (l.batch.variables[name] == nil || !l.batch.variables[name].known)
	}) {
		list += " 2>/dev/null || true"
	}
	l.added[l.at] = append(l.added[l.at], l.unusedName("BATCH_ARRAYS", "")+"=$(declare -p "+list+")")
}
