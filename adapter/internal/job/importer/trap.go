package importer

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// signalName returns the name of a signal that is given in any case, with or without SIG, or by number.
func signalName(text string) string {
	name := strings.TrimPrefix(strings.ToUpper(text), "SIG")
	return cmp.Or(map[string]string{"1": "HUP", "2": "INT", "3": "QUIT", "9": "KILL", "10": "USR1", "12": "USR2", "14": "ALRM", "15": "TERM"}[name], name)
}

// takeTrap drops a trap whose work dispatch does.
func (l *lifter) takeTrap(i int) error {
	stmt := l.stmts[i]
	args := callTo(stmt, "trap").Args[1:]
	if len(args) > 0 && args[0].Lit() == "--" {
		args = args[1:]
	}
	if len(args) < 2 {
		return nil
	}
	action, conditions := l.batch.word(args[0]), names{}
	for _, arg := range args[1:] {
		conditions[signalName(l.batch.word(arg).shape())] = true
	}
	maps.DeleteFunc(l.forwarded, func(caught, _ string) bool { return conditions[caught] })
	if action.shape() == "" || action.shape() == "-" || len(conditions) == 1 && conditions["ERR"] {
		return nil
	}
	if l.nested && !conditions["EXIT"] {
		return problemf(lineOf(stmt), "this trap acts on a torchrun that is inside a condition or a block")
	} else if l.nested {
		return nil
	}
	file, err := parse(action.String())
	if err != nil {
		return problemf(lineOf(stmt), "this trap's action cannot be parsed")
	}
	// The handler is the action and the functions that it calls.
	handler, code, own := l.withFunctions(file), action.String(), []int{i}
	allowed := "echo printf date trap kill pkill scancel wait sleep exit return true : [ test scontrol sbatch"
	for _, node := range handler[1:] {
		name := node.(*syntax.Stmt).Cmd.(*syntax.FuncDecl).Name.Value
		code, own, allowed = code+"\n"+textOf(l.text, node), append(own, l.functions[name]), allowed+" "+name
	}
	if conditions["EXIT"] || conditions["0"] {
		if pattern(`\$[?!$]|\b(jobs|wait|exit|sbatch|requeue|SECONDS)\b|kill( +-\S+)* +[0%]`).MatchString(code) || l.oneShell {
			return l.keepWhole(stmt, "this EXIT trap depends on the batch shell, or on how the launch ended")
		}
		l.job.notes.add(lineOf(stmt), kept, "the EXIT trap stays in setup, and runs after teardown")
		return nil
	}
	if slices.ContainsFunc(handler, func(node syntax.Node) bool { return !callsOnly(node, allowed) || writesFiles(node) }) {
		return problemf(lineOf(stmt), "this trap %s", doesMore)
	}
	sent, err := l.passedOn(i, action.String(), handler)
	if err != nil {
		return err
	}
	for caught := range conditions {
		l.forwarded[caught] = sent
	}
	for _, at := range own {
		if at > l.at || at != i && l.isCalled(at, own) {
			continue
		}
		l.removed[at] = true
		maps.Copy(l.plumbing, mentioned(l.stmts[at]))
	}
	if slices.ContainsFunc(handler, func(node syntax.Node) bool { return calls(node, "scontrol sbatch") }) {
		l.job.goOn(lineOf(stmt), "the requeue")
		l.job.notes.add(lineOf(stmt), dropped, "the requeue trap, since dispatch queues the next job itself")
	} else {
		l.job.notes.add(lineOf(stmt), dropped, "the trap, since dispatch passes the signal to the workers itself")
	}
	return nil
}

// isCalled reports whether a statement that is not among except may call the function declared at.
func (l *lifter) isCalled(at int, except []int) bool {
	name := l.stmts[at].Cmd.(*syntax.FuncDecl).Name.Value
	for i, stmt := range l.stmts {
		if !slices.Contains(except, i) && !l.removed[i] && (callTo(stmt, "trap") == nil || strings.Contains(textOf(l.text, stmt), "EXIT")) &&
			strings.Contains(textOf(l.text, stmt), name) {
			return true
		}
	}
	return false
}

// passedOn returns the signal that a trap's handler sends to the launch, or "". It refuses a handler
// that does more than that and queue this job again as it is.
func (l *lifter) passedOn(at int, action string, handler []syntax.Node) (signal string, err error) {
	refuse := func(why string) (string, error) { return "", problemf(lineOf(l.stmts[at]), "this trap %s", why) }
	const thisJob = `(\$SLURM_JOB_?ID|\$SLURM_ARRAY_JOB_ID_\$SLURM_ARRAY_TASK_ID)`
	setsVariables := slices.ContainsFunc(handler, func(node syntax.Node) bool { return len(find[*syntax.Assign](node)) > 0 })
	for i, node := range handler {
		text := l.text
		if i == 0 {
			text = action
		}
		for _, call := range find[*syntax.CallExpr](node) {
			var words []string
			for _, arg := range call.Args[min(1, len(call.Args)):] {
				words = append(words, bare(textOf(text, arg)))
			}
			args, sent := strings.Join(words, " "), ""
			switch name := commandName(call); name {
			case "sbatch":
				if setsVariables || !pattern(`^(\$0|\$BASH_SOURCE(\[0\])?)( \$@)?$`).MatchString(args) {
					return refuse("submits another script, or this one with other options, arguments or variables")
				}
			case "scontrol":
				if !pattern(`^requeue ` + thisJob + `$`).MatchString(args) {
					return refuse(doesMore)
				}
			case "scancel":
				match := pattern(`^(?:(?:-f|--full) )?(?:--signal[= ]|-s ?)(\w+) (?:(?:-f|--full) )?` + thisJob + `(\.\d+)?$`).FindStringSubmatch(args)
				if match == nil {
					return refuse("cancels a job, or signals another than this one")
				}
				sent = signalName(match[1])
			case "kill", "pkill":
				if l.namesEarlierProcess(call) {
					return refuse("signals a program that was started before the launch")
				}
				sent = signalOfKill(name, args)
			}
			switch {
			case sent == "", sent == "0", sent == "KILL", sent == signal: // dispatch also kills what outlasts the grace
			case signal != "" || !among("TERM INT HUP QUIT USR1 USR2 ALRM URG XCPU WINCH", sent):
				return refuse("sends several signals, or one that is not known")
			default:
				signal = sent
			}
		}
	}
	return signal, nil
}

const doesMore = "does more than requeue the job or pass a signal on"

// signalOfKill returns the signal in the arguments of kill or pkill, which is no name if it is computed.
func signalOfKill(program, args string) string {
	expression := `^(?:-[sn] |--signal[= ]|-)([^ -]\S*)`
	if program == "pkill" {
		expression = `(?:^| )(?:--signal[= ](\S+)|-(\d+|\$\S+|(?i:sig\w+|term|int|hup|usr\d)|[A-Z][A-Z\d]+)(?: |$))`
	}
	if match := pattern(expression).FindStringSubmatch(args); match != nil {
		return signalName(strings.Join(match[1:], ""))
	}
	return "TERM"
}

// namesEarlierProcess reports whether a call reads a variable that was set to $! before the launch.
func (l *lifter) namesEarlierProcess(call *syntax.CallExpr) bool {
	return slices.ContainsFunc(l.stmts[:l.at], func(stmt *syntax.Stmt) bool { return expanded(stmt)["!"] && assigned(stmt).meets(expanded(call)) })
}

// checkLateTraps refuses a trap that is set while the launch runs in the background. It would stay in the
// command, and wait there for a signal that dispatch does not send.
func (l *lifter) checkLateTraps() error {
	launch := l.stmts[l.at]
	if !startsBackground(launch) {
		return nil
	}
	for _, stmt := range l.declarations {
		for _, call := range find[*syntax.CallExpr](stmt) {
			if commandName(call) == "trap" && call.Pos().After(launch.Pos()) && len(call.Args) > 2 && call.Args[1].Lit() != "-" &&
				slices.ContainsFunc(call.Args[2:], func(condition *syntax.Word) bool { return !among("EXIT ERR 0", condition.Lit()) }) {
				return problemf(lineOf(call), "this trap is set while the launch runs, so its effect is not known")
			}
		}
	}
	return nil
}

// takeSignal chooses the signal that the workers got when the script was told to stop.
func (l *lifter) takeSignal() error {
	d, given := l.job.own["signal"]
	switch name, grace, batchOnly, ok := l.job.requestedSignal(); {
	case ok && batchOnly:
		l.job.setSignal(cmp.Or(l.forwarded[name], l.forwarded["TERM"], "TERM"), grace)
		return nil
	case ok:
		l.job.setSignal(name, grace)
		return nil
	case given:
		l.job.notes.add(d.Line, dropped, "--signal=%s has no counterpart; see the key signal", d.Value)
	}
	sent := names{}
	for caught, signal := range l.forwarded {
		if signal != "" && !among("INT HUP QUIT", caught) { // those come from a terminal
			sent[signal] = true
		}
	}
	if len(sent) > 1 {
		return l.refuse("its traps pass on %s, and no --signal says which asks for a save", strings.Join(sent.sorted(), " and "))
	}
	if len(sent) == 1 && !sent["TERM"] {
		l.job.signal = &signal{name: sent.sorted()[0]}
		l.job.notes.add(0, lifted, "the signal that a trap passed on is now signal: %s comes before the time limit, and on preemption", l.job.signal.name)
	}
	return nil
}
