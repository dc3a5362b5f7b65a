package importer

import (
	"maps"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// leadingTo returns the statements that have run whenever call runs, and then its own. It goes into
// braces and the branches of an if, where the call runs at most once, and returns nil for anywhere else.
func leadingTo(call *syntax.CallExpr, stmts []*syntax.Stmt) []*syntax.Stmt {
	i := slices.IndexFunc(stmts, func(stmt *syntax.Stmt) bool { return slices.Contains(find[*syntax.CallExpr](stmt), call) })
	if i < 0 {
		return nil
	}
	if first, _ := firstCall(stmts[i]); first == call {
		return stmts[:i+1]
	}
	var inner []*syntax.Stmt
	switch cmd := stmts[i].Cmd.(type) {
	case *syntax.Block:
		inner = leadingTo(call, cmd.Stmts)
	case *syntax.IfClause:
		for branch := cmd; branch != nil && inner == nil; branch = branch.Else {
			if slices.ContainsFunc(branch.Cond, func(condition *syntax.Stmt) bool { return len(assigned(condition)) > 0 }) {
				return nil
			}
			inner = leadingTo(call, branch.Then)
		}
	}
	if inner == nil || stmts[i].Background {
		return nil
	}
	return slices.Concat(stmts[:i], inner)
}

// replaceNested makes the body the command, with "launch train" in place of a call that is not at its
// top level. Nothing is dropped, since l.stmts does not hold the other branches.
func (l *lifter) replaceNested(call *syntax.CallExpr) error {
	if _, err := l.startLine(call); err != nil {
		return err
	}
	if l.replaces {
		return l.refuse("exec ends the script from inside a condition or a block")
	}
	l.saveArrays()
	l.exportForWorkers()
	var out strings.Builder
	at := l.body
	for i, stmt := range l.stmts {
		start := int(stmt.Pos().Offset())
		before := l.text[strings.LastIndexByte(l.text[:start], '\n')+1 : start]
		out.WriteString(l.text[at:start])
		for _, line := range l.added[i] {
			out.WriteString(line + "\n" + before[:len(before)-len(strings.TrimLeft(before, " \t"))])
		}
		at = start
	}
	out.WriteString(l.text[at:call.Pos().Offset()] + l.launchCall() + l.text[call.End().Offset():])
	l.job.command.bash = l.oneShellPreamble() + l.job.enter + l.preamble() + trimBlankLines(out.String())
	return nil
}

func (l *lifter) oneShellPreamble() string {
	return l.initialOptions().restore() + "set -a  # the workers read this script's variables\n"
}

// exportForWorkers exports what the launch reads, where the script or a file that it sources may have
// undone the preamble's set -a. The end of setup does that for a script that is cut.
func (l *lifter) exportForWorkers() {
	if !l.oneShell || !pattern(`\bset\s[^\n;]*\+(\w*a|o +allexport)`).MatchString(l.text) &&
		!slices.ContainsFunc(l.declarations, func(stmt *syntax.Stmt) bool { return calls(stmt, "source . eval") }) {
		return
	}
	read := maps.Clone(l.needed)
	if file, err := parse(l.launch.command.bash); err == nil {
		maps.Copy(read, mentioned(file))
	}
	delete(read, l.pythonVariable())
	list := slices.DeleteFunc(read.sorted(), func(name string) bool {
		return !pattern(`^`+identifier+`$`).MatchString(name) || differsPerWorker(name) || l.arrays[name] || pattern(`^(SLURM|DISPATCH)_`).MatchString(name)
	})
	if len(list) > 0 {
		l.added[l.at] = append(l.added[l.at], "export "+strings.Join(list, " ")+"  # for the workers, even after a set +a")
	}
}
