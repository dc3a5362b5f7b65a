package importer

import (
	"maps"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

const visibleDevices = "CUDA_VISIBLE_DEVICES"

// isDeviceLoop reports whether a statement is a loop that gives each of its background processes a device.
func isDeviceLoop(stmt *syntax.Stmt) bool {
	loop, ok := stmt.Cmd.(*syntax.ForClause)
	return ok && slices.ContainsFunc(loop.Do, func(s *syntax.Stmt) bool { return s.Background }) &&
		slices.ContainsFunc(find[*syntax.Assign](loop), func(a *syntax.Assign) bool { return a.Name != nil && a.Name.Value == visibleDevices })
}

// bare returns shell text without its quotes, braces and spaces, so that few patterns cover many spellings.
func bare(text string) string { return pattern(`["'{}\s]`).ReplaceAllString(text, "") }

// listsDevices reports whether bare text stands for all of the job's devices, one to a word.
func listsDevices(text string) bool {
	const all, toWords = `\$` + visibleDevices, `(tr,(\\n)?|seds/,/(\\n)?/g)`
	return pattern(`^(`+all+`//,/|\$\(echo`+all+`\|`+toWords+`\)|\$\(`+toWords+`<<<`+all+`\))$`).MatchString(text) ||
		pattern(`^\$\(nvidia-smi-L(\|(grep|sed|awk|cut|tr)[^|]*)+\)$`).MatchString(text) && strings.Contains(text, "MIG") && !pattern(`\dg\\?\.|Device\d|GPU\d|NR|grep-\w*[mv]|sed(-n)?[\d,]+[dpq]`).MatchString(text)
}

// holdsDevices reports whether a variable was set to all of the job's devices.
func (l *lifter) holdsDevices(name string) bool {
	v := l.batch.variables[name]
	if v == nil {
		return false
	}
	text := bare(textOf(l.text, l.stmts[v.stmt]))
	if value, ok := strings.CutPrefix(text, name+"="); ok {
		return listsDevices(value) || strings.HasPrefix(value, "(") && listsDevices(strings.TrimSuffix(value[1:], ")"))
	}
	if match := pattern(`^(?:mapfile|readarray)-t(\w+)<<(\(.*)$`).FindStringSubmatch(text); match != nil {
		return match[1] == name && listsDevices("$"+match[2])
	}
	match := pattern(`^IFS=,read(?:-r-a|-ra|-a)(\w+)<<<\$` + visibleDevices + `$`).FindStringSubmatch(text)
	return match != nil && match[1] == name
}

// liftDevices turns the loop's body into the command of runner perDevice.
func (l *lifter) liftDevices() error {
	stmt := l.stmts[l.at]
	loop := stmt.Cmd.(*syntax.ForClause)
	iteration, _ := loop.Loop.(*syntax.WordIter)
	if iteration == nil || len(iteration.Items) != 1 || len(stmt.Redirs) > 0 || l.batch.variables[visibleDevices] != nil {
		return l.refuse("this loop is not known to go over exactly the job's devices")
	}
	if l.keepToOneNode(); l.jobNodes() != "1" {
		return l.refuse("this loop uses the batch node alone, and the job may have more")
	}
	items, variable := bare(textOf(l.text, iteration.Items[0])), iteration.Name.Value
	// starts gives each variable that differs between rounds its value in a worker.
	starts, device := map[string]string{variable: "$" + visibleDevices}, []string{"$" + variable}
	switch list := pattern(`^\$(!?)(\w+)(\[@\])?$`).FindStringSubmatch(items); {
	case list != nil && l.holdsDevices(list[2]) && list[1] == "!":
		starts[variable], device = "$LOCAL_RANK", []string{"$" + list[2] + "[$" + variable + "]", "$" + list[2] + "[" + variable + "]"}
	case list != nil && l.holdsDevices(list[2]) && l.isArray[list[2]] == (list[3] != ""), listsDevices(items):
	default:
		return l.refuse("this loop is not known to go over exactly the job's devices")
	}
	body, err := l.deviceBody(loop, starts, device)
	if err != nil {
		return err
	}
	file, err := parse(body)
	if err != nil {
		return l.refuse("the loop's body cannot be cut out")
	}
	read, front := expanded(file), ""
	for _, name := range slices.Sorted(maps.Keys(starts)) {
		if read[name] {
			front += name + "=" + starts[name] + "\n"
		}
	}
	saved := map[string]string{}
	for _, name := range read.sorted() {
		switch {
		case l.isArray[name]:
			l.arrays[name] = true
		case isPositional(name) && l.shifts >= 0:
			l.usesArguments = true
		case !differsPerWorker(name):
		case !strings.HasPrefix(name, "SLURM_"):
			return l.refuse("$%s would be different in each process", name)
		default:
			if saved[name], err = l.variableFor(l.named(name)[0].ref, true); err != nil {
				return err
			}
		}
	}
	l.launch.runner, l.launch.command.bash = "perDevice", l.workerPreamble()+front+renamed(body, file, saved)
	l.job.notes.add(l.line, lifted, "the loop over devices is now runner perDevice: one process on each device that Slurm gave the job, and the job fails if one does")
	l.job.notes.add(l.line, changed, "unless it is set, OMP_NUM_THREADS is each process's share of the CPUs")
	return nil
}

// deviceBody returns one round of the loop, without the choice of its device, and adds its counters to starts.
func (l *lifter) deviceBody(loop *syntax.ForClause, starts map[string]string, device []string) (string, error) {
	var lines []string
	chosen, started := false, false
	carried := assigned(loop)
	delete(carried, visibleDevices)
	maps.DeleteFunc(carried, func(name string, _ bool) bool { return starts[name] != "" })
	counts := map[*syntax.Stmt]bool{}
	for _, stmt := range loop.Do {
		match := pattern(`^(?:(\w+)=\$\(\(\$?(\w+)\+1\)\)|\(\((\w+)(?:\+\+|\+=1)\)\)|let(\w+)(?:\+\+|\+=1));?$`).FindStringSubmatch(bare(textOf(l.text, stmt)))
		if match == nil || match[1] != match[2] {
			continue
		}
		name := match[1] + match[3] + match[4]
		if first, ok := l.named(name).resolveValue().literal(); ok && pattern(`^\d+$`).MatchString(first) && starts[name] == "" {
			starts[name], counts[stmt] = strings.Replace("$((LOCAL_RANK + "+first+"))", "$((LOCAL_RANK + 0))", "$LOCAL_RANK", 1), true
			delete(carried, name)
		}
	}
	for _, stmt := range loop.Do {
		text := strings.TrimRight(textOf(l.text, stmt), "&; \t")
		call, _ := stmt.Cmd.(*syntax.CallExpr)
		for _, comment := range stmt.Comments {
			l.launch.comments = append(l.launch.comments, "#"+comment.Text)
		}
		for _, assign := range find[*syntax.Assign](stmt) {
			if assign.Name == nil || assign.Name.Value != visibleDevices {
				continue
			}
			if assign.Value == nil || !slices.Contains(device, bare(textOf(l.text, assign.Value))) || started || !stmt.Background && len(assignments(stmt)) != 1 {
				return "", problemf(lineOf(assign), "the process is not known to get exactly the loop's device")
			}
			from, to := assign.Pos().Offset()-stmt.Pos().Offset(), assign.End().Offset()-stmt.Pos().Offset()
			whole := textOf(l.text, stmt)
			chosen, text = true, strings.TrimSpace(strings.TrimRight(whole[:from]+whole[to:], "&; \t"))
		}
		switch {
		case text == "" || text == "export":
		case started && (counts[stmt] || isMessage(stmt) || callTo(stmt, "sleep") != nil):
			if !counts[stmt] {
				l.job.notes.add(lineOf(stmt), dropped, "%q, since the processes start together", firstLine(text))
			}
		case started, mentioned(stmt).meets(carried):
			return "", problemf(lineOf(stmt), "this line ties one round of the loop to the next")
		case stmt.Background && call != nil && chosen && len(call.Args) > 0 && commandName(call) != "srun" && !l.isFunction(call):
			program := textOf(l.text, stmt)[call.Args[0].Pos().Offset()-stmt.Pos().Offset():]
			program = strings.TrimRight(program, "&; \t")
			lines, started = append(lines, strings.TrimLeft(strings.TrimSuffix(text, program), " \t\\\n")+"exec "+program), true
		case counts[stmt]:
			lines = append(lines, text+" || true")
		case assignments(stmt) != nil && callsOnly(stmt, lookUps+" echo printf"), isMessage(stmt), callTo(stmt, "mkdir") != nil && !makesNewFolder(stmt):
			lines = append(lines, text)
			maps.DeleteFunc(carried, func(name string, _ bool) bool { return assigned(stmt)[name] })
		default:
			return "", problemf(lineOf(stmt), "this line ran for one device after another, and might not be safe for all at once")
		}
	}
	if slices.ContainsFunc(l.stmts[l.at+1:], func(later *syntax.Stmt) bool { return mentioned(later).meets(assigned(loop)) }) {
		return "", l.refuse("later lines use the loop's variables")
	}
	return strings.Join(lines, "\n") + "\n", nil
}

func (l *lifter) isFunction(call *syntax.CallExpr) bool {
	_, ok := l.functions[commandName(call)]
	return ok
}
