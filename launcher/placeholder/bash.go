package placeholder

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// Bash replaces the placeholders in bash text, quoting each value for the place where it stands, so
// that bash reads it as data. Where no quoting can promise that (arithmetic, eval, bash -c and the
// like), only values that are harmless there are accepted. Placeholders in comments stay.
//
// Values are not followed through variables, files or other programs: x={{a}}; eval "$x" runs what it says.
// [RereadInBash] finds more places of that kind, in which Bash accepts any value.
func (v Values) Bash(s string) (string, error) {
	uses := v.known(s)
	if len(uses) == 0 {
		return s, nil
	}
	places, err := locate(s, uses)
	if err != nil {
		return "", err
	}
	var out strings.Builder
	at := 0
	starts := make([]int, len(uses))
	for i, u := range uses {
		text, err := v.quote(u, places[i], s)
		if err != nil {
			return "", fmt.Errorf("line %d: %w", lineOf(s, u), err)
		}
		out.WriteString(s[at:u.start])
		starts[i] = out.Len()
		out.WriteString(text)
		at = u.end
	}
	result := out.String() + s[at:]
	for i, u := range uses {
		for _, delimiter := range places[i].delimiters {
			if endsDocument(result, starts[i], delimiter) {
				return "", fmt.Errorf("line %d: the value of %s would end the here-document; choose another word than %s", lineOf(s, u), u, delimiter)
			}
		}
	}
	return result, nil
}

func lineOf(s string, u use) int { return 1 + strings.Count(s[:u.start], "\n") }

// endsDocument reports whether the line around s[at] is the delimiter, alone or with its continuations.
func endsDocument(s string, at int, delimiter string) bool {
	for _, join := range []string{"\\\n", ""} {
		before, after := strings.ReplaceAll(s[:at], "\\\n", join), strings.ReplaceAll(s[at:], "\\\n", join)
		rest, _, _ := strings.Cut(after, "\n")
		if strings.TrimLeft(before[strings.LastIndexByte(before, '\n')+1:]+rest, "\t") == delimiter {
			return true
		}
	}
	return false
}

// mask returns s with a name in place of each use, and what those names start with.
func mask(s string, uses []use) (masked, prefix string) {
	prefix = "PLACEHOLDER"
	for strings.Contains(s, prefix) {
		prefix += "X"
	}
	var out strings.Builder
	at := 0
	for i, u := range uses {
		fmt.Fprintf(&out, "%s%s%d_", s[at:u.start], prefix, i)
		at = u.end
	}
	return out.String() + s[at:], prefix
}

// visit parses masked text, and calls found with each name in it: its number, itself, and the nodes from
// the file down to it.
func visit(masked, prefix string, found func(i int, marker string, path []syntax.Node)) error {
	file, err := ParseBash(masked)
	if parse, ok := errors.AsType[syntax.ParseError](err); ok {
		err = fmt.Errorf("line %d: %s", parse.Pos.Line(), parse.Text)
	}
	if err != nil {
		return err
	}
	var path []syntax.Node
	syntax.Walk(file, func(node syntax.Node) bool {
		if node == nil {
			path = path[:len(path)-1]
			return true
		}
		path = append(path, node)
		text := ""
		switch node := node.(type) {
		case *syntax.Lit:
			text = node.Value
		case *syntax.SglQuoted:
			text = node.Value
		case *syntax.Comment:
			text = node.Text
		}
		for _, piece := range strings.Split(text, prefix)[1:] {
			number, _, _ := strings.Cut(piece, "_")
			if i, err := strconv.Atoi(number); err == nil && i >= 0 {
				found(i, prefix+number+"_", path)
			}
		}
		return true
	})
	return nil
}

// locate finds where each use stands in s.
func locate(s string, uses []use) ([]place, error) {
	places := make([]place, len(uses))
	masked, prefix := mask(s, uses)
	err := visit(masked, prefix, func(i int, marker string, path []syntax.Node) {
		if i < len(places) {
			places[i] = describe(path, marker)
		}
	})
	if err != nil {
		return nil, fmt.Errorf("cannot replace %s in text that is not valid bash: %w", uses[0], err)
	}
	return places, nil
}

// quote returns the text that stands for u, which is in s at p.
func (v Values) quote(u use, p place, s string) (string, error) {
	before, after := s[:u.start], s[u.end:]
	switch backslashes := len(before) - len(strings.TrimRight(before, `\`)); {
	case p.quoting == comment:
		return u.String(), nil
	case p.quoting == nowhere:
		return "", fmt.Errorf("%s cannot stand here; assign it to a variable first", u)
	case backslashes > 0 && len(p.backticks) > 0, backslashes%2 == 1 && p.quoting != single && p.quoting != literalDocument:
		return "", fmt.Errorf("%s follows a backslash; remove it, or double it", u)
	}
	values, isList := v.Lists[u.name]
	if !isList || !p.wholeArgument || len(values) == 0 {
		value, err := v.one(u)
		if err != nil {
			return "", err
		}
		values = []string{value}
	}
	words := make([]string, len(values))
	for i, value := range values {
		if strings.Contains(value, "\x00") {
			return "", fmt.Errorf("the value of %s holds a NUL byte, which bash cannot carry", u)
		}
		for _, limit := range p.limits {
			if !limit.accepts(value) {
				return "", fmt.Errorf("%s stands %s, where the value %q would not be plain data; %s", u, limit.where, value, limit.advice)
			}
		}
		words[i] = p.escape(value)
		// Quotes would turn {1..{{n}}} off.
		if p.quoting == unquoted && isInteger(value) && (strings.HasSuffix(before, "..") && strings.HasPrefix(after, "}") ||
			strings.HasPrefix(after, "..") && (strings.HasSuffix(before, "{") || strings.HasSuffix(before, ".."))) {
			words[i] = value
		}
	}
	text := strings.Join(words, map[quoting]string{unquoted: " ", single: "' '", double: `" "`}[p.quoting])
	for _, inQuotes := range slices.Backward(p.backticks) {
		text = backslashed(text, "\\`")
		if inQuotes {
			text = backslashed(text, `"`)
		}
	}
	return text, nil
}

func (p place) escape(value string) string {
	inSingle := strings.ReplaceAll(value, "'", `'\''`)
	switch p.quoting {
	case unquoted:
		return "'" + inSingle + "'"
	case single:
		return inSingle
	case dollarSingle:
		return "''" + inSingle + "'$'"
	case double:
		// In an array's double quotes, bash lets its own escape for these two bytes through.
		value = strings.NewReplacer("\x01", "\"'\x01'\"", "\x7f", "\"'\x7f'\"").Replace(backslashed(value, "\\\"$`"))
		if p.afterName {
			return `""` + value
		}
		return value
	case pattern:
		return `"` + value + `"`
	case document:
		if p.afterName {
			// Quotes mean nothing here, so an expansion to nothing ends the name.
			return "${0:+}" + backslashed(value, "\\$`")
		}
		return backslashed(value, "\\$`")
	default:
		return value
	}
}

func backslashed(s, special string) string {
	var out strings.Builder
	for i := range len(s) {
		if strings.IndexByte(special, s[i]) >= 0 {
			out.WriteByte('\\')
		}
		out.WriteByte(s[i])
	}
	return out.String()
}
