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
	Name string
	// Certain is false where the words only look like such a command, as another program's arguments can.
	Certain bool
	place   place // in that text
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
	if len(uses) == 0 {
		return nil
	}
	how := handsOver(items[:i], items[i])
	if how == no {
		return nil
	}
	found := make([]Reread, len(uses))
	places, err := locate(items[i], uses)
	for j, u := range uses {
		if found[j] = (Reread{Name: u.name, Certain: how == surely}); err == nil {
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
		word, how := handedOver(nodes)
		if word == nil || i >= len(uses) || slices.ContainsFunc(describe(nodes, marker).limits, func(l limit) bool { return l.where == inCode.where }) {
			return
		}
		r := Reread{Name: uses[i].name, Certain: how == surely}
		_ = visit(constant(word), prefix, func(j int, _ string, inner []syntax.Node) {
			if j == i {
				r.place = describe(inner, marker)
			}
		})
		found = append(found, r)
	})
	return found
}

type likelihood int

const (
	no likelihood = iota
	perhaps
	surely
)

// handedOver follows the nodes up from a placeholder, and returns the word around it that a shell reads.
func handedOver(nodes []syntax.Node) (*syntax.Word, likelihood) {
	var printed *syntax.Word
	for i := len(nodes) - 2; i >= 0; i-- {
		switch node := nodes[i].(type) {
		case *syntax.Redirect:
			if word, ok := nodes[i+1].(*syntax.Word); ok && (word == node.Hdoc || node.Op == syntax.WordHdoc) {
				printed = word
			}
		case *syntax.BinaryCmd:
			call, ok := node.Y.Cmd.(*syntax.CallExpr)
			if ok && printed != nil && nodes[i+1] == syntax.Node(node.X) && (node.Op == syntax.Pipe || node.Op == syntax.PipeAll) {
				if how := runsInput(constants(call.Args)); how != no {
					return printed, how
				}
			}
		case *syntax.CallExpr:
			word, _ := nodes[i+1].(*syntax.Word)
			at := slices.Index(node.Args, word)
			if at < 1 {
				continue
			}
			before := constants(node.Args[:at])
			if how := handsOver(before, constant(word)); how != no {
				return word, how
			}
			if _, isFile := nodes[i+2].(*syntax.ProcSubst); isFile && printed != nil {
				if how := runsInput(before); how != no {
					return printed, how
				}
			}
			if before[0] == "echo" || before[0] == "printf" {
				printed = word
			}
		}
	}
	return nil, no
}

// program returns the index of one of names in a command, if it is the program or stands behind
// wrappers. Their options are not known, so the word after one may be its value or the program.
func program(words []string, names ...string) (int, likelihood) {
	wrappers := []string{"builtin", "command", "env", "exec", "nice", "nohup", "setsid", "srun", "sshpass", "stdbuf", "sudo", "time", "timeout", "xargs"}
	how, afterOption := surely, false
	for i, word := range words {
		isOption := strings.HasPrefix(word, "-")
		switch name := path.Base(word); {
		case !isOption && slices.Contains(names, name):
			if afterOption {
				how = perhaps
			}
			return i, how
		case slices.Contains(wrappers, name):
		case i == 0 || name == "rsync":
			return -1, no
		case isOption, strings.Contains(word, "="), isInteger(strings.TrimRight(word, "smhd")):
		case afterOption, word == "", word[0] == '$', isInteger(word[:1]):
			how = perhaps
		default:
			return -1, no
		}
		afterOption = isOption && word != "--" && !strings.ContainsAny(word, "=0123456789")
	}
	return -1, no
}

// handsOver says whether a command that starts with before gives word to a shell.
func handsOver(before []string, word string) likelihood {
	if at, how := program(before, "ssh"); how != no {
		// The host is the first word that is neither an option nor an option's value.
		for i := at + 1; i < len(before); i++ {
			if !strings.HasPrefix(before[i], "-") && !strings.HasPrefix(before[i-1], "-") {
				return how
			}
		}
		return perhaps
	}
	if _, how := program(before, "sbatch"); how != no && (before[len(before)-1] == "--wrap" || strings.HasPrefix(word, "--wrap=")) {
		return how
	}
	if followsDashC(before) {
		at, how := program(before, shellsAnd("su")...)
		if how == no || slices.ContainsFunc(before[at+1:], isShell) {
			return perhaps
		}
		return how
	}
	// These have options under which no shell runs.
	_, how := program(before, "pdsh", "clush", "watch")
	return min(how, perhaps)
}

// runsInput says whether a command is a shell that has not been given its code, and so runs its
// standard input, or the file that follows.
func runsInput(words []string) likelihood {
	if len(words) == 1 && words[0] == "." {
		return surely
	}
	at, how := program(words, shellsAnd("ssh", "sbatch", "source")...)
	if how == no {
		return no
	}
	var operands []string
	for i, word := range words[at+1:] {
		switch previous := words[at+i]; {
		case word == "-s" && len(operands) == 0:
			return how
		case strings.HasPrefix(word, "-"), word == "/dev/stdin", strings.HasPrefix(previous, "-") && strings.HasSuffix(previous, "o"):
		default:
			operands = append(operands, word)
		}
	}
	switch remote := path.Base(words[at]) == "ssh"; {
	case len(operands) == 0, remote && len(operands) == 1:
		return how
	case remote && runsInput(operands[1:]) != no:
		return min(how, runsInput(operands[1:]))
	case remote && slices.Contains(words[at:], "-s"):
		return perhaps
	}
	return no
}
