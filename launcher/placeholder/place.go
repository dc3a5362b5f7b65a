package placeholder

import (
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// quoting is how bash reads the text immediately around a placeholder.
type quoting int

const (
	nowhere quoting = iota // no value can stand here
	comment
	unquoted
	single
	dollarSingle
	double
	pattern         // in "${x#...}" and the like
	document        // in a here-document that expands
	literalDocument // in one that does not
	bare            // quotes would be kept or refused; a limit makes the value harmless
)

// A place is what is known about where a placeholder stands.
type place struct {
	quoting       quoting
	afterName     bool     // it directly follows $NAME
	wholeArgument bool     // it may become several words
	backticks     []bool   // those around it, outermost first: whether each is in double quotes
	delimiters    []string // of the here-documents around it
	limits        []limit
}

// A limit narrows the values that may stand in a place.
type limit struct {
	where, advice string
	accepts       func(string) bool
}

const useVariable = "put it in a variable, and use that"

var (
	inArithmetic = limit{"in arithmetic", "only a whole number can stand there", isInteger}
	inSubscript  = limit{"in a subscript", useVariable, func(s string) bool { return s != "" && only(s, ".-") }}
	inName       = limit{"in a name", "only letters, digits and _ can stand there", func(s string) bool { return s != "" && only(s, "") }}
	inCode       = limit{"in text that bash reads a second time", "pass it through an exported variable or an argument", func(s string) bool { return only(s, "@%+=:,./-") }}
	inExpansion  = limit{"inside ${...}", useVariable, isInert}
	inNested     = limit{"in a here-document nested with a command substitution", useVariable, isInert}
	inBackticks  = limit{"in backticks", "use $(...)", func(s string) bool { return !strings.Contains(s, "\n") }}
	inDocument   = limit{"in a here-document", useVariable, func(s string) bool { return !strings.ContainsAny(s, "\n\x01\x7f") }}
	inIndented   = limit{"in a here-document that drops tabs", "use << for <<-", func(s string) bool { return !strings.HasPrefix(s, "\t") }}
	inDeclare    = limit{"in a declaration", "assign it on a line of its own", func(s string) bool { return !strings.HasPrefix(s, "(") }}
)

func isInteger(s string) bool {
	digits := strings.TrimPrefix(s, "-")
	return digits != "" && strings.Trim(digits, "0123456789") == ""
}

// isInert reports whether s holds nothing that ends or starts any kind of quoting.
func isInert(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r < 0x80 && !only(string(r), " @%+=:,./-") })
}

// describe follows the nodes from the file down to the one whose text holds marker.
func describe(nodes []syntax.Node, marker string) place {
	p := place{quoting: unquoted}
	if _, ok := nodes[len(nodes)-1].(*syntax.Comment); ok {
		return place{quoting: comment}
	}
	substituted := false
	for i, node := range nodes[:len(nodes)-1] {
		child := nodes[i+1]
		_, childIsLiteral := child.(*syntax.Lit)
		switch node := node.(type) {
		case *syntax.Word:
		case *syntax.DblQuoted:
			p.quoting = double
		case *syntax.CmdSubst:
			if node.Backquotes {
				p.backticks = append(p.backticks, p.quoting == double)
				p.limits = append(p.limits, inBackticks)
			}
			if len(p.delimiters) > 0 {
				p.limits = append(p.limits, inNested)
			}
			p.quoting, substituted = unquoted, true
		case *syntax.ProcSubst:
			p.quoting, substituted = unquoted, true
		case *syntax.ParamExp:
			if !p.enterExpansion(node, child, marker) {
				return place{}
			}
		case *syntax.Redirect:
			if !p.enterRedirect(node, child, nodes[i-1], substituted) {
				return place{}
			}
		case *syntax.ArithmExp, *syntax.ArithmCmd, *syntax.LetClause, *syntax.CStyleLoop:
			p.restrict(inArithmetic)
		default:
			if childIsLiteral {
				p.restrict(inName)
			}
			p.enterCommand(node, child)
		}
	}
	if leaf, ok := nodes[len(nodes)-1].(*syntax.SglQuoted); ok && p.quoting != bare {
		p.quoting = single
		if leaf.Dollar {
			p.quoting = dollarSingle
		}
	}
	p.wholeArgument = isWholeArgument(nodes, marker)
	return p
}

func (p *place) restrict(l limit) {
	p.quoting, p.limits = bare, append(p.limits, l)
}

func (p *place) enterExpansion(node *syntax.ParamExp, child syntax.Node, marker string) bool {
	switch {
	case child == syntax.Node(node.Param):
		// $NAME{{x}} parses as one long name.
		p.afterName = true
		return node.Short && !strings.HasPrefix(node.Param.Value, marker)
	case child == syntax.Node(node.Index):
		p.restrict(inSubscript)
	case node.Slice != nil:
		p.restrict(inArithmetic)
	case p.quoting == unquoted:
	case node.Exp != nil && node.Exp.Op >= syntax.AlternateUnset && node.Exp.Op <= syntax.AssignUnsetOrNull:
		p.restrict(inExpansion)
	default:
		p.restrict(inExpansion)
		p.quoting = pattern
	}
	return true
}

func (p *place) enterRedirect(node *syntax.Redirect, child, parent syntax.Node, substituted bool) bool {
	isDocument := node.Op == syntax.Hdoc || node.Op == syntax.DashHdoc
	if statement, ok := parent.(*syntax.Stmt); ok && (isDocument || node.Op == syntax.WordHdoc) {
		if call, ok := statement.Cmd.(*syntax.CallExpr); ok && slices.ContainsFunc(call.Args, readsCode) {
			p.limits = append(p.limits, inCode)
		}
	}
	if node.Op == syntax.DplOut {
		// Bash expands the target of >& twice when it is not a number.
		p.limits = append(p.limits, inCode)
	}
	if !isDocument {
		return child != syntax.Node(node.N)
	}
	if child != syntax.Node(node.Hdoc) {
		return false
	}
	delimiter := constant(node.Word)
	p.quoting = literalDocument
	if node.Word.Lit() == delimiter {
		p.quoting = document
	}
	p.delimiters = append(p.delimiters, delimiter)
	p.limits = append(p.limits, inDocument)
	if node.Op == syntax.DashHdoc {
		p.limits = append(p.limits, inIndented)
	}
	if substituted {
		p.limits = append(p.limits, inNested)
	}
	return true
}

// enterCommand notes the commands that evaluate their arguments.
func (p *place) enterCommand(node, child syntax.Node) {
	switch node := node.(type) {
	case *syntax.Assign:
		if child == syntax.Node(node.Index) {
			p.restrict(inSubscript)
		}
	case *syntax.ArrayElem:
		if child == syntax.Node(node.Index) {
			p.restrict(inSubscript)
		}
	case *syntax.BinaryCmd:
		if call, ok := node.Y.Cmd.(*syntax.CallExpr); ok && child == syntax.Node(node.X) && node.Op == syntax.Pipe &&
			len(call.Args) == 1 && readsCode(call.Args[0]) {
			p.limits = append(p.limits, inCode)
		}
	case *syntax.BinaryTest:
		if node.Op >= syntax.TsEql && node.Op <= syntax.TsGtr {
			p.limits = append(p.limits, inArithmetic)
		}
	case *syntax.UnaryTest:
		if node.Op == syntax.TsVarSet {
			p.limits = append(p.limits, inCode)
		}
	case *syntax.DeclClause:
		assign, _ := child.(*syntax.Assign)
		evaluates := slices.ContainsFunc(node.Args, func(a *syntax.Assign) bool {
			flag := constant(a.Value)
			return a.Naked && strings.HasPrefix(flag, "-") && strings.ContainsAny(flag, "aAin")
		})
		switch {
		case assign == nil || assign.Array != nil:
		case assign.Naked || evaluates:
			p.limits = append(p.limits, inCode)
		case node.Variant.Value != "export":
			p.limits = append(p.limits, inDeclare)
		}
	case *syntax.CallExpr:
		if i := slices.IndexFunc(node.Args, func(w *syntax.Word) bool { return child == syntax.Node(w) }); i > 0 && isEvaluated(node.Args[:i]) {
			p.limits = append(p.limits, inCode)
		}
	}
}

func readsCode(word *syntax.Word) bool { return isShell(constant(word)) }

// shellsAnd returns the names of the shells, and others.
func shellsAnd(others ...string) []string {
	return append(others, "sh", "bash", "dash", "zsh", "ksh", "$SHELL")
}

func isShell(program string) bool {
	return slices.Contains(shellsAnd("ssh", "su", "sbatch"), path.Base(program))
}

// isEvaluated reports whether the argument that follows these is read as code, or as a variable's
// name, whose subscript is code.
func isEvaluated(before []*syntax.Word) bool {
	for len(before) > 1 && slices.Contains([]string{"command", "builtin", "exec"}, constant(before[0])) {
		before = before[1:]
	}
	last := constant(before[len(before)-1])
	switch constant(before[0]) {
	case "eval", "trap", "alias", "unset", "read", "let", "declare", "typeset", "local", "ssh", "watch":
		return true
	case "printf", "test", "[":
		return last == "-v"
	}
	return followsDashC(constants(before))
}

// followsDashC reports whether the argument that follows these is the code of a shell's -c.
func followsDashC(before []string) bool {
	shell := slices.IndexFunc(before, isShell)
	if shell < 0 {
		return false
	}
	// The code is the first argument after -c that is not an option; later ones are $0, $1 and so on.
	code := false
	for i, text := range before[shell+1:] {
		switch previous := before[shell+i]; {
		case strings.HasPrefix(text, "-"):
			code = code || !strings.HasPrefix(text, "--") && strings.Contains(text, "c")
		case code && !strings.HasSuffix(previous, "o"):
			return false
		case !code && isScript(before[shell], text) && !takesValue(previous):
			return followsDashC(before[shell+i+2:])
		}
	}
	return code
}

// isScript reports whether an operand of shell names a script, whose own options follow.
func isScript(shell, operand string) bool {
	return operand != "" && !strings.ContainsAny(operand[:1], "+$") && !slices.Contains([]string{"ssh", "su"}, path.Base(shell))
}

// takesValue reports whether a word may be a shell's option that has a value, as -o and --rcfile do.
func takesValue(word string) bool {
	return strings.HasPrefix(word, "--") && strings.HasSuffix(word, "file") || strings.IndexAny(word, "-+") == 0 && strings.ContainsAny(word[len(word)-1:], "oO")
}

func constants(words []*syntax.Word) []string {
	texts := make([]string, len(words))
	for i, word := range words {
		texts[i] = constant(word)
	}
	return texts
}

// constant returns a word without its quotes. Expansions other than $NAME are left out.
func constant(word *syntax.Word) string {
	if word == nil {
		return ""
	}
	var text strings.Builder
	syntax.Walk(word, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.Lit:
			text.WriteString(strings.ReplaceAll(node.Value, `\`, ""))
		case *syntax.SglQuoted:
			text.WriteString(node.Value)
		case *syntax.ParamExp:
			text.WriteString("$")
		case *syntax.CmdSubst:
			return false
		}
		return true
	})
	return text.String()
}

// isWholeArgument reports whether marker, in quotes or not, is all of a word in a list of words.
func isWholeArgument(nodes []syntax.Node, marker string) bool {
	switch leaf := nodes[len(nodes)-1].(type) {
	case *syntax.Lit:
		if leaf.Value != marker {
			return false
		}
	case *syntax.SglQuoted:
		if leaf.Value != marker || leaf.Dollar {
			return false
		}
	}
	for _, node := range slices.Backward(nodes[:len(nodes)-1]) {
		switch node := node.(type) {
		case *syntax.DblQuoted:
			if len(node.Parts) != 1 {
				return false
			}
		case *syntax.Word:
			if len(node.Parts) != 1 {
				return false
			}
		case *syntax.CallExpr, *syntax.WordIter:
			return true
		case *syntax.ArrayElem:
			return node.Index == nil
		default:
			return false
		}
	}
	return false
}
