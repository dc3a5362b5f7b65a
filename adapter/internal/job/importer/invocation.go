package importer

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// A shell is one level of the workers' command: statements, and then a command line.
type shell struct {
	lines   []string
	assigns []string
	words   []word
}

// invocation is what has been read of the command that leads to torchrun.
type invocation struct {
	shell
	outside *shell // the level that starts a container, in which shell then runs

	args     arguments
	scope    *scope
	step     *step // nil without srun
	reread   int   // how often text went through bash -c or eval
	replaces bool  // with exec, so nothing after it ever ran
	onNode   drift // between the batch shell and the part that is being read
}

// launcherSets lists the variables that torchrun replaced for its workers, as the launcher does.
var launcherSets = strings.Fields("RANK LOCAL_RANK WORLD_SIZE LOCAL_WORLD_SIZE GROUP_RANK NODE_RANK GROUP_WORLD_SIZE MASTER_ADDR MASTER_PORT")

// enter makes a call the rest of the command line.
func (l *lifter) enter(call *syntax.CallExpr) error {
	l.args.rest = nil
	for _, arg := range call.Args {
		l.args.rest = append(l.args.rest, l.scope.word(arg))
	}
	for _, assign := range call.Assigns {
		if assign.Append || assign.Array != nil || assign.Index != nil {
			return l.refuse("%s is assigned in a way that is not understood", assign.Name.Value)
		}
		if err := l.pass(assign.Name.Value, l.scope.word(assign.Value)); err != nil {
			return err
		}
	}
	return nil
}

// pass gives the workers a variable that was set in front of a command.
func (l *lifter) pass(name string, value word) error {
	l.passed[name] = &variable{known: true, items: []word{value}, stmt: l.at}
	switch {
	case slices.Contains(launcherSets, name):
		maps.Copy(l.plumbing, value.variables())
		return nil
	case pattern(`^(SLURM|SRUN|PET)_`).MatchString(name), len(l.words) > 0:
		return l.refuse("%s is set for srun, torchrun or a wrapper alone", name)
	}
	value = slices.Clone(value)
	for i := range value {
		value[i].quoted = value[i].quoted || value[i].ref != nil
	}
	text, err := l.render(value)
	l.assigns = append(l.assigns, name+"="+text)
	return err
}

// unwrap reads the command line up to torchrun's options. It returns the word that starts Python, which is
// nil for the torchrun on PATH, and whether the launcher is torch.distributed.launch.
func (l *lifter) unwrap() (python word, legacy bool, err error) {
	for err == nil {
		written, w := l.args.take()
		shape := w.shape()
		switch name := path.Base(shape); {
		case w == nil:
			return nil, false, l.refuse("torchrun is not the program that this command runs")
		case pattern(`^[\w.-]+$`).MatchString(shape) && l.redefines(shape):
			return nil, false, l.refuse("%s is the script's own function or alias, whose effect on torchrun is not known", shape)
		case name == "exec":
			l.replaces = l.replaces || !l.scope.perTask
		case name == "nohup":
		case name == "env":
			for err == nil && pattern(`^`+identifier+`=`).MatchString(l.args.peek().shape()) {
				variable, value, _ := l.args.option()
				err = l.pass(variable, value)
			}
		case name == "srun" && l.step == nil && len(l.words) == 0:
			err = l.readSrun()
		case name == "bash" || name == "sh":
			err = l.readShell()
		case name == "eval":
			err = l.rereadText(slices.Concat(intersperse(l.args.rest)...), l.scope.inner("", func(string) bool { return true }), false)
		case slices.Contains([]string{"uv", "poetry", "pixi", "apptainer", "singularity"}, name):
			err = l.readWrapper(written, name)
		case isLookUpOfTorchrun(w), shape == "torchrun":
			maps.Copy(l.plumbing, w.variables())
			return nil, false, nil
		case name == "torchrun":
			maps.Copy(l.plumbing, w.variables())
			python, err = l.pythonBeside(w)
			return python, false, err
		default:
			maps.Copy(l.plumbing, w.variables())
			return l.readPython(written)
		}
	}
	return nil, false, err
}

// pythonBeside returns the Python that torchrun is installed with. Only an environment's folder is sure
// to hold both: pip's --user and system-wide folders have the scripts alone.
func (l *lifter) pythonBeside(torchrun word) (word, error) {
	folder := torchrun.without(len("torchrun"))
	python := append(slices.Clone(folder), piece{text: "python", quoted: true})
	switch shape := folder.shape(); {
	case !pattern(`(^|/)bin/$|\x00/$`).MatchString(shape), pattern(`\.local/bin/$|^(/usr(/local)?)?/bin/$`).MatchString(shape),
		pattern(`USER_?BASE|user-base|^(\$\{?HOME\}?|~[\w.-]+)(/bin)?/$`).MatchString(folder.String()):
		return nil, l.refuse("%s is not in an environment's bin folder, so the Python that it starts is not known", torchrun)
	default:
		l.job.notes.add(l.line, changed, "the workers run %s, which is taken to be beside torchrun; check that it is", python)
	}
	return python, nil
}

func isLookUpOfTorchrun(w word) bool {
	return pattern("^(\\$\\(|`)(which|command -v) torchrun[)`]$").MatchString(w.String())
}

// without returns the word less its last n bytes, which are text.
func (w word) without(n int) word {
	w = slices.Clone(w)
	for i := len(w) - 1; n > 0; i-- {
		cut := min(n, len(w[i].text))
		w[i].text, n = w[i].text[:len(w[i].text)-cut], n-cut
	}
	return slices.DeleteFunc(w, func(p piece) bool { return p.ref == nil && p.text == "" })
}

func intersperse(words []word) (spaced []word) {
	for _, w := range words {
		spaced = append(spaced, w, word{{text: " "}})
	}
	return spaced
}

func (l *lifter) readPython(program word) (python word, legacy bool, err error) {
	for l.args.peek().shape() == "-u" {
		l.args.take()
	}
	_, flag := l.args.take()
	if isLookUpOfTorchrun(flag) && strings.HasPrefix(path.Base(program.shape()), "python") {
		return program, false, nil
	}
	_, module := l.args.take()
	name := path.Base(program.resolveValue().shape())
	if name == unknown && flag.shape() != "-m" {
		return nil, false, l.refuse("%s stands in front of torchrun, and its value is known only when the job runs", program)
	}
	if flag.shape() != "-m" || !pattern(`^torch\.distributed\.(run|launch)$`).MatchString(module.shape()) || !strings.HasPrefix(name, "python") && name != unknown {
		return nil, false, l.refuse("torchrun is started through %s, whose effect on it is not known", program)
	}
	return program, strings.HasSuffix(module.shape(), "launch"), nil
}

// readWrapper keeps a program that only prepares an environment, to run it once for each worker.
func (l *lifter) readWrapper(program word, name string) error {
	verbs, switches, valued := "run", "--no-sync --frozen --locked --active --offline", "--project --extra --env-file -e --environment"
	isContainer := name == "apptainer" || name == "singularity"
	if isContainer {
		// Options that hide the environment, or part the workers of a node, are not among these.
		verbs, switches, valued = "exec run", "--nv --rocm --no-home", "-B --bind --mount --pwd --cwd -H --home --env --env-file"
	}
	l.words = append(l.words, program)
	keep := func() string {
		written, resolved := l.args.take()
		l.words = append(l.words, written)
		return resolved.shape()
	}
	for among("--silent -s --quiet -q", l.args.peek().shape()) {
		keep()
	}
	if verb := keep(); !among(verbs, verb) {
		return l.refuse("'%s %s' is not known to be safe to run for each worker", name, verb)
	}
	for l.args.atOption() {
		switch option, _, hasValue := strings.Cut(keep(), "="); {
		case slices.Contains(strings.Fields(switches), option):
		case !slices.Contains(strings.Fields(valued), option):
			return l.refuse("%s would run once for each worker, which is not known to be safe with %s", name, option)
		case !hasValue:
			keep()
		}
	}
	if isContainer {
		keep() // the image
	}
	l.job.notes.add(l.line, changed, "%s now runs once for each worker", name)
	return nil
}

// readShell goes into the text of bash -c.
func (l *lifter) readShell() error {
	letters := ""
	for l.args.atOption() && !strings.Contains(letters, "c") {
		flag, _, _ := l.args.option()
		if flag = strings.Replace(flag, "--login", "-l", 1); !pattern(`^-[celux]+$`).MatchString(flag) {
			return l.refuse("bash's option %s is not understood", flag)
		}
		letters += flag
	}
	if !strings.Contains(letters, "c") || len(l.args.rest) == 0 {
		return l.refuse("torchrun is an argument of another script, which may do anything with it")
	}
	if len(l.words) > 0 {
		if l.outside != nil {
			return l.refuse("the containers and shells are nested too deeply")
		}
		l.outside, l.shell = new(l.shell), shell{}
		l.onNode.environment, l.onNode.named["PWD"] = true, true
		for _, w := range l.outside.words {
			for _, match := range pattern(`(`+identifier+`)=`).FindAllStringSubmatch(w.resolveValue().shape(), -1) {
				l.onNode.named[match[1]] = true
			}
		}
	}
	for name := range l.passed {
		l.onNode.named[name] = true
	}
	if strings.Contains(letters, "l") {
		l.onNode.environment = true
		l.lines = append(l.lines, strings.TrimSuffix(login, "\n"))
	}
	inner := l.scope.inner("", func(name string) bool { return l.exported[name] })
	maps.Copy(inner.variables, l.passed)
	inner.perTask = true
	inner.variables["@"] = &variable{known: true, array: true, items: l.args.rest[min(2, len(l.args.rest)):]}
	return l.rereadText(l.args.rest[0], inner, strings.Contains(letters, "e"))
}

// rereadText parses a word as the code of inner, and goes on with its last command.
func (l *lifter) rereadText(w word, inner *scope, errexit bool) error {
	if l.reread++; l.reread > 3 {
		return l.refuse("the shells are nested too deeply")
	}
	code := &rereader{lifter: l}
	if err := code.add(w); err != nil {
		return err
	}
	inner.text, inner.markers = code.String(), l.markers
	file, err := parse(inner.text)
	if err != nil {
		// Bash takes $(((a)) && b) for a command, and the parser needs a space to see that.
		inner.text = pattern(`\$\((\(\([^()]*\)\) *(&&|\|\|))`).ReplaceAllString(inner.text, "$$( $1")
		file, err = parse(inner.text)
	}
	if err != nil || len(file.Stmts) == 0 {
		return l.refuse("the text that bash reads a second time cannot be parsed")
	}
	l.scope = inner
	unchained := len(file.Stmts) - 1
	stmts := slices.Concat(file.Stmts[:unchained], conjuncts(file.Stmts[unchained]))
	for _, comment := range find[*syntax.Comment](file) {
		l.launch.comments = append(l.launch.comments, "#"+comment.Text)
	}
	last := stmts[len(stmts)-1]
	for i, stmt := range stmts[:len(stmts)-1] {
		if err := l.keepStatement(stmt, errexit || i >= unchained); err != nil {
			return err
		}
	}
	call, ok := last.Cmd.(*syntax.CallExpr)
	if !ok || last.Background || last.Negated || slices.ContainsFunc(last.Redirs, func(r *syntax.Redirect) bool { return !toDescriptor(r) }) {
		return l.refuse("the text that bash reads a second time does not end with a plain command")
	}
	return l.enter(call)
}

// conjuncts splits a && b && c.
func conjuncts(stmt *syntax.Stmt) []*syntax.Stmt {
	if both, ok := stmt.Cmd.(*syntax.BinaryCmd); ok && both.Op == syntax.AndStmt && !stmt.Background && !stmt.Negated && len(stmt.Redirs) == 0 {
		return append(conjuncts(both.X), conjuncts(both.Y)...)
	}
	return []*syntax.Stmt{stmt}
}

// keepStatement moves a statement that ran on each node, before torchrun, to each worker. If it is
// required, its failure kept torchrun from starting.
func (l *lifter) keepStatement(stmt *syntax.Stmt, required bool) error {
	const repeatable = "cd source . module ml conda mamba micromamba export unset set ulimit umask mkdir echo printf [ test true " + lookUps
	if !l.scope.perTask || len(l.assigns) > 0 || stmt.Background || writesFiles(stmt) || !callsOnly(stmt, repeatable) || makesNewFolder(stmt) ||
		pattern(`\bsed\b.* -\w*i|\b(conda|mamba|micromamba) +(create|install|update|remove|env|init|run)\b`).MatchString(textOf(l.scope.text, stmt)) {
		return l.refuse("%q runs before torchrun on each node, and might not be safe to run for each worker", firstLine(textOf(l.scope.text, stmt)))
	}
	targets := assigned(stmt)
	for _, assign := range assignments(stmt) {
		targets[assign.Name.Value] = true
	}
	own := slices.DeleteFunc(targets.sorted(), func(name string) bool { return !slices.Contains(launcherSets, name) })
	switch {
	case len(own) > 0 && (len(own) < len(targets) || assignments(stmt) == nil), targets["@"]:
		return l.refuse("%q mixes the launcher's variables with others", firstLine(textOf(l.scope.text, stmt)))
	case len(own) > 0, isMessage(stmt) && slices.ContainsFunc(expanded(stmt).sorted(), differsPerWorker):
		l.job.notes.add(l.line, dropped, "%q, since the launcher sets these variables", firstLine(l.unmark(textOf(l.scope.text, stmt))))
	default:
		text, err := l.perTask(strings.TrimSuffix(textOf(l.scope.text, stmt), ";"), stmt)
		if err != nil {
			return err
		}
		const lenient = "set +e +o pipefail"
		switch isLenient := slices.Contains(l.lines, lenient); {
		case required && isLenient:
			text += " || exit"
		case !required && !isLenient:
			l.lines = append(l.lines, lenient)
		}
		l.lines = append(l.lines, text)
		l.job.notes.add(l.line, changed, "what bash -c ran before torchrun on each node now runs before each worker")
	}
	l.scope.run(stmt)
	l.onNode.follow(l, stmt)
	maps.Copy(l.onNode.named, assigned(stmt))
	return nil
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return strings.TrimRight(line, " ;\\")
}

// rereader builds the text that a second bash reads. What the first one would have expanded becomes a
// marker, which the second takes for a variable.
type rereader struct {
	*lifter
	strings.Builder
	quote   byte // that the text so far leaves open
	escaped bool
}

const specialToBash = "\"'`$\\;&|<>()#{}~\n"

func (r *rereader) add(w word) error {
	for _, p := range w {
		if p.ref == nil {
			r.write(p.text)
			continue
		}
		items, known := p.ref.value()
		switch resolved := (word{p}).resolveValue(); {
		case p.ref.index == "@" && r.scope.text == r.text && p.quoted && !known:
			return r.refuse("%s is inside text that bash reads a second time, and would split it", p.ref.src)
		case known && (strings.ContainsAny(resolved.shape(), specialToBash) || p.ref.index != ""):
			r.plumbing[p.ref.name] = true
			if len(items) > 1 {
				items = intersperse(items)
			}
			if err := r.add(slices.Concat(items...)); err != nil {
				return err
			}
		case r.escaped, slices.ContainsFunc(resolved, r.mayHoldCode):
			return r.refuse("%s is read by bash a second time, and may hold quotes or code", p.ref.src)
		default:
			marker := fmt.Sprintf("${%s%d}", r.unusedName("BATCH_MARKER_", ""), len(r.markers))
			if r.markers[marker] = p.ref; r.quote == '\'' {
				marker = `'"` + marker + `"'`
			}
			r.WriteString(marker)
		}
	}
	return nil
}

func (r *rereader) write(text string) {
	r.WriteString(text)
	for _, c := range []byte(text) {
		switch {
		case r.escaped:
			r.escaped = false
		case c == r.quote:
			r.quote = 0
		case c == '\\':
			r.escaped = r.quote != '\''
		case r.quote == 0 && (c == '\'' || c == '"'):
			r.quote = c
		}
	}
}

// mayHoldCode reports whether the script shows a way for the piece's value to mean something to bash.
func (l *lifter) mayHoldCode(p piece) bool {
	if p.ref == nil {
		return false
	}
	if pattern(`%q|@Q`).MatchString(p.ref.src) {
		return true
	}
	seen := names{}
	for todo := slices.Collect(maps.Keys(p.ref.saw)); len(todo) > 0 && len(find[*syntax.CmdSubst](p.ref.node)) == 0; todo = todo[1:] {
		for _, value := range l.everAssigned[todo[0]] {
			if strings.ContainsAny(value.shape(), specialToBash) || pattern(`%q|@Q`).MatchString(value.String()) {
				return true
			}
			for _, q := range value {
				if q.ref != nil && q.ref.name != "" && !seen[q.ref.name] {
					seen[q.ref.name], todo = true, append(todo, q.ref.name)
				}
			}
		}
	}
	return false
}

// unmark puts the outer shell's expansions back into text, for messages.
func (l *lifter) unmark(text string) string {
	for marker, r := range l.markers {
		text = strings.ReplaceAll(text, marker, r.src)
	}
	return text
}
