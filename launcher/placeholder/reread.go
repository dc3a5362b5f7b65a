package placeholder

import (
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// A Reread is a placeholder in text that a command hands to a shell. Its value is not quoted for that
// shell, since the author may mean it as code.
type Reread struct {
	Name  string
	place place // in that text
}

// IsData reports whether the shell would take the value as it is, in one word.
func (r Reread) IsData(value string) bool {
	isPlain := !strings.ContainsFunc(value, func(c rune) bool { return c < 0x80 && !only(string(c), "@%+=:,./-^#~") }) && strings.IndexAny(value, "#~") != 0
	inQuotes := (r.place.quoting == single || r.place.quoting == double) && len(r.place.limits) == 0
	return isPlain || inQuotes && r.place.escape(value) == value
}

// RereadInArgv returns the placeholders in items[i] if a shell reads that item, as in bash -c.
func RereadInArgv(items []string, i int) []Reread {
	uses := scan(items[i])
	if len(uses) == 0 || !handsOver(items[:i], items[i]) {
		return nil
	}
	found := make([]Reread, len(uses))
	places, err := locate(items[i], uses)
	for j, u := range uses {
		if found[j].Name = u.name; err == nil {
			found[j].place = places[j]
		}
	}
	return found
}

// RereadInBash returns the placeholders that s hands to another shell, less those whose values
// [Values.Bash] limits for that reason. It knows the usual forms, and cannot know all.
func RereadInBash(s string) (found []Reread) {
	uses := scan(s)
	if len(uses) == 0 {
		return nil
	}
	masked, prefix := mask(s, uses)
	// Bash reports text that cannot be parsed, and in such a second text no quotes count.
	_ = visit(masked, prefix, func(i int, marker string, nodes []syntax.Node) {
		word := handedOver(nodes)
		if word == nil || i >= len(uses) || slices.ContainsFunc(describe(nodes, marker).limits, func(l limit) bool { return l.where == inCode.where }) {
			return
		}
		r := Reread{Name: uses[i].name}
		_ = visit(constant(word), prefix, func(j int, _ string, inner []syntax.Node) {
			if j == i {
				r.place = describe(inner, marker)
			}
		})
		found = append(found, r)
	})
	return found
}

// handedOver follows the nodes up from a placeholder, and returns the word around it that a shell reads.
func handedOver(nodes []syntax.Node) *syntax.Word {
	var printed *syntax.Word
	for i := len(nodes) - 2; i >= 0; i-- {
		switch node := nodes[i].(type) {
		case *syntax.Redirect:
			if word, ok := nodes[i+1].(*syntax.Word); ok && (word == node.Hdoc || node.Op == syntax.WordHdoc) {
				printed = word
			}
		case *syntax.BinaryCmd:
			call, ok := node.Y.Cmd.(*syntax.CallExpr)
			if ok && printed != nil && nodes[i+1] == syntax.Node(node.X) && (node.Op == syntax.Pipe || node.Op == syntax.PipeAll) && runsInput(constants(call.Args)) {
				return printed
			}
		case *syntax.CallExpr:
			word, _ := nodes[i+1].(*syntax.Word)
			at := slices.Index(node.Args, word)
			if at < 1 {
				continue
			}
			before := constants(node.Args[:at])
			_, isFile := nodes[i+2].(*syntax.ProcSubst)
			switch {
			case handsOver(before, constant(word)):
				return word
			case isFile && printed != nil && runsInput(before):
				return printed
			case before[0] == "echo" || before[0] == "printf":
				printed = word
			}
		}
	}
	return nil
}

// program returns the index of one of names in a command, if it is the program or stands behind a
// wrapper, or -1.
func program(words []string, names ...string) int {
	wrappers := []string{"builtin", "command", "env", "exec", "nice", "nohup", "setsid", "srun", "sshpass", "stdbuf", "sudo", "time", "timeout", "xargs"}
	i := slices.IndexFunc(words, func(word string) bool { return slices.Contains(names, path.Base(word)) })
	if i > 0 && (!slices.Contains(wrappers, path.Base(words[0])) || slices.Contains(words[:i], "rsync")) {
		return -1
	}
	return i
}

// handsOver reports whether a command that starts with before gives word to a shell.
func handsOver(before []string, word string) bool {
	return followsDashC(before) || program(before, "ssh", "pdsh", "clush", "watch", "eval") >= 0 ||
		program(before, "sbatch") >= 0 && (before[len(before)-1] == "--wrap" || strings.HasPrefix(word, "--wrap="))
}

// runsInput reports whether a command is a shell that has not been given its code, and so runs its
// standard input, or the file that follows.
func runsInput(words []string) bool {
	if len(words) == 1 && words[0] == "." {
		return true
	}
	at := program(words, "sh", "bash", "dash", "zsh", "ksh", "ssh", "sbatch", "source", "$SHELL")
	if at < 0 {
		return false
	}
	var operands []string
	for i, word := range words[at+1:] {
		switch previous := words[at+i]; {
		case word == "-s":
			return true
		case strings.HasPrefix(word, "-"), word == "/dev/stdin", strings.HasPrefix(previous, "-") && strings.HasSuffix(previous, "o"):
		default:
			operands = append(operands, word)
		}
	}
	if path.Base(words[at]) == "ssh" && len(operands) > 0 {
		return len(operands) == 1 || runsInput(operands[1:])
	}
	return len(operands) == 0
}
