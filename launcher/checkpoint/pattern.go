package checkpoint

import (
	"path"
	"regexp"
	"strconv"
	"strings"
)

// A pattern has one segment for each level below the root.
type pattern []segment

// A segment matches one file name. In its text, * stands for anything and {step} for digits.
type segment struct {
	text    string
	matcher *regexp.Regexp // nil for a plain name
	folder  bool           // a plain file does not match
}

// parsePattern takes text in which launchfile found no fault.
func parsePattern(text string) pattern {
	var parsed pattern
	for part := range strings.SplitSeq(path.Clean(text), "/") {
		s := segment{text: part}
		if strings.ContainsAny(part, "*{") {
			// The star is lazy so that it leaves all of a number to {step}.
			expression := strings.NewReplacer(`\*`, `.*?`, `\{step\}`, `([0-9]+)`).Replace(regexp.QuoteMeta(part))
			s.matcher = regexp.MustCompile(`(?s)^` + expression + `$`)
		}
		parsed = append(parsed, s)
	}
	parsed[len(parsed)-1].folder = strings.HasSuffix(text, "/")
	return parsed
}

// match reports whether name fits, and the step in it. As in a shell, a leading dot must be spelt out.
func (s segment) match(name string) (step int64, ok bool) {
	if s.matcher == nil {
		return UnknownStep, name == s.text
	}
	if name == stateFolder || strings.HasPrefix(name, ".") && !strings.HasPrefix(s.text, ".") {
		return UnknownStep, false
	}
	groups := s.matcher.FindStringSubmatch(name)
	if len(groups) < 2 {
		return UnknownStep, groups != nil
	}
	step, err := strconv.ParseInt(groups[1], 10, 64)
	return step, err == nil
}

// match does the same for a path relative to the root.
func (p pattern) match(name string) (step int64, ok bool) {
	parts := strings.Split(name, "/")
	if len(parts) != len(p) {
		return UnknownStep, false
	}
	step = UnknownStep
	for i, part := range parts {
		found, ok := p[i].match(part)
		if !ok {
			return UnknownStep, false
		}
		step = max(step, found)
	}
	return step, true
}
