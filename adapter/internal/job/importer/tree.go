package importer

import (
	"maps"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// Questions about syntax trees.

func lineOf(node syntax.Node) int { return int(node.Pos().Line()) }

func textOf(text string, node syntax.Node) string {
	end := min(int(node.End().Offset()), len(text))
	return text[min(int(node.Pos().Offset()), end):end]
}

// find returns the nodes of one type in and below root.
func find[T syntax.Node](root syntax.Node) (found []T) {
	syntax.Walk(root, func(node syntax.Node) bool {
		if match, ok := node.(T); ok {
			found = append(found, match)
		}
		return true
	})
	return found
}

// commandName returns the program of a call: "" if it only assigns, and "?" if it is computed.
func commandName(call *syntax.CallExpr) string {
	switch {
	case len(call.Args) == 0:
		return ""
	case call.Args[0].Lit() == "":
		return "?"
	}
	return path.Base(call.Args[0].Lit())
}

// callTo returns the statement's call, if that is all that it is and its program is one of names.
func callTo(stmt *syntax.Stmt, names ...string) *syntax.CallExpr {
	if call, ok := stmt.Cmd.(*syntax.CallExpr); ok && slices.Contains(names, commandName(call)) && !stmt.Background && !stmt.Negated {
		return call
	}
	return nil
}

// calls reports whether some program in node is among the words of names.
func calls(node syntax.Node, names string) bool {
	return slices.ContainsFunc(find[*syntax.CallExpr](node), func(call *syntax.CallExpr) bool { return among(names, commandName(call)) })
}

// callsOnly reports whether every program in node is among the words of names.
func callsOnly(node syntax.Node, names string) bool {
	return !slices.ContainsFunc(find[*syntax.CallExpr](node), func(call *syntax.CallExpr) bool {
		return len(call.Args) > 0 && !slices.Contains(strings.Fields(names), commandName(call))
	})
}

// writesFiles reports whether node redirects to anything but a descriptor or /dev/null.
func writesFiles(node syntax.Node) bool {
	return slices.ContainsFunc(find[*syntax.Redirect](node), func(r *syntax.Redirect) bool {
		return !toDescriptor(r) && r.Op != syntax.WordHdoc && r.Op != syntax.RdrIn && r.Word.Lit() != "/dev/null"
	})
}

// toDescriptor reports whether a redirection is like 2>&1. With any other word, >& writes a file.
func toDescriptor(r *syntax.Redirect) bool {
	return r.Op == syntax.DplOut && pattern(`^(\d+|-)$`).MatchString(r.Word.Lit())
}

// makesNewFolder reports whether node has a mkdir without -p, which fails when it runs again.
func makesNewFolder(node syntax.Node) bool {
	return slices.ContainsFunc(find[*syntax.CallExpr](node), func(call *syntax.CallExpr) bool {
		return commandName(call) == "mkdir" &&
			!slices.ContainsFunc(call.Args, func(arg *syntax.Word) bool { return pattern(`^(-v?p|--parents)`).MatchString(arg.Lit()) })
	})
}

func startsBackground(stmt *syntax.Stmt) bool {
	return slices.ContainsFunc(find[*syntax.Stmt](stmt), func(inner *syntax.Stmt) bool { return inner.Background })
}

// isMessage reports whether a statement only prints.
func isMessage(stmt *syntax.Stmt) bool {
	call := callTo(stmt, "echo", "printf", "date")
	return call != nil && !writesFiles(stmt) && len(assigned(stmt)) == 0 && callsOnly(stmt, "echo printf date hostname pwd")
}

// assignments returns what a statement assigns, if that is all that it does.
func assignments(stmt *syntax.Stmt) []*syntax.Assign {
	if stmt.Background || stmt.Negated || len(stmt.Redirs) > 0 {
		return nil
	}
	switch cmd := stmt.Cmd.(type) {
	case *syntax.CallExpr:
		if len(cmd.Args) == 0 {
			return cmd.Assigns
		}
	case *syntax.DeclClause:
		var named []*syntax.Assign
		for _, arg := range cmd.Args {
			if arg.Name != nil {
				named = append(named, arg)
			} else if arg.Value == nil || !pattern(`^-[arx]+$`).MatchString(arg.Value.Lit()) {
				return nil
			}
		}
		return named
	}
	return nil
}

// names is a set of variables.
type names map[string]bool

func (n names) sorted() []string { return slices.Sorted(maps.Keys(n)) }

func (n names) meets(other names) bool {
	return slices.ContainsFunc(n.sorted(), func(name string) bool { return other[name] })
}

const identifier = `[A-Za-z_]\w*`

// arithmeticNames returns the variables that arithmetic in node names without a $.
func arithmeticNames(root syntax.Node) (found []*syntax.Lit) {
	add := func(expression syntax.Node) {
		for _, lit := range find[*syntax.Lit](expression) {
			if pattern(`^` + identifier + `$`).MatchString(lit.Value) {
				found = append(found, lit)
			}
		}
	}
	syntax.Walk(root, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.ArithmExp, *syntax.ArithmCmd, *syntax.LetClause, *syntax.CStyleLoop:
			add(node)
		case *syntax.ParamExp:
			if node.Index != nil {
				add(node.Index)
			}
			if node.Slice != nil {
				add(node)
			}
		}
		return true
	})
	return found
}

// expanded returns the variables and parameters that the shell which runs node reads.
func expanded(node syntax.Node) names {
	found := names{}
	for _, lit := range arithmeticNames(node) {
		found[lit.Value] = true
	}
	for _, parameter := range find[*syntax.ParamExp](node) {
		if parameter.Param != nil {
			found[parameter.Param.Value] = true
		}
	}
	return found
}

// renamed returns the text of a file with other names for some of the variables that it reads.
func renamed(text string, file *syntax.File, to map[string]string) string {
	reads := map[int]string{}
	for _, parameter := range find[*syntax.ParamExp](file) {
		if parameter.Param != nil {
			reads[int(parameter.Param.Pos().Offset())] = parameter.Param.Value
		}
	}
	for _, lit := range arithmeticNames(file) {
		reads[int(lit.Pos().Offset())] = lit.Value
	}
	for _, at := range slices.Backward(slices.Sorted(maps.Keys(reads))) {
		if name := reads[at]; to[name] != "" && strings.HasPrefix(text[at:], name) {
			text = text[:at] + to[name] + text[at+len(name):]
		}
	}
	return text
}

// mentioned adds to expanded those that another shell or program may be told to read.
func mentioned(root syntax.Node) names {
	found := expanded(root)
	syntax.Walk(root, func(node syntax.Node) bool {
		text := ""
		switch node := node.(type) {
		case *syntax.Lit:
			text = node.Value
		case *syntax.SglQuoted:
			text = node.Value
		case *syntax.Assign:
			if node.Append && node.Name != nil {
				found[node.Name.Value] = true
			}
		}
		for _, match := range pattern(`(?:\$\{?[#!]?|environ\W+|getenv\W+)(`+identifier+`)`).FindAllStringSubmatch(text, -1) {
			found[match[1]] = true
		}
		for _, expression := range pattern(`\(\(.*\)\)`).FindAllString(text, -1) {
			for _, name := range pattern(identifier).FindAllString(expression, -1) {
				found[name] = true
			}
		}
		return true
	})
	return found
}

// assigned returns the variables that node may change in its own shell.
func assigned(root syntax.Node) names {
	found := names{}
	addWords := func(words ...*syntax.Word) {
		for _, word := range words {
			if pattern(`^` + identifier + `$`).MatchString(word.Lit()) {
				found[word.Lit()] = true
			}
		}
	}
	passed := map[*syntax.Assign]bool{} // to one command
	syntax.Walk(root, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.CmdSubst, *syntax.ProcSubst, *syntax.Subshell:
			return false
		case *syntax.Assign:
			if node.Name != nil && !node.Naked && !passed[node] {
				found[node.Name.Value] = true
			}
		case *syntax.WordIter:
			found[node.Name.Value] = true
		case *syntax.ParamExp:
			if node.Exp != nil && node.Param != nil && (node.Exp.Op == syntax.AssignUnset || node.Exp.Op == syntax.AssignUnsetOrNull) {
				found[node.Param.Value] = true
			}
		case *syntax.BinaryArithm:
			if word, ok := node.X.(*syntax.Word); ok && pattern(`^([-+*/%&|^]|<<|>>)?=$`).MatchString(node.Op.String()) {
				addWords(word)
			}
		case *syntax.UnaryArithm:
			if word, ok := node.X.(*syntax.Word); ok && (node.Op == syntax.Inc || node.Op == syntax.Dec) {
				addWords(word)
			}
		case *syntax.CallExpr:
			for _, assign := range node.Assigns {
				passed[assign] = len(node.Args) > 0
			}
			switch name := commandName(node); {
			case slices.Contains([]string{"read", "mapfile", "readarray", "unset", "getopts"}, name):
				addWords(node.Args[1:]...)
			case name == "printf" && len(node.Args) > 2 && node.Args[1].Lit() == "-v":
				addWords(node.Args[2])
			case name == "shift", name == "set" && slices.ContainsFunc(node.Args[1:], isOperand):
				found["@"] = true
			}
		}
		return true
	})
	return found
}

// isOperand reports whether an argument of "set" is for the positional parameters.
func isOperand(word *syntax.Word) bool {
	return !pattern(`^([-+][a-zA-Z]+|pipefail|errexit|nounset|xtrace|errtrace|allexport|verbose|noglob|monitor)$`).MatchString(word.Lit())
}

func isPositional(name string) bool { return pattern(`^([1-9]\d*|[@*#])$`).MatchString(name) }

// firstCall returns the call that a statement runs first and always, with the statement that holds it.
func firstCall(stmt *syntax.Stmt) (*syntax.CallExpr, *syntax.Stmt) {
	switch cmd := stmt.Cmd.(type) {
	case *syntax.CallExpr:
		return cmd, stmt
	case *syntax.BinaryCmd:
		return firstCall(cmd.X)
	case *syntax.TimeClause:
		if cmd.Stmt != nil {
			return firstCall(cmd.Stmt)
		}
	case *syntax.IfClause:
		if len(cmd.Cond) > 0 {
			return firstCall(cmd.Cond[0])
		}
	}
	return nil, nil
}
