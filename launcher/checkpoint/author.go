package checkpoint

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"dispatch-slurm/launcher/launchfile"
	"dispatch-slurm/launcher/placeholder"
)

// Author is who wrote a save.
type Author struct {
	// Unit is the same in all attempts of one piece of work, whatever is changed between them. It may be empty.
	Unit string `json:"unit,omitempty"`
	// Command holds the command's words, without the resume arguments.
	Command []string `json:"command"`
}

// maxCommand bounds the bytes of a command that are kept, since it travels in a variable. A digest stands for the rest.
const maxCommand = 16 << 10

// Lasting returns the values with which to fill in an author's command. The environment is never written down, and
// the names of the run and the unit would make every command a new one, so those placeholders stay as they are.
func Lasting(values placeholder.Values) placeholder.Values {
	values.Env, values.Scalars = nil, maps.Clone(values.Scalars)
	delete(values.Scalars, "run")
	delete(values.Scalars, "unit")
	return values
}

// NewAuthor describes a unit that runs the commands, which have been filled in with [Lasting] values, with args added.
func NewAuthor(unit string, commands []launchfile.Command, args []string) *Author {
	var words []string
	for _, command := range commands {
		words = slices.Concat(words, command.Argv, bashWords(command.Bash))
	}
	words = append(words, args...)
	hideSecrets(words)
	size := 0
	for i, word := range words {
		if size += len(word) + len(`"",`); size > maxCommand {
			words = append(words[:i], Digest(strings.Join(words[i:], "\x00")))
			break
		}
		words[i] = strings.ToValidUTF8(word, "\uFFFD") // as in a record
	}
	return &Author{Unit: unit, Command: words}
}

// bashWords leaves out what only lays the text out: spaces, line breaks and lines of comment.
func bashWords(text string) []string {
	var words []string
	for line := range strings.Lines(text) {
		if !strings.HasPrefix(strings.TrimSpace(line), "#") {
			words = append(words, strings.Fields(strings.TrimSuffix(line, "\\\n"))...)
		}
	}
	return words
}

var secretName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?i)(token|secret|password|api.?key)$`) })

// hideSecrets is for roots that others can read. A value that is hidden needlessly is still compared.
func hideSecrets(words []string) {
	for i, word := range words {
		switch name, value, assigns := strings.Cut(word, "="); {
		case !secretName().MatchString(name):
		case assigns:
			words[i] = name + "=" + Digest(value)
		case strings.HasPrefix(name, "-") && i+1 < len(words) && !strings.HasPrefix(words[i+1], "--"):
			words[i+1] = Digest(words[i+1])
		}
	}
}

// Digest returns a word that stands in an author's command for text that is not to be written down.
func Digest(text string) string { return fmt.Sprintf("<%.4x>", sha256.Sum256([]byte(text))) }

// SetAuthor says whose saves the store will publish, and whose Resolve expects to find. It may be nil.
func (st *Store) SetAuthor(author *Author) { st.author = author }

// authorOf returns who wrote a save that was judged, or nil if no record tells.
func (st *Store) authorOf(s *save, v verdict) *Author {
	switch {
	case st.describes(v.publication, s):
		return v.publication.Author
	case v.beginning != nil:
		return v.beginning.Author
	}
	return nil
}

// authorOfNew is authorOf for a save that has changed while the store's own author was at work.
func (st *Store) authorOfNew(s *save) *Author {
	if earlier, _ := readRecord[publication](st, publishedFolder, s.name); st.describes(earlier, s) {
		return earlier.Author
	}
	return st.author
}

// describes reports whether a publication is of this very save, to which files may have been added since.
func (st *Store) describes(p *publication, s *save) bool {
	return p != nil && (s.keeps(p.Files, st.framework.marker(s)) ||
		!slices.ContainsFunc(p.Files, func(f file) bool { return !s.keeps(p.Files, f.Name) }))
}
