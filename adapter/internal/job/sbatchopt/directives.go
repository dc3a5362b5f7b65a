package sbatchopt

import (
	"fmt"
	"strings"

	"dispatch-slurm/adapter/internal/job/plan"
)

// Directive is one option of a script.
type Directive struct {
	plan.Option
	Line    int
	Comment string // what followed its line's last option, without the #
}

// Remark is something to say about a line.
type Remark struct {
	Line int
	Text string
}

func (r *Remark) Error() string { return fmt.Sprintf("line %d: %s", r.Line, r.Text) }

// Header is what sbatch reads of a script.
type Header struct {
	Directives []Directive
	// Lines counts the lines before the first command.
	Lines int
	// Remarks are about lines that do not do what they seem to.
	Remarks []Remark
}

const space = " \t\r\v\f"

// ReadHeader reads a script's directives as sbatch does. It differs in one thing: a blank to fill in,
// such as <your account>, is one word. Errors are of type *Remark.
func ReadHeader(script string) (*Header, error) {
	h := &Header{}
	var words []string
	var lines []int
	comments := map[int]string{}
	for line := range strings.Lines(script) {
		line = strings.TrimSuffix(line, "\n")
		if text := strings.Trim(line, space); text != "" && text[0] != '#' {
			break
		}
		h.Lines++
		rest, ok := CutMarker(line)
		if !ok {
			if reason := nearMiss(line); reason != "" {
				h.Remarks = append(h.Remarks, Remark{h.Lines, fmt.Sprintf("Slurm ignores %q, since %s; it stays a comment", strings.Trim(line, space), reason)})
			}
			continue
		}
		found, comment, err := splitDirective(rest)
		if err != nil {
			return nil, &Remark{h.Lines, err.Error()}
		}
		comments[h.Lines] = comment
		for _, word := range found {
			words, lines = append(words, word), append(lines, h.Lines)
		}
	}
	// sbatch parses the words of all lines as one command line.
	for i := 0; i < len(words); {
		if blankLength(words[i]) == len(words[i]) {
			h.Remarks = append(h.Remarks, Remark{lines[i], words[i] + " is a blank for whole options; add yours to resources or sbatch"})
			i++
			continue
		}
		options, used, err := Next(words[i:])
		if err != nil {
			if strings.ContainsAny(words[i], "\u00a0\u202f\u2013\u2014") {
				err = fmt.Errorf("%w; it has a no-break space or a typographic dash, so type it again", err)
			}
			return nil, &Remark{lines[i], fmt.Sprintf("sbatch refuses this directive: %v", err)}
		}
		last := lines[i+used-1]
		if last != lines[i] {
			h.Remarks = append(h.Remarks, Remark{lines[i], fmt.Sprintf("%s has no value, so sbatch takes %q from line %d for it", words[i], words[i+1], last)})
		}
		for _, option := range options {
			h.Directives = append(h.Directives, Directive{Option: option, Line: lines[i]})
		}
		if i += used; i == len(words) || lines[i] != last {
			h.Directives[len(h.Directives)-1].Comment = comments[last]
		}
	}
	return h, nil
}

// CutMarker returns what follows #SBATCH, or its old name #SLURM, at the very start of a line.
func CutMarker(line string) (rest string, ok bool) {
	if rest, ok := strings.CutPrefix(line, "#SBATCH"); ok {
		return rest, true
	}
	// sbatch refuses prose after #SLURM, which can only have been meant as a comment.
	rest, ok = strings.CutPrefix(line, "#SLURM")
	return rest, ok && strings.HasPrefix(strings.TrimLeft(rest, space), "-")
}

// nearMiss says why a comment that looks like a directive is not one. ##SBATCH is taken as deliberate.
func nearMiss(line string) string {
	fields := strings.Fields(strings.TrimPrefix(strings.TrimLeft(line, space), "#"))
	switch {
	case len(fields) < 2 || !strings.HasPrefix(fields[1], "-") || !strings.EqualFold(strings.TrimLeft(fields[0], "!$"), "SBATCH"):
		return ""
	case line[0] != '#':
		return "it is indented"
	case fields[0] == "sbatch" && line[1] == ' ':
		return "" // an example of how to submit
	}
	return "it does not start with exactly #SBATCH"
}

// splitDirective follows sbatch's rules, which are not the shell's: a backslash escapes within either
// kind of quotes, # starts a comment in the middle of a word, and an empty word ends the line.
func splitDirective(text string) (words []string, comment string, err error) {
	for {
		text = strings.TrimLeft(text, space)
		if first, _, _ := strings.Cut(strings.ToLower(text), " "); strings.HasPrefix(text, ":") || first == "hetjob" || first == "packjob" {
			return nil, "", fmt.Errorf("%q makes this a heterogeneous job, which dispatch cannot run; submit it with sbatch, or split it into stages", first)
		}
		var word string
		if word, text, err = cutWord(text); err != nil {
			return nil, "", err
		}
		if word == "" {
			_, comment, _ = strings.Cut(text, "#")
			return words, strings.Trim(comment, space), nil
		}
		words = append(words, word)
	}
}

func cutWord(text string) (word, rest string, err error) {
	var out strings.Builder
	var quote byte
	for ; text != ""; text = text[1:] {
		switch c := text[0]; {
		case c == '\\':
			if len(text) > 1 {
				text = text[1:]
				out.WriteByte(text[0])
			}
		case quote != 0 && c == quote:
			quote = 0
		case quote != 0:
			out.WriteByte(c)
		case c == '"' || c == '\'':
			quote = c
		case c == '#' || strings.IndexByte(space, c) >= 0:
			return out.String(), text, nil
		case blankLength(text) > 0:
			out.WriteString(text[:blankLength(text)])
			text = text[blankLength(text)-1:]
		default:
			out.WriteByte(c)
		}
	}
	if quote != 0 {
		return "", "", fmt.Errorf("sbatch refuses this directive: its %c is not closed", quote)
	}
	return out.String(), "", nil
}

// blankLength returns the length of the <blank> or {{ blank }} that starts text, or 0.
func blankLength(text string) int {
	for _, pair := range [][2]string{{"<", ">"}, {"{{", "}}"}, {"{ ", "}"}} {
		if rest, ok := strings.CutPrefix(text, pair[0]); ok {
			if end := strings.IndexAny(rest, "<>{}#\\\""); end > 0 && strings.HasPrefix(rest[end:], pair[1]) {
				return len(pair[0]) + end + len(pair[1])
			}
		}
	}
	return 0
}
