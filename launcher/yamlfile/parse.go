package yamlfile

import (
	"errors"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// Parse reads one YAML document, and returns nil if its faults leave nothing to check. Top-level keys
// that start with "x-" are dropped: they are a place for anchors.
func Parse(name string, data []byte, report *Report) *Node {
	root := ParseValue(name, data, report)
	if root != nil {
		root.Entries = slices.DeleteFunc(root.Entries, func(e Entry) bool { return strings.HasPrefix(e.Key, "x-") })
	}
	return root
}

// ParseValue is Parse for a part of a document, so it drops no key.
func ParseValue(name string, data []byte, report *Report) *Node {
	s, ok := readSource(name, data, report)
	if !ok {
		return nil
	}
	decoder := yaml.NewDecoder(strings.NewReader(strings.Join(s.lines, "\n")))
	var first *yaml.Node
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			s.explain(err, decoder, report)
			return nil
		}
		if root := document.Content[0]; root.ShortTag() == "!!null" && root.Value == "" {
			continue
		} else if first == nil {
			first = root
			continue
		}
		report.Errorf(s.at(document.Line, document.Column), `a second YAML document starts here; remove the "---", or give it a file of its own`)
		break
	}
	if first == nil {
		report.Errorf(s.at(1, 1), "the file is empty, or has only comments; write its keys ('dispatch init -' prints an example)")
		return nil
	}
	b := builder{source: s, report: report, bareTags: s.bareTags()}
	root := b.build(first, 0)
	if b.stopped {
		return nil
	}
	return root
}

// builder turns the library's nodes into ours.
type builder struct {
	source
	report        *Report
	bareTags      map[Position]bool
	values, bytes int
	alias         *yaml.Node // the outermost alias that is being expanded
	stopped       bool       // a limit was passed
}

func (b *builder) build(from *yaml.Node, depth int) *Node {
	n := &Node{Position: b.at(from.Line, from.Column)}
	if !b.within(from, depth) {
		return n
	}
	tag := ""
	if from.Style&yaml.TaggedStyle != 0 {
		tag = from.Tag
	} else if b.bareTags[n.Position] {
		tag = "!"
	}
	if !slices.Contains([]string{"", "!!str", "!!int", "!!float", "!!bool", "!!null", "!!map", "!!seq"}, tag) {
		b.report.Errorf(n.Position, "YAML takes %q for a tag; put the value in quotes", tag)
		n.Kind, n.Unknown = Scalar, true
		return n
	}
	switch from.Kind {
	case yaml.AliasNode:
		if b.alias == nil {
			b.alias = from
			defer func() { b.alias = nil }()
		}
		return b.build(from.Alias, depth)
	case yaml.ScalarNode:
		b.scalar(n, from)
	case yaml.SequenceNode:
		n.Kind = List
		for _, item := range from.Content {
			built := b.build(item, depth+1)
			if built.Kind == Null && built.Text != "" {
				built.Kind = Scalar // a list has nothing to unset, so ~ and null are words
			}
			n.Items = append(n.Items, built)
		}
		b.warnSplit(from)
	default:
		b.mapping(n, from, depth)
	}
	return n
}

// warnSplit warns of [--gpus, 0,1], where a comma that was meant to be part of an option's value ends it.
func (b *builder) warnSplit(list *yaml.Node) {
	var split *yaml.Node
	spaced, afterOption := false, false
	for i := 1; i < len(list.Content) && list.Style&yaml.FlowStyle != 0; i++ {
		before, item := list.Content[i-1], list.Content[i]
		afterOption = afterOption || strings.HasPrefix(before.Value, "--")
		if before.Style != 0 || item.Line != before.Line || item.Column != before.Column+utf8.RuneCountInString(before.Value)+1 {
			spaced = true
		} else if afterOption && split == nil && item.Style == 0 && !strings.HasPrefix(item.Value, "-") &&
			(!strings.HasPrefix(before.Value, "-") || strings.Contains(before.Value, "=")) {
			split = item
		}
	}
	if spaced && split != nil {
		b.report.Warnf(b.at(split.Line, split.Column), "the comma makes %q an item of its own; if it belongs to the one before, put both in one pair of quotes", split.Value)
	}
}

// within counts a node, and reports whether the document is still within its limits.
func (b *builder) within(from *yaml.Node, depth int) bool {
	b.values++
	b.bytes += len(from.Value)
	if b.alias != nil {
		from = b.alias
	}
	switch at := b.at(from.Line, from.Column); {
	case b.stopped:
	case depth > maxDepth && b.alias != nil:
		b.report.Errorf(at, "the alias *%s holds itself, or nests deeper than the limit of %d levels; write the value out", from.Value, maxDepth)
	case depth > maxDepth:
		b.report.Errorf(at, "the nesting is deeper than the limit of %d levels; check the brackets and the indentation", maxDepth)
	case b.values > maxValues || b.bytes > maxExpandedBytes:
		b.report.Errorf(at, "with aliases expanded, the file passes the limit of %d values or %d MiB; use fewer", maxValues, maxExpandedBytes>>20)
	default:
		return true
	}
	b.stopped = true
	return false
}

func (b *builder) scalar(n *Node, from *yaml.Node) {
	n.Kind, n.Text = Scalar, from.Value
	if from.ShortTag() == "!!null" {
		n.Kind = Null
	}
	if strings.ContainsRune(n.Text, 0) {
		b.report.Errorf(n.Position, "the text has a NUL character, which no program can be given; remove it")
	}
	if from.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0 {
		return
	}
	block := from.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0
	first, _ := utf8.DecodeRuneInString(n.Text)
	if i := strings.IndexFunc(n.Text, oddSpace); i >= 0 {
		r, _ := utf8.DecodeRuneInString(n.Text[i:])
		if block {
			b.report.Warnf(n.Position, "the text has %s, which does not separate words; retype it as a plain space", describeSpace(r))
			return
		}
		b.report.Errorf(n.Position, "%q has %s; retype it as a plain space, or put the text in quotes to keep it", n.Text, describeSpace(r))
		n.Unknown = true
	} else if !block && strings.ContainsRune(curlyQuotes, first) {
		b.report.Errorf(n.Position, `%s starts with a curly quote; use straight quotes (" or ')`, n.Text)
		n.Unknown = true
	} else if strings.Contains(n.Text, " “") || strings.Contains(n.Text, "=“") || strings.Contains(n.Text, " ‘") || strings.Contains(n.Text, "=‘") {
		b.report.Warnf(n.Position, `the text has curly quotes, which quote nothing; use straight quotes (" or ')`)
	}
}

func (b *builder) mapping(n *Node, from *yaml.Node, depth int) {
	flow := from.Style&yaml.FlowStyle != 0
	if flow && len(from.Content) == 2 && from.Content[0].Kind == yaml.MappingNode && len(from.Content[0].Content) > 0 {
		n.Kind, n.Unknown, n.Text = Scalar, true, "{{"+from.Content[0].Content[0].Value+"}}"
		b.report.Errorf(n.Position, "YAML takes an unquoted %s for a map; write %q", n.Text, n.Text)
		return
	}
	n.Kind = Mapping
	seen := map[string]Position{}
	var merged []*Node
	for pair := range slices.Chunk(from.Content, 2) {
		key, value := b.build(pair[0], depth+1), b.build(pair[1], depth+1)
		first, repeated := seen[key.Text]
		switch {
		case b.stopped:
			return
		case key.Unknown:
		case key.Kind == List || key.Kind == Mapping:
			b.report.Errorf(key.Position, "a key must be a plain name; put text that has brackets or braces in quotes")
		case pair[0].ShortTag() == "!!merge" && value.Kind == List:
			merged = append(merged, value.Items...)
		case pair[0].ShortTag() == "!!merge":
			merged = append(merged, value)
		case repeated:
			b.report.Errorf(key.Position, "duplicate key %q, first given on line %d; remove one", key.Text, first.Line)
		case flow && value.Kind == Null && value.Text == "":
			b.report.Errorf(key.Position, `%q has no value; write "key: value" with a space, and quote a value that has a comma`, key.Text)
		default:
			if !flow && pair[1].Kind == yaml.ScalarNode && pair[1].Style == 0 {
				value.Folded = strings.Contains(value.Text, " ") && !strings.Contains(b.line(value.Line), value.Text)
			} else if pair[1].Style == yaml.FoldedStyle {
				first, _, _ := strings.Cut(value.Text, "\n")
				value.Folded = !strings.Contains(b.line(value.Line+1), first)
			}
			seen[key.Text] = key.Position
			n.Entries = append(n.Entries, Entry{key.Text, key.Position, value})
		}
	}
	for _, other := range merged {
		if other.Kind != Mapping {
			b.report.Errorf(other.Position, `"<<" merges only maps; give it an alias of one, such as *defaults`)
		}
		for _, entry := range other.Entries {
			if _, ok := seen[entry.Key]; !ok {
				seen[entry.Key] = entry.At
				n.Entries = append(n.Entries, entry)
			}
		}
	}
}
