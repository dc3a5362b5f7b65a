package importer

import (
	"errors"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"mvdan.cc/sh/v3/syntax"

	"dispatch-slurm/adapter/internal/job/sbatchopt"
	"dispatch-slurm/launcher/placeholder"
)

// maxSource leaves room for indentation within the 4 MiB of a job file.
const maxSource = 1 << 20

// source is a script that has been read.
type source struct {
	text   string
	header *sbatchopt.Header
	body   int // the offset after the last directive, or after the first line
	stmts  []*syntax.Stmt

	interpreter string   // the interpreter, unless bash can stand in for it
	shellFlags  []string // of the first line
	blank       string   // the name of the empty var that defuses the script's own {{...}}, if it needs one
	notes       notes
}

var patterns sync.Map

// pattern compiles an expression on its first use.
func pattern(expression string) *regexp.Regexp {
	compiled, ok := patterns.Load(expression)
	if !ok {
		compiled = regexp.MustCompile(expression)
		patterns.Store(expression, compiled)
	}
	return compiled.(*regexp.Regexp)
}

func readSource(data []byte) (*source, error) {
	s := &source{}
	if err := s.decode(data); err != nil {
		return nil, err
	}
	s.defuse()
	if err := s.readFirstLine(); err != nil {
		return nil, err
	}
	var err error
	if s.header, err = sbatchopt.ReadHeader(s.text); err != nil {
		return nil, err
	}
	for _, remark := range s.header.Remarks {
		s.notes.add(remark.Line, warning, "%s", remark.Text)
	}
	offset, line := 0, 0
	for text := range strings.Lines(s.text) {
		offset, line = offset+len(text), line+1
		if _, ok := sbatchopt.CutMarker(text); ok && line <= s.header.Lines {
			s.body = offset
		}
		if stray := pattern(`^((?:\x1b\[[\d;]*m|[\x{a0}\x{200b}\x{feff}])+)#SBATCH`).FindStringSubmatch(text); stray != nil {
			return nil, problemf(line, "the invisible %+q in front of #SBATCH makes this line a command; delete it", stray[1])
		}
		if other := pattern(`^#(PBS|BSUB)\s`).FindStringSubmatch(text); other != nil && !strings.Contains(s.text, "--ignore-pbs") {
			s.notes.add(line, warning, "sbatch also obeys #%s lines, and this one is not converted; add its option to resources or sbatch", other[1])
		}
	}
	if s.interpreter != "" {
		return s, nil
	}
	file, err := parse(s.text)
	if err != nil {
		return nil, err
	}
	if s.stmts = file.Stmts; len(s.stmts) == 0 {
		return nil, problemf(1, "the script has no command; give the script that you pass to sbatch")
	}
	s.checkCommands(file)
	s.warnOfCutCommands(file)
	return s, nil
}

func (s *source) decode(data []byte) error {
	if len(data) > maxSource {
		return problemf(1, "the script is larger than the limit of %d MiB; keep data in files of its own", maxSource>>20)
	}
	data, _, err := transform.Bytes(textunicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return problemf(1, "cannot decode the script: %v; save it as UTF-8", err)
	}
	s.text = pattern(`\r+\n`).ReplaceAllString(string(data), "\n")
	if !strings.Contains(s.text, "\n") {
		s.text = strings.ReplaceAll(s.text, "\r", "\n")
	}
	if s.text != string(data) {
		s.notes.add(0, changed, "the line ends are now Unix ones, which sbatch and bash need")
	}
	for i, line := range strings.Split(s.text, "\n") {
		if !utf8.ValidString(line) || strings.Contains(line, "\x00") {
			return problemf(i+1, "this line has a NUL byte, or is not UTF-8 text; save the script with the encoding UTF-8")
		}
	}
	s.text = strings.TrimSuffix(s.text, "\n") + "\n"
	return nil
}

// unusedName returns base, lengthened until the script does not contain it.
func (s *source) unusedName(base, before string) string {
	for strings.Contains(s.text, before+base) {
		base += "_"
	}
	return base
}

// defuse keeps dispatch from replacing the script's own {{name}}, by putting an empty placeholder inside.
func (s *source) defuse() {
	blank := s.unusedName("nothing", "{{")
	for _, name := range placeholder.Names(s.text) {
		if slices.Contains([]string{"name", "index", "run", "unit"}, name) || strings.HasPrefix(name, "env.") {
			s.notes.add(s.lineOf("{{"+name+"}}"), changed, "dispatch would replace {{%s}}, so it is written {{{{%s}}%[1]s}}, which gives the same text", name, blank)
			s.text, s.blank = strings.ReplaceAll(s.text, "{{"+name+"}}", "{{{{"+blank+"}}"+name+"}}"), blank
		}
	}
}

func (s *source) readFirstLine() error {
	match := pattern(`^\s*(?:#[ \t]*!|!#)[ \t]*(/?(?:[\w.-]+/)+[\w.-]+.*|bash.*)\n`).FindStringSubmatch(s.text)
	if match == nil {
		s.notes.add(1, warning, "the script does not start with #!, so sbatch would refuse it; it is read as bash")
		return nil
	}
	if !strings.HasPrefix(s.text, "#!") {
		s.notes.add(1, warning, "the script does not start with exactly #!, so sbatch would refuse it; it is read as if it did")
		// What stands there must be a comment to the reader of directives.
		s.text = strings.Replace(match[0], "!#", "#!", 1) + s.text[len(match[0]):]
	}
	s.body = len(match[0])
	command, _, _ := strings.Cut(match[1], "#")
	words := strings.Fields(command)
	for len(words) > 1 && (path.Base(words[0]) == "env" || words[0] == "-S") {
		words = words[1:]
	}
	s.shellFlags = words[1:]
	switch name := path.Base(words[0]); name {
	case "bash":
	case "sh", "dash":
		s.notes.add(1, changed, "the script now runs under bash, and not %s", words[0])
	case "zsh", "ksh":
		s.interpreter = words[0]
		return nil
	default:
		return problemf(1, "this is a script for %s, and import reads bash; name it in a job file, as in command: [%s, FILE]", name, words[0])
	}
	for _, flag := range s.shellFlags {
		if !pattern(`^(--login|-[aeluvx]*o?|--|pipefail)$`).MatchString(flag) {
			s.notes.add(1, dropped, "bash's option %s has no counterpart in a job file", flag)
		}
	}
	return nil
}

// flagLetters returns the one-letter options of the first line.
func (s *source) flagLetters() (letters string) {
	for _, flag := range s.shellFlags {
		if flag == "--login" {
			letters += "l"
		} else if pattern(`^-[a-z]+$`).MatchString(flag) {
			letters += flag[1:]
		}
	}
	return letters
}

// login does what bash -l does. A failure in these files never stopped a script.
const login = `[ ! -r /etc/profile ] || source /etc/profile || true
for profile in ~/.bash_profile ~/.bash_login ~/.profile; do
  if [ -r "$profile" ]; then source "$profile" || true; break; fi
done
unset profile
`

// preamble returns bash that has the effect of the first line's options, errexit and pipefail apart.
func (s *source) preamble() (text string) {
	letters := s.flagLetters()
	if strings.Contains(letters, "l") {
		text = "# As bash -l would.\n" + login
	}
	if set := pattern(`[^auvx]`).ReplaceAllString(letters, ""); set != "" {
		text += "set -" + set + "\n"
	}
	return text
}

func parse(text string) (*syntax.File, error) {
	file, err := placeholder.ParseBash(text)
	// The parser refuses "A"=b in an array. "A="b is the same word, and leaves every offset as it is.
	for range 100 {
		bad, ok := errors.AsType[syntax.ParseError](err)
		at := int(bad.Pos.Offset())
		if !ok || at < 1 || at >= len(text) || !pattern(`^["']=`).MatchString(text[at-1:]) {
			break
		}
		text = text[:at-1] + "=" + text[at-1:at] + text[at+1:]
		file, err = placeholder.ParseBash(text)
	}
	if bad, ok := errors.AsType[syntax.ParseError](err); ok {
		hint := ""
		if lines := strings.Split(text, "\n"); int(bad.Pos.Line()) <= len(lines) && bad.Pos.Line() > 0 {
			if blank := blankIn(lines[bad.Pos.Line()-1]); blank != "" {
				hint = "; fill in " + blank + " first"
			}
		}
		return nil, problemf(int(bad.Pos.Line()), "this is not valid bash: %s%s", bad.Text, hint)
	}
	if bad, ok := errors.AsType[syntax.LangError](err); ok {
		return nil, problemf(int(bad.Pos.Line()), "this is not valid bash: it has %s", bad.Feature)
	}
	if err != nil {
		return nil, problemf(1, "this is not valid bash: %v", err)
	}
	return file, nil
}

// blankIn returns the first <blank> in text that is there to be filled in.
func blankIn(text string) string { return pattern(`<[A-Za-z][\w .'/@-]*>`).FindString(text) }

// checkCommands warns of what looks like a directive or a blank in the body.
func (s *source) checkCommands(file *syntax.File) {
	syntax.Walk(file, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.Comment:
			if line := lineOf(node); line > s.header.Lines && pattern(`^SBATCH\s+-`).MatchString(node.Text) {
				s.notes.add(line, warning, "Slurm ignores \"#%s\", since it follows the command on line %d; it stays a comment", strings.TrimSpace(node.Text), s.header.Lines+1)
			}
		case *syntax.Redirect:
			if rest := s.text[node.OpPos.Offset():]; node.Op == syntax.RdrIn {
				if blank := blankIn(rest[:min(len(rest), 80)]); blank != "" && strings.HasPrefix(rest, blank) {
					s.notes.add(lineOf(node), warning, "%s looks like a blank to fill in, and bash takes it for a redirection", blank)
				}
			}
		}
		return true
	})
}

// lineOf returns the first line that has text outside a comment, or 0.
func (s *source) lineOf(text string) int {
	for i, line := range strings.Split(s.text, "\n") {
		if strings.Contains(line, text) && !strings.HasPrefix(strings.TrimSpace(line), "#") {
			return i + 1
		}
	}
	return 0
}

func trimBlankLines(text string) string {
	if strings.TrimSpace(text) == "" {
		return ""
	}
	text = pattern(`^([ \t]*\n)+`).ReplaceAllString(text, "")
	return pattern(`(\n[ \t]*)+$`).ReplaceAllString(text, "") + "\n"
}

// options are bash's. dispatch turns on errexit and pipefail, which a script starts without, and does not
// carry nounset from setup to the other shells.
type options struct{ errexit, pipefail, nounset bool }

func (s *source) firstLineOptions() options {
	letters := s.flagLetters()
	return options{
		errexit: strings.Contains(letters, "e"), pipefail: slices.Contains(s.shellFlags, "pipefail"),
		nounset: strings.Contains(letters, "u") || slices.Contains(s.shellFlags, "nounset"),
	}
}

func (o options) restore() string {
	switch {
	case o.errexit && o.pipefail:
		return ""
	case o.errexit:
		return "set +o pipefail\n"
	case o.pipefail:
		return "set +e\n"
	}
	return "set +e +o pipefail\n"
}

// after returns the options after a statement, and whether it is a plain "set".
func (o options) after(stmt *syntax.Stmt) (options, bool) {
	call, ok := stmt.Cmd.(*syntax.CallExpr)
	if !ok || commandName(call) != "set" {
		return o, false
	}
	for i, arg := range call.Args[1:] {
		switch word, on := arg.Lit(), strings.HasPrefix(call.Args[i].Lit(), "-"); {
		case word == "--":
			return o, false
		case word == "errexit":
			o.errexit = on
		case word == "pipefail":
			o.pipefail = on
		case word == "nounset":
			o.nounset = on
		case pattern(`^[-+][a-zA-Z]+$`).MatchString(word):
			if strings.Contains(word, "e") {
				o.errexit = word[0] == '-'
			}
			if strings.Contains(word, "u") {
				o.nounset = word[0] == '-'
			}
		}
	}
	return o, true
}

// initialOptions returns the options that are in force when the first real command runs.
func (s *source) initialOptions() options {
	o := s.firstLineOptions()
	for _, stmt := range s.stmts {
		next, isSet := o.after(stmt)
		if !isSet {
			break
		}
		o = next
	}
	return o
}
