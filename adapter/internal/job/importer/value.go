package importer

import (
	"maps"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// A word is what the script says of one argument, or of a variable's value: text, and references to
// what is known only when the job runs.
type word []piece

type piece struct {
	text   string
	ref    *ref
	quoted bool     // bash does no more to it
	via    []string // the variables that it came through
}

// A ref is one expansion: $NAME, ${...}, $(...) or $((...)).
type ref struct {
	src      string
	node     syntax.Node
	name     string               // of the variable, for $NAME, ${NAME[@]}, ${NAME[*]} and ${NAME:-...}
	index    string               // @ or *
	fallback word                 // for ${NAME:-...}
	saw      map[string]*variable // what it read; nil for a variable that the job inherits
	stmt     int                  // the top-level statement that evaluates it
	perTask  bool                 // evaluated by a shell that srun starts
}

// A variable is one assignment. Its value is unknown if that depends on control flow or input.
type variable struct {
	known, array bool
	items        []word // one, unless it is an array
	stmt         int
	size         int // roughly, in bytes, with its own variables resolved
}

// maxValue bounds the work on a script whose variables double in size, line after line.
const maxValue = 32 << 10

// A scope follows one shell through its top-level statements.
type scope struct {
	text      string
	variables map[string]*variable
	unstable  names           // assigned in functions, so never known
	markers   map[string]*ref // the outer shell's expansions, in text that is read a second time
	stmt      int
	perTask   bool
}

func (s *scope) run(stmt *syntax.Stmt) {
	list := assignments(stmt)
	others := assigned(stmt)
	_, declares := stmt.Cmd.(*syntax.DeclClause)
	earlier := names{}
	for _, assign := range list {
		if !assign.Naked {
			s.assign(assign)
			// export A=1 B=$A reads the A of before.
			if declares && expanded(assign).meets(earlier) {
				s.variables[assign.Name.Value].known = false
			}
			earlier[assign.Name.Value] = true
			delete(others, assign.Name.Value)
		}
	}
	if call := callTo(stmt, ":"); call != nil && len(call.Args) == 2 {
		if w := s.word(call.Args[1]); len(w) == 1 && w[0].ref != nil && others[w[0].ref.name] {
			// : ${NAME:=default}
			s.variables[w[0].ref.name] = &variable{known: true, items: []word{w}, stmt: s.stmt}
			return
		}
	}
	for name := range others {
		s.variables[name] = &variable{stmt: s.stmt}
	}
}

func (s *scope) assign(assign *syntax.Assign) {
	name := assign.Name.Value
	old := s.variables[name]
	v := &variable{known: assign.Index == nil && !s.unstable[name], array: assign.Array != nil, stmt: s.stmt}
	if assign.Append {
		if v.known = v.known && old != nil && old.known && old.array == v.array; v.known {
			v.items = slices.Clone(old.items)
		}
	}
	switch {
	case v.array:
		for _, element := range assign.Array.Elems {
			v.known = v.known && element.Index == nil
			v.items = append(v.items, s.word(element.Value))
		}
	case len(v.items) == 1:
		v.items[0] = slices.Concat(v.items[0], s.word(assign.Value))
	default:
		v.items = []word{s.word(assign.Value)}
	}
	for _, p := range slices.Concat(v.items...) {
		v.known = v.known && (p.quoted || !pattern(`(^|:)~`).MatchString(p.text)) // someone's home
		v.size += 8 + len(p.text)
		if _, ok := p.ref.value(); ok {
			v.size += p.ref.saw[p.ref.name].size
		}
	}
	v.known = v.known && v.size <= maxValue
	s.variables[name] = v
}

func (s *scope) word(w *syntax.Word) word {
	if w == nil {
		return nil
	}
	result := s.parts(w.Parts, false)
	if len(result) > 0 && !result[0].quoted && strings.HasPrefix(result[0].text, "~/") {
		home := piece{ref: &ref{src: "$HOME", node: &syntax.Lit{}, name: "HOME", stmt: s.stmt, perTask: s.perTask}, quoted: true}
		result[0].text = result[0].text[1:]
		result = append(word{home}, result...)
	}
	return result
}

func (s *scope) parts(parts []syntax.WordPart, quoted bool) (w word) {
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			w = append(w, unescape(part.Value, quoted)...)
		case *syntax.DblQuoted:
			if len(part.Parts) == 0 {
				w = append(w, piece{quoted: true})
			}
			w = append(w, s.parts(part.Parts, true)...)
		case *syntax.SglQuoted:
			if part.Dollar && strings.Contains(part.Value, `\`) {
				w = append(w, piece{ref: s.ref(part), quoted: true})
			} else {
				w = append(w, piece{text: part.Value, quoted: true})
			}
		default:
			w = append(w, piece{ref: s.ref(part), quoted: quoted})
		}
	}
	return w
}

func unescape(text string, quoted bool) (w word) {
	for {
		before, after, found := strings.Cut(text, `\`)
		if before != "" {
			w = append(w, piece{text: before, quoted: quoted})
		}
		switch {
		case !found:
			return w
		case after == "", quoted && !strings.Contains("\n$`\"\\", after[:1]), after[0] >= 0x80:
			if quoted || after == "" {
				w = append(w, piece{text: `\`, quoted: true})
			}
			text = after
			continue
		case after[0] != '\n':
			w = append(w, piece{text: after[:1], quoted: true})
		}
		text = after[1:]
	}
}

func (s *scope) ref(node syntax.Node) *ref {
	r := &ref{src: textOf(s.text, node), node: node, saw: map[string]*variable{}, stmt: s.stmt, perTask: s.perTask}
	if outer := s.markers[r.src]; outer != nil {
		return outer
	}
	for name := range expanded(node) {
		if isPositional(name) {
			r.saw["@"] = s.variables["@"]
		}
		r.saw[name] = s.variables[name]
	}
	p, ok := node.(*syntax.ParamExp)
	if !ok || p.Param == nil || p.Excl || p.Length || p.Slice != nil || p.Repl != nil {
		return r
	}
	if p.Index != nil {
		index, _ := p.Index.(*syntax.Word)
		if index == nil || index.Lit() != "@" && index.Lit() != "*" || p.Exp != nil {
			return r
		}
		r.index = index.Lit()
	}
	switch {
	case p.Exp == nil, p.Exp.Op == syntax.ErrorUnset, p.Exp.Op == syntax.ErrorUnsetOrNull:
	case slices.Contains([]syntax.ParExpOperator{syntax.DefaultUnset, syntax.DefaultUnsetOrNull, syntax.AssignUnset, syntax.AssignUnsetOrNull}, p.Exp.Op):
		r.fallback = append(word{}, s.word(p.Exp.Word)...)
	default:
		return r
	}
	if r.name = p.Param.Value; r.name == "@" || r.name == "*" {
		r.name, r.index = "@", r.name
	}
	return r
}

// inner returns the scope of a shell that reads text, and sees only the variables that pass.
func (s *scope) inner(text string, passes func(name string) bool) *scope {
	inner := &scope{text: text, variables: maps.Clone(s.variables), stmt: s.stmt, perTask: s.perTask}
	maps.DeleteFunc(inner.variables, func(name string, _ *variable) bool { return !passes(name) })
	return inner
}

// value returns what the ref stands for, if the script says.
func (r *ref) value() (items []word, ok bool) {
	if r == nil || r.name == "" {
		return nil, false
	}
	v := r.saw[r.name]
	if v == nil || !v.known || v.array != (r.index != "") || r.fallback != nil && v.items[0].shape() == "" {
		return nil, false
	}
	return v.items, true
}

// unknown stands for a ref in a word's shape.
const unknown = "\x00"

func (w word) shape() string {
	var text strings.Builder
	for _, p := range w {
		if text.WriteString(p.text); p.ref != nil {
			text.WriteString(unknown)
		}
	}
	return text.String()
}

// literal returns the word's text, if it has no ref and nothing that bash would expand.
func (w word) literal() (string, bool) {
	return w.shape(), !slices.ContainsFunc(w, func(p piece) bool { return p.ref != nil || !p.quoted && strings.ContainsAny(p.text, "*?[{~") })
}

// only returns the word's ref, if it has nothing else.
func (w word) only() *ref {
	if w.shape() != unknown {
		return nil
	}
	return w[slices.IndexFunc(w, func(p piece) bool { return p.ref != nil })].ref
}

// from returns the word without the first n bytes of its shape.
func (w word) from(n int) word {
	for len(w) > 0 && n >= len(w[:1].shape()) {
		n, w = n-len(w[:1].shape()), w[1:]
	}
	if w = slices.Clone(w); len(w) > 0 {
		w[0].text = w[0].text[n:]
	}
	return w
}

// String returns the word much as it was typed, for messages.
func (w word) String() string {
	var text strings.Builder
	for _, p := range w {
		if text.WriteString(p.text); p.ref != nil {
			text.WriteString(p.ref.src)
		}
	}
	return text.String()
}

// variables returns those that the word came through or reads.
func (w word) variables() names {
	found := names{}
	for _, p := range w {
		for _, name := range p.via {
			found[name] = true
		}
		if p.ref != nil {
			for name := range p.ref.saw {
				found[name] = true
			}
		}
	}
	return found
}

// open replaces the word's variables whose values are known, one level deep, and splits the result as
// bash would. It reports whether there were any.
func (w word) open() (words []word, opened bool) {
	var current word
	finish := func() {
		if current != nil {
			words, current = append(words, current), nil
		}
	}
	for _, p := range w {
		items, ok := p.ref.value()
		if !ok {
			current = append(current, p)
			continue
		}
		opened = true
		via := append(slices.Clip(p.via), p.ref.name)
		asItems := p.quoted && p.ref.index == "@"
		if p.quoted && !asItems {
			current = append(current, piece{quoted: true, via: via})
		}
		for i, item := range items {
			if i > 0 && p.quoted && !asItems {
				current = append(current, piece{text: " ", quoted: true})
			} else if i > 0 {
				finish()
			}
			for _, q := range item {
				q.via = slices.Concat(via, q.via)
				if !asItems {
					q.quoted = p.quoted
				}
				if p.quoted || q.ref != nil {
					current = append(current, q)
					continue
				}
				// Of what bash does to text that it is given unquoted, only splitting and globbing remain.
				for _, part := range pattern(`[ \t\n]+|[*?\[\]]|[^ \t\n*?\[\]]+`).FindAllString(q.text, -1) {
					if strings.Trim(part, " \t\n") == "" {
						finish()
					} else {
						current = append(current, piece{text: part, quoted: !strings.ContainsAny(part, "*?[]"), via: q.via})
					}
				}
			}
		}
	}
	finish()
	return words, opened
}

// resolve opens the word for as long as that is possible.
func (w word) resolve() (done []word) {
	words, opened := w.open()
	if !opened {
		return words
	}
	for _, part := range words {
		done = append(done, part.resolve()...)
	}
	return done
}

// resolveValue is resolve for a word that bash does not split.
func (w word) resolveValue() word {
	w = slices.Clone(w)
	for i := range w {
		w[i].quoted = true
	}
	return slices.Concat(w.resolve()...)
}

// arguments is the rest of a command line. Variables are opened only as far as it is read, so that the
// program's own arguments stay as the user wrote them.
type arguments struct{ rest []word }

// peek returns the next argument with its variables resolved, or nil.
func (a *arguments) peek() word {
	for ; len(a.rest) > 0; a.rest = a.rest[1:] {
		if words := a.rest[0].resolve(); len(words) > 0 {
			return words[0]
		}
	}
	return nil
}

// take removes the next argument, and returns it as written and resolved.
func (a *arguments) take() (written, resolved word) {
	for resolved = a.peek(); resolved != nil; resolved = a.peek() {
		if len(a.rest[0].resolve()) == 1 {
			written, a.rest = a.rest[0], a.rest[1:]
			break
		}
		words, _ := a.rest[0].open()
		a.rest = append(words, a.rest[1:]...)
	}
	return written, resolved
}

// option removes the next argument, which is --name or --name=value.
func (a *arguments) option() (name string, value word, hasValue bool) {
	_, w := a.take()
	name, _, hasValue = strings.Cut(w.shape(), "=")
	if hasValue && !strings.Contains(name, unknown) {
		value = w.from(len(name) + 1)
	}
	return name, value, hasValue
}

func (a *arguments) atOption() bool { return strings.HasPrefix(a.peek().shape(), "-") }
