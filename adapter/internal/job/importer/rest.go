package importer

import (
	"errors"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// takeRest converts what surrounds and follows the launch, whose call is nil for a loop over devices.
// What follows becomes teardown. If it depends on how the launch ended, which teardown cannot know or
// change, it follows "launch train" in a bash command, as it followed torchrun.
func (l *lifter) takeRest(call *syntax.CallExpr) error {
	stmt := l.stmts[l.at]
	start, err := l.startLine(call)
	switch {
	case err != nil:
	case call == nil:
		err = l.skipWait()
	case stmt.Background && l.oneShell:
		start = strings.TrimSuffix(start, "\n") + " &\n"
	case stmt.Background:
		if why, ok := errors.AsType[*problem](l.skipWait()); ok {
			err = &needsOneShell{*why}
		}
	}
	if err != nil {
		return err
	}
	rest, text := l.stmts[l.after:], l.text[l.stmts[l.after-1].End().Offset():]
	text = pattern(`^([ \t]*\\\n)+`).ReplaceAllString(text, "") // a backslash that continues nothing
	if comment := pattern(`^[ \t]*(#.*)?\n|^[ \t]*`).FindStringSubmatch(text); comment != nil {
		if text = text[len(comment[0]):]; comment[1] != "" {
			l.launch.comments = append(l.launch.comments, comment[1])
		}
	}
	text = trimBlankLines(text)
	if len(rest) == 0 {
		l.launch.comments, text = append(l.launch.comments, commentLines(text)...), ""
	}
	if l.replaces && len(rest) > 0 {
		return problemf(lineOf(rest[0]), "this line follows an exec, so it never ran")
	}
	around, err := parse(strings.Replace(start, l.launchCall(), launchLine, 1)) // the workers shift for themselves
	if err != nil {
		return l.refuse("the script cannot be cut at this line")
	}
	// What runs on the launch's own line, if it failed or if it did not, can stop or change the rest.
	branches := len(find[*syntax.IfClause](around)) > 0 ||
		slices.ContainsFunc(find[*syntax.BinaryCmd](around), func(both *syntax.BinaryCmd) bool { return both.Op == syntax.AndStmt || both.Op == syntax.OrStmt })
	depends, onlyPrints := branches && len(rest) > 0, true
	if l.needsBatchShell(around) && !l.oneShell {
		return l.keepWhole(stmt, "what surrounds torchrun depends on the batch shell")
	}
	for _, next := range rest {
		if l.needsBatchShell(next) && !l.oneShell {
			return l.keepWhole(next, "this line depends on the batch shell in a way that teardown cannot")
		}
		onlyPrints = onlyPrints && isMessage(next)
		depends = depends || slices.ContainsFunc(l.withFunctions(next), func(node syntax.Node) bool {
			return expanded(node).meets(names{"?": true, "PIPESTATUS": true}) || calls(node, "exit srun mpirun mpiexec sbatch")
		})
	}
	strict := ""
	if l.options.nounset && strings.Contains(start+text, "$") {
		strict = "set -u\n"
	}
	switch {
	case l.oneShell:
		l.job.command.bash, text = start+text, ""
	case depends || l.options.errexit && !onlyPrints:
		l.job.command.bash = l.options.restore() + strict + start + text
		l.job.notes.add(lineOf(rest[0]), kept, "what follows the launch follows it in command, and not in teardown, since it depends on how the launch ended or needs the nodes")
		text = ""
	case start != l.launchCall()+"\n":
		if l.job.command.bash = start; strings.Contains(start, "$") {
			l.job.command.bash = strict + start
		}
		if branches && !l.options.errexit && !callsOnly(around, "launch tee echo exit true") {
			l.job.command.bash = "set +e\n" + l.job.command.bash
		}
		l.job.notes.add(l.line, kept, "what surrounds torchrun on its line now surrounds 'launch train' in command; a pipe no longer hides a failure")
	}
	switch {
	case text == "":
	case onlyPrints:
		l.job.notes.add(lineOf(rest[0]), lifted, "what follows the launch is now teardown: it runs at the end of each Slurm job, however that ends, and the exit code is the launch's")
	default:
		if l.options.pipefail && strings.Contains(text, "|") {
			strict += "set -o pipefail\n"
		}
		text = onlyAtTheEnd + strict + text
		l.job.notes.add(lineOf(rest[0]), lifted, "what follows the launch is now teardown: it runs once the launch has succeeded or failed, and the exit code is the launch's")
	}
	l.job.teardown = text
	return nil
}

// needsBatchShell reports whether code after the launch uses what setup's shell does not hand on: its
// clock, process id, background jobs, stack of folders or changed arguments.
func (l *lifter) needsBatchShell(code syntax.Node) bool {
	return l.shifts != 0 && slices.ContainsFunc(expanded(code).sorted(), isPositional) || slices.ContainsFunc(l.withFunctions(code), func(node syntax.Node) bool {
		return expanded(node).meets(names{"SECONDS": true, "!": true, "$": true}) || calls(node, "wait jobs fg popd") ||
			slices.ContainsFunc(find[*syntax.CallExpr](node), func(call *syntax.CallExpr) bool {
				return commandName(call) == "kill" && slices.ContainsFunc(call.Args, func(arg *syntax.Word) bool { return strings.HasPrefix(arg.Lit(), "%") })
			})
	})
}

const (
	// onlyAtTheEnd keeps a script's last lines from removing or publishing the saves of unfinished work.
	onlyAtTheEnd = "# A time limit, preemption or a cancel ended the script before these lines.\n" +
		"case $DISPATCH_REASON in succeeded | worker-failed | out-of-memory) ;; *) exit 0 ;; esac\n"
	launchLine = "launch train"
)

// launchCall returns what stands for torchrun in a command that is bash, which gets the run's arguments
// in the workers' place.
func (l *lifter) launchCall() string {
	if l.usesArguments {
		return launchLine + ` -- "$@"`
	}
	return launchLine
}

// startLine returns the launch's statement, with "launch train" in place of its call.
func (l *lifter) startLine(call *syntax.CallExpr) (string, error) {
	stmt := l.stmts[l.at]
	if call == nil {
		return l.launchCall() + "\n", nil
	}
	_, holder := firstCall(stmt)
	for _, r := range holder.Redirs {
		if r.Op == syntax.RdrIn && r.Word.Lit() != "/dev/null" || among("<< <<- <<< <>", r.Op.String()) || r.Pos().Offset() < call.End().Offset() {
			return "", l.refuse("torchrun's input is redirected, or a redirection stands among its arguments")
		}
	}
	end := stmt.End()
	if stmt.Semicolon.IsValid() {
		end = stmt.Semicolon
	}
	for _, comment := range find[*syntax.Comment](call) {
		l.launch.comments = append(l.launch.comments, "#"+comment.Text)
	}
	after := pattern(`^(\s|\\\n)+`).ReplaceAllString(l.text[call.End().Offset():end.Offset()], " ")
	if after = strings.TrimRight(after, " \t\n\\"); after == " 2>&1" && l.job.errors == "" {
		after = ""
	}
	return l.text[stmt.Pos().Offset():call.Pos().Offset()] + l.launchCall() + after + "\n", nil
}

// skipWait makes the statements that wait for a launch in the background a part of it.
func (l *lifter) skipWait() error {
	pids, waited := names{"!": true}, false
	for ; l.after < len(l.stmts); l.after++ {
		stmt := l.stmts[l.after]
		read := expanded(stmt)
		switch list := assignments(stmt); {
		case len(list) == 1 && len(read) == 1 && read["!"] && !waited:
			pids[list[0].Name.Value] = true
		case isMessage(stmt) && !waited:
			l.job.notes.add(lineOf(stmt), dropped, "a message between the launch and its wait")
		case callTo(stmt, "wait") != nil && len(read) == 0 && slices.ContainsFunc(l.stmts[:l.at], startsBackground):
			return problemf(lineOf(stmt), "this also waits for a program that was started before the launch")
		case callTo(stmt, "wait") != nil && (len(read) == 0 || len(read) == 1 && read.meets(pids)):
			waited = true
		case waited && slices.ContainsFunc(l.stmts[l.after:], func(later *syntax.Stmt) bool { return expanded(later).meets(pids) }):
			return problemf(lineOf(stmt), "the script goes on using the launch's process id")
		case waited:
			return nil
		default:
			return problemf(lineOf(stmt), "this line runs while the launch goes on in the background")
		}
	}
	if !waited {
		return l.refuse("the launch runs in the background, and nothing waits for it")
	}
	return nil
}

func commentLines(text string) (comments []string) {
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); strings.HasPrefix(line, "#") {
			comments = append(comments, line)
		}
	}
	return comments
}
