package importer

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// isPure reports whether a statement has no effect but on its variables.
func (l *lifter) isPure(stmt *syntax.Stmt) bool {
	const more = " echo printf true ls find shuf seq comm ss uniq date nvidia-smi"
	if assignments(stmt) == nil && !pattern(`^(IFS=\S+ +)?(read|mapfile|readarray) |^: `).MatchString(textOf(l.text, stmt)) || writesFiles(stmt) ||
		pattern(`:\?|-delete|-exec|sed +-i|scontrol +[^s ]`).MatchString(textOf(l.text, stmt)) {
		return false
	}
	return !slices.ContainsFunc(find[*syntax.CallExpr](stmt), func(call *syntax.CallExpr) bool {
		name := commandName(call)
		return name != "" && !among(lookUps+more+" read mapfile readarray :", name) && !pattern(`^srun .* hostname( +-[\w-]+)*$`).MatchString(textOf(l.text, call))
	})
}

// targets returns the variables that a statement sets or exports.
func targets(stmt *syntax.Stmt) names {
	found := assigned(stmt)
	for _, assign := range assignments(stmt) {
		found[assign.Name.Value] = true
	}
	return found
}

// feeding adds to seeds the variables from which the statements before the launch compute them.
func (l *lifter) feeding(seeds names) names {
	all := maps.Clone(seeds)
	for _, stmt := range slices.Backward(l.stmts[:l.at]) {
		if targets(stmt).meets(all) {
			maps.Copy(all, mentioned(stmt))
		}
	}
	return all
}

// ofTheRendezvous matches the whole names that scripts give to the parts of torchrun's command line.
const ofTheRendezvous = `(?i)^(RDZV_\w+|(MASTER|HEAD)(_?NODE)?(_?(ADDR|ADDRESS|IP|HOST|HOSTNAME|NAME|PORT))?|LAUNCHER|CMD)$`

// prune removes the variables that only fed what was lifted, and the messages that would now mislead.
func (l *lifter) prune() {
	for _, name := range launcherSets[len(launcherSets)-2:] {
		l.plumbing[name] = true
	}
	plumbing := l.feeding(l.plumbing)
	seeds := maps.Clone(plumbing)
	maps.Copy(seeds, l.feeding(mentioned(l.stmts[l.at])))
	dead := names{}
	for name := range seeds {
		// A program may read whatever is exported, but the workers get these anew.
		if l.batch.variables[name] != nil && name != "@" && (!l.exported[name] || slices.Contains(launcherSets, name) ||
			plumbing[name] && pattern(ofTheRendezvous).MatchString(name)) {
			dead[name] = true
		}
	}
	revive := func(read names) { maps.DeleteFunc(dead, func(name string, _ bool) bool { return read[name] }) }
	revive(l.needed)
	for _, text := range slices.Concat(slices.Concat(slices.Collect(maps.Values(l.added))...), []string{l.launch.command.bash, l.job.command.bash, l.job.teardown}) {
		if file, err := parse(text); err == nil {
			revive(mentioned(file))
		}
	}
	for i, stmt := range l.stmts {
		if i != l.at && !l.removed[i] {
			maps.DeleteFunc(dead, func(name string, _ bool) bool { return i > l.batch.variables[name].stmt && l.mayRead(stmt, name) })
		}
	}
	goes := func(stmt *syntax.Stmt) bool {
		if isMessage(stmt) {
			return slices.ContainsFunc(mentioned(stmt).sorted(), func(name string) bool { return dead[name] && plumbing[name] })
		}
		set := targets(stmt).sorted()
		return len(set) > 0 && !slices.ContainsFunc(set, func(name string) bool { return !dead[name] }) && l.isPure(stmt)
	}
	for before := -1; before != len(dead); {
		before = len(dead)
		for i, stmt := range l.stmts[:l.at] {
			if !l.removed[i] && !goes(stmt) {
				revive(mentioned(stmt))
				revive(targets(stmt))
			}
		}
	}
	gone, first := names{}, 0
	for i, stmt := range l.stmts[:l.at] {
		switch {
		case l.removed[i] || !goes(stmt):
			continue
		case isMessage(stmt):
			l.job.notes.add(lineOf(stmt), dropped, "a message about what is no longer there")
		default:
			maps.Copy(gone, targets(stmt))
			first = cmp.Or(first, lineOf(stmt))
		}
		l.removed[i] = true
	}
	if first > 0 {
		l.job.notes.add(first, dropped, "%s, which nothing uses any more", strings.Join(gone.sorted(), ", "))
	}
}

// mayRead reports whether a statement runs code that the script does not show, and that can see name.
func (l *lifter) mayRead(stmt *syntax.Stmt, name string) bool {
	return slices.ContainsFunc(find[*syntax.CallExpr](stmt), func(call *syntax.CallExpr) bool {
		text := textOf(l.text, call)
		if among("source . eval", commandName(call)) {
			return !pattern(`activate|conda|bashrc|profile|modules`).MatchString(text)
		}
		return l.exported[name] && !l.isPure(stmt) && pattern(`^(srun|mpirun|python[\d.]*|bash|sh|uv|apptainer|singularity|\?|.*\.(sh|py))$`).MatchString(commandName(call))
	})
}

// writeSetup makes setup of the text before the launch.
func (l *lifter) writeSetup() {
	var out strings.Builder
	at, fallible := l.body, false
	insert := func(lines []string) {
		if text := out.String(); len(lines) > 0 && strings.TrimSpace(text[strings.LastIndexByte(text, '\n')+1:]) != "" {
			out.WriteString("\n")
		}
		for _, line := range lines {
			out.WriteString(line + "\n")
		}
	}
	for i, stmt := range l.stmts[:l.at] {
		start, end := int(stmt.Pos().Offset()), int(stmt.End().Offset())
		if start < at {
			continue // it shares its line with a here-document's command
		}
		out.WriteString(l.text[at:start])
		at = start
		if insert(l.added[i]); !l.removed[i] {
			fallible = fallible || assignments(stmt) == nil || len(find[*syntax.CmdSubst](stmt)) > 0
			continue
		}
		rest := pattern(`^[ \t]*((#.*)?\n)?`).FindString(l.text[end:])
		at = end + len(rest)
		text := strings.TrimRight(out.String(), " \t")
		out.Reset()
		switch out.WriteString(text); {
		case text != "" && !strings.HasSuffix(text, "\n"):
			out.WriteString("\n")
		case strings.HasSuffix(text, "\n\n") && strings.HasPrefix(l.text[at:], "\n"):
			at++
		}
	}
	// The comments right above the launch are about it.
	launchStart := max(at, int(l.stmts[l.at].Pos().Offset()))
	commentsStart := launchStart
	if l.at == 0 {
		commentsStart = at
	} else if gap := int(l.stmts[l.at-1].End().Offset()); gap <= launchStart && len(find[*syntax.Redirect](l.stmts[l.at-1])) == 0 {
		from := max(at, gap+strings.IndexByte(l.text[gap:], '\n')+1)
		commentsStart -= len(pattern(`(?m)(^[ \t]*#.*\n)*[ \t]*\z`).FindString(l.text[min(from, launchStart):launchStart]))
	}
	out.WriteString(l.text[at:commentsStart])
	text := trimBlankLines(out.String())
	out.Reset()
	out.WriteString(text)
	insert(l.added[l.at])
	comments := commentLines(l.text[commentsStart:launchStart])
	text = l.job.enter + l.preamble() + out.String()
	if l.oneShell {
		l.job.command.bash = l.oneShellPreamble() + text + l.job.command.bash
		text = ""
	} else if file, err := parse(text); err == nil && len(file.Stmts) == 0 {
		comments, text = append(commentLines(text), comments...), ""
	} else if fallible && !l.initialOptions().errexit {
		text = "set +e  # as in the script; without this line, a command that fails ends the job\n" + text
	}
	l.job.setup, l.launch.comments = text, append(comments, l.launch.comments...)
	if text != "" {
		l.job.notes.add(lineOf(l.stmts[0]), lifted, "what comes before the launch is now setup")
	}
}
