package importer

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// lifter holds one attempt to lift a script. It works on a copy of the job.
type lifter struct {
	*source
	invocation
	job    *job
	launch *launch

	nested   bool // the launch is in a branch or block, and stmts holds only what leads to it
	oneShell bool // the body stays in one piece, around "launch train"

	at, line int // the launch: its top-level statement, and its line
	after    int // the first statement that is no part of it

	// What the whole script says, wherever it does.
	everAssigned      map[string][]word
	exported, isArray names
	functions         map[string]int // by the statement that declares them
	declarations      []*syntax.Stmt // the statements that functions counts, which a nested launch keeps
	readsArguments    bool

	// The batch shell at the launch.
	batch     *scope
	options   options
	nounsetAt map[int]bool // the statements that run under set -u
	drifts    []*drift     // since each statement; see driftSince
	shifts    int          // of its arguments; -1 if that is not known

	markers       map[string]*ref
	passed        map[string]*variable // set in front of the command
	arrays        names                // that the workers need
	usesArguments bool

	// Changes to the statements before the launch.
	removed          map[int]bool
	added            map[int][]string // lines in front of a statement
	savedAs          map[string]string
	made             names             // the variables of those lines
	needed, plumbing names             // read by launch's keys; read for the rendezvous or the search for a checkpoint
	forwarded        map[string]string // the signals that traps passed on, by those that they caught
}

func (l *lifter) refuse(format string, args ...any) error { return problemf(l.line, format, args...) }

// keepWhole asks for another attempt, in one shell, unless this is that attempt.
func (l *lifter) keepWhole(node syntax.Node, why string) error {
	if l.oneShell {
		return nil
	}
	return &needsOneShell{problem{Line: lineOf(node), Text: why}}
}

// lift splits the body around its launch, or, given a reason not to, only replaces the launch. An error
// is a *problem or a *needsOneShell.
func lift(s *source, j job, whole *problem) (_ *job, err error) {
	if s.interpreter != "" {
		return nil, problemf(1, "it is for %s, which still runs it", s.interpreter)
	}
	if d := j.own["input"]; d.Value != "" && d.Value != os.DevNull {
		return nil, problemf(d.Line, "it reads input, and launch gives the workers none")
	}
	j.notes, j.launch = slices.Clone(j.notes), &launch{}
	l := &lifter{
		source: s, job: &j, launch: j.launch, markers: map[string]*ref{}, passed: map[string]*variable{}, arrays: names{},
		removed: map[int]bool{}, added: map[int][]string{}, savedAs: map[string]string{}, made: names{}, needed: names{}, plumbing: names{},
		forwarded: map[string]string{},
	}
	defer func() { l.unmarkNotes(err) }()
	if l.oneShell = whole != nil; l.oneShell {
		j.notes.add(whole.Line, kept, "the script stays in one piece in command, around 'launch train', since %s", whole.Text)
	}
	l.survey()
	call, err := l.findLaunch()
	if err != nil {
		return nil, err
	}
	l.line, l.after = lineOf(l.stmts[l.at]), l.at+1
	if l.redefines("launch") {
		return nil, l.refuse("the script has a command of its own named launch, which would hide dispatch's; rename it")
	}
	if err := l.runSetup(); err != nil {
		return nil, err
	}
	switch {
	case call != nil:
		err = l.liftTorchrun(call)
	case j.wanted.isEmpty():
		err = l.liftDevices()
	default:
		err = l.refuse("the loop starts a program for each device, and a checkpoint section is for one")
	}
	if d, inside := j.batchContainer(); err == nil && inside && l.step == nil {
		return nil, problemf(d.Line, "--%s runs the script in a container, which may not have the srun that launch needs", d.Name)
	}
	if err == nil && l.nested {
		err = l.replaceNested(call)
	} else if err == nil {
		err = l.split(call)
	}
	if err != nil {
		return nil, err
	}
	for _, text := range []string{j.setup, j.command.bash, j.teardown, j.launch.command.bash} {
		if _, err := parse(text); err != nil {
			return nil, l.refuse("the script cannot be cut at this line")
		}
	}
	if err := l.takeSignal(); err != nil {
		return nil, err
	}
	l.noteEnvironment()
	l.warnOfSourcing()
	return &j, nil
}

// unmarkNotes takes the markers out of the notes, and out of the reason not to lift.
func (l *lifter) unmarkNotes(err error) {
	for i := range l.job.notes {
		l.job.notes[i].Text = l.unmark(l.job.notes[i].Text)
	}
	if why, ok := errors.AsType[*problem](err); ok {
		why.Text = l.unmark(why.Text)
	}
}

// split writes what stands before and after the launch.
func (l *lifter) split(call *syntax.CallExpr) error {
	if err := l.takeRest(call); err != nil {
		return err
	}
	l.saveArrays()
	l.prune()
	l.exportForWorkers()
	l.writeSetup()
	return nil
}

func (l *lifter) survey() {
	l.everAssigned, l.exported, l.isArray, l.functions = map[string][]word{}, names{}, names{}, map[string]int{}
	l.declarations, l.onNode.named = l.stmts, names{}
	l.batch = &scope{text: l.text, variables: map[string]*variable{}, unstable: names{}}
	exportsAll := strings.Contains(l.flagLetters(), "a") || pattern(`(?m)^\s*set +(-[a-z]*a|-o allexport)`).MatchString(l.text)
	for i, stmt := range l.stmts {
		if function, ok := stmt.Cmd.(*syntax.FuncDecl); ok && function.Name != nil {
			l.functions[function.Name.Value] = i
			maps.Copy(l.batch.unstable, assigned(function))
		} else {
			l.readsArguments = l.readsArguments || slices.ContainsFunc(expanded(stmt).sorted(), isPositional) || assigned(stmt)["@"] ||
				slices.ContainsFunc(find[*syntax.CallExpr](stmt), func(call *syntax.CallExpr) bool { return commandName(call) == "getopts" })
		}
		for _, assign := range find[*syntax.Assign](stmt) {
			if assign.Name == nil || assign.Naked {
				continue
			}
			name, values := assign.Name.Value, []word{l.batch.word(assign.Value)}
			if assign.Array != nil {
				for _, element := range assign.Array.Elems {
					values = append(values, l.batch.word(element.Value))
				}
			}
			l.everAssigned[name] = append(l.everAssigned[name], values...)
			l.isArray[name] = l.isArray[name] || assign.Array != nil || assign.Index != nil
			l.exported[name] = l.exported[name] || exportsAll
		}
		for _, parameter := range find[*syntax.ParamExp](stmt) {
			if parameter.Index != nil && parameter.Param != nil {
				l.isArray[parameter.Param.Value] = true
			}
		}
		for _, declaration := range find[*syntax.DeclClause](stmt) {
			for _, arg := range declaration.Args {
				if arg.Name != nil && pattern(`^(export|\w+ +-\w*x)`).MatchString(textOf(l.text, declaration)) {
					l.exported[arg.Name.Value] = true
				}
			}
		}
	}
}

// redefines reports whether the script makes a function or an alias of this name, anywhere.
func (l *lifter) redefines(name string) bool {
	name = regexp.QuoteMeta(name)
	return pattern(`(?m)^([^#\n]*[\s;&|{(])?(` + name + `[ \t]*\([ \t]*\)|function[ \t]+` + name + `[\s({]|alias[ \t]([^\n;]*[ \t])?['"]?` + name + `=)`).MatchString(l.text)
}

const torchrunWord = `(^|[\s/"'(=-])(torchrun|torch\.distributed\.(run|launch))($|[\s"'\\})\x60])`

// findLaunch sets l.at to the one statement that starts torchrun, and returns its call; or to a loop over
// devices, and returns nil.
func (l *lifter) findLaunch() (*syntax.CallExpr, error) {
	holders := names{}
	holds := func(w word) bool {
		return pattern(torchrunWord).MatchString(w.String()) || w.variables().meets(holders)
	}
	for grew, rounds := true, 0; grew && rounds < 20; rounds++ {
		grew = false
		for _, name := range slices.Sorted(maps.Keys(l.everAssigned)) {
			if !holders[name] && slices.ContainsFunc(l.everAssigned[name], holds) {
				holders[name], grew = true, true
			}
		}
	}
	var found []*syntax.CallExpr
	for i, stmt := range l.stmts {
		for _, call := range find[*syntax.CallExpr](stmt) {
			if !pattern(`^(echo|printf|log\w*|info|die|which|type|command|pkill|pgrep|grep|test|\[|:)$`).MatchString(commandName(call)) &&
				slices.ContainsFunc(call.Args, func(arg *syntax.Word) bool { return holds(l.batch.word(arg)) }) {
				found, l.at = append(found, call), i
			}
		}
	}
	switch {
	case len(found) > 1:
		return nil, problemf(lineOf(found[1]), "torchrun is started both here and on line %d, and launch runs one program", lineOf(found[0]))
	case len(found) == 1:
		if first, _ := firstCall(l.stmts[l.at]); first == found[0] {
			return first, nil
		}
		path := *l.source
		if path.stmts = leadingTo(found[0], l.stmts); path.stmts == nil {
			return nil, problemf(lineOf(found[0]), "torchrun is inside a loop, a function or a list, so it may run several times or with other values")
		}
		l.source, l.at, l.nested = &path, len(path.stmts)-1, true
		return found[0], l.keepWhole(found[0], "torchrun is inside a condition or a block")
	}
	if l.at = slices.IndexFunc(l.stmts, isDeviceLoop); l.at >= 0 {
		return nil, nil
	}
	return nil, problemf(0, "it has no torchrun command to lift")
}

// runSetup follows the statements before the launch, and refuses those that setup cannot stand in for.
func (l *lifter) runSetup() error {
	if err := l.checkLateTraps(); err != nil {
		return err
	}
	l.options = l.firstLineOptions()
	l.nounsetAt = map[int]bool{0: l.options.nounset}
	for i, stmt := range l.stmts[:l.at] {
		if callTo(stmt, "trap") != nil {
			if err := l.takeTrap(i); err != nil {
				return err
			}
		}
	}
	for i, stmt := range l.stmts[:l.at] {
		l.batch.stmt = i
		l.batch.run(stmt)
		l.options, _ = l.options.after(stmt)
		l.nounsetAt[i+1] = l.options.nounset
		if _, declares := stmt.Cmd.(*syntax.FuncDecl); !declares && assigned(stmt)["@"] {
			l.countShift(stmt)
		}
		if !l.removed[i] {
			if err := l.checkSetup(stmt); err != nil {
				return err
			}
		}
	}
	if v := l.batch.variables["IFS"]; v != nil && !pattern(`unset IFS|IFS="?\$\{?\w*IFS`).MatchString(textOf(l.text, l.stmts[v.stmt])) {
		return problemf(lineOf(l.stmts[v.stmt]), "IFS changes how the arguments are split")
	}
	l.batch.stmt, l.scope = l.at, l.batch
	return nil
}

func (l *lifter) countShift(stmt *syntax.Stmt) {
	match := pattern(`^shift(?: +(\d{1,3}))?;?$`).FindStringSubmatch(textOf(l.text, stmt))
	// Without errexit, a shift past the last argument does nothing, and the script goes on.
	if match == nil || l.shifts < 0 || !l.options.errexit {
		l.shifts = -1
		return
	}
	n, err := strconv.Atoi(match[1])
	if err != nil {
		n = 1
	}
	l.shifts += n
}

func (l *lifter) checkSetup(stmt *syntax.Stmt) (err error) {
	_, holder := firstCall(stmt)
	for _, call := range find[*syntax.CallExpr](stmt) {
		text := textOf(l.text, call)
		switch name := commandName(call); {
		case name == "exit" && (len(call.Args) == 1 || !pattern(`^-?[1-9]\d?$`).MatchString(call.Args[1].Lit())) && !l.followsFailure(stmt, call):
			err = l.keepWhole(call, "it can end with success before it trains, and setup cannot")
		case name == "exec":
			err = l.keepWhole(call, "exec acts on the batch shell itself, and setup has a shell of its own")
		case name == "trap" && (holder != stmt && pattern(`\sEXIT$`).MatchString(text) || pattern(`(?i)\sERR(\s+\w+)*$`).MatchString(text)):
			err = l.keepWhole(call, "this trap may depend on how the launch ended")
		case among("source .", name) && l.options.errexit && !l.oneShell, l.isFunction(call) && l.options.errexit && !l.oneShell:
			l.job.notes.add(0, changed, "in setup, a sourced file or a function fails only by its last command, even under set -e")
		case name == "trap" && holder != stmt && !pattern(`\bERR$|^trap +(-|''|"") `).MatchString(text):
			return problemf(lineOf(call), "this trap is set on a condition or in a function, so its effect is not known")
		case name == "set" && holder != stmt && pattern(`\s([-+][a-z]*e|errexit)`).MatchString(text) && !assigned(call)["@"] && !l.oneShell:
			err = l.keepWhole(call, "set -e may or may not be in force at the launch")
		case name == "shopt" && pattern(`glob`).MatchString(text), name == "set" && pattern(`-[a-z]*f|noglob`).MatchString(text) && !assigned(call)["@"]:
			return problemf(lineOf(call), "%s changes how the arguments are expanded", text)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// followsFailure reports whether call is the bare exit of "cd somewhere || exit".
func (l *lifter) followsFailure(stmt *syntax.Stmt, call *syntax.CallExpr) bool {
	return len(call.Args) == 1 && slices.ContainsFunc(find[*syntax.BinaryCmd](stmt), func(either *syntax.BinaryCmd) bool {
		return either.Op == syntax.OrStmt && either.Y.Cmd == syntax.Command(call)
	})
}

func (l *lifter) liftTorchrun(call *syntax.CallExpr) error {
	if err := l.enter(call); err != nil {
		return err
	}
	python, legacy, err := l.unwrap()
	if err == nil {
		err = l.readTorchrun(python, legacy)
	}
	if err != nil {
		return err
	}
	// Under the launcher's srun, Slurm would set it again.
	for _, devices := range []string{visibleDevices, "ROCR_VISIBLE_DEVICES"} {
		v := l.batch.variables[devices]
		if l.step != nil || v == nil || l.passed[devices] != nil {
			continue
		}
		if !v.known {
			return problemf(lineOf(l.stmts[v.stmt]), "%s may be unset after this line, and the launcher's srun would set it", devices)
		}
		text, err := l.render(l.named(devices))
		if err != nil {
			return err
		}
		outermost := cmp.Or(l.outside, &l.shell)
		outermost.lines = append([]string{"export " + devices + "=" + text}, outermost.lines...)
	}
	if !l.nested {
		l.takeSearch()
	}
	if l.launch.command, err = l.workerCommand(); err != nil {
		return err
	}
	l.job.notes.add(l.line, lifted, "torchrun is now launch: dispatch starts the workers itself, and stops them all when one fails")
	l.job.notes.add(l.line, changed, "in a worker, SLURM_PROCID, SLURM_LOCALID and SLURM_NTASKS now count workers, and NODE_RANK is the node's number")
	if l.reread > 0 && slices.ContainsFunc(l.words, func(w word) bool { return strings.Contains(w.shape(), unknown) }) {
		l.job.notes.add(l.line, changed, "bash no longer reads the values of variables a second time, which matters only if they hold quotes or $")
	}
	return nil
}
