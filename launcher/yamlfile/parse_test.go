package yamlfile

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"
)

// plain returns a tree's content without its positions.
func plain(n *Node) any {
	switch n.Kind {
	case Null:
		return nil
	case List:
		items := []any{}
		for _, item := range n.Items {
			items = append(items, plain(item))
		}
		return items
	case Mapping:
		entries := map[string]any{}
		for _, entry := range n.Entries {
			if entry.Value.Kind != Null {
				entries[entry.Key] = plain(entry.Value)
			}
		}
		return entries
	}
	return n.Text
}

func mustParse(t interface{ Fatalf(string, ...any) }, text string) *Node {
	var report Report
	root := Parse("f.yaml", []byte(text), &report)
	if err := report.Err(); err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	return root
}

func TestScalarsStayAsTyped(t *testing.T) {
	for _, text := range strings.Fields(`10:00:00 1:30 2024-01-15 2e-5 1e6 1.0 3.10 0.123456789 1234e56 no off n yes y
		0755 007 0x1F 1_000 123456789012345678901234 .inf .nan True`) {
		want := map[string]any{text: []any{text, "null", "~"}, "key": text}
		if diff := cmp.Diff(want, plain(mustParse(t, fmt.Sprintf("%s: [%[1]s, null, ~]\nkey: %[1]s\n", text)))); diff != "" {
			t.Error(diff)
		}
	}
}

func TestFormsThatReadAsACleanFile(t *testing.T) {
	const clean = "a:\n  b: é\n  c: |\n    one\n    two\n"
	utf16 := func(order unicode.Endianness) string {
		text, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(clean, "\n", "\r\n"))
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	for name, text := range map[string]string{
		"CRLF":           strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":             strings.ReplaceAll(clean, "\n", "\r"),
		"BOM":            "\ufeff" + clean,
		"UTF-16LE":       utf16(unicode.LittleEndian),
		"UTF-16BE":       utf16(unicode.BigEndian),
		"fence":          "\n```yaml\n" + clean + "```\n\n",
		"markers":        "---\n" + clean + "---\n",
		"tab after key":  strings.Replace(clean, "b: ", "b:\t", 1),
		"alias":          "x-text: &t é\n" + strings.Replace(clean, "é", "*t", 1),
		"merge":          "x-a: &a {b: é, c: other}\na:\n  <<: *a\n  c: \"one\\ntwo\\n\"\n",
		"merge of two":   "x-a: &a {b: é}\nx-b: &b {b: no, c: \"one\\ntwo\\n\"}\na: {<<: [*a, *b]}\n",
		"JSON":           `{"a": {"b": "\u00e9", "c": "one\ntwo\n"}}`,
		"standard tag":   strings.Replace(clean, "é", "!!str é", 1),
		"odd in comment": "# “quoted”\u00a0\n" + clean,
	} {
		if diff := cmp.Diff(plain(mustParse(t, clean)), plain(mustParse(t, text))); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestFaultsAreNamedAtTheirPlace(t *testing.T) {
	laughs := "x-0: &a0 [a, a, a, a, a, a, a, a, a, a]\n"
	for i := 1; i < 12; i++ {
		laughs += fmt.Sprintf("x-%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 10))
	}
	for _, c := range []struct{ text, at, says string }{
		{"", "1:1", "empty"},
		{"# nothing\n---\n", "1:1", "empty"},
		{"a: 1\n---\nb: 2\n", "2:1", "second YAML document"},
		{"a: 1\nb: 2\na: 3\n", "3:1", `duplicate key "a", first given on line 1`},
		{"a: {{x}}\n", "1:4", `write "{{x}}"`},
		{"a: [echo, {{env.X}}]\n", "1:11", `write "{{env.X}}"`},
		{"z: 1\na: {{x}}/out\n", "2:4", `unquoted "{{"`},
		{"a: [echo, --lr={{x}}]\n", "1:16", `unquoted "{{"`},
		{"a: [echo, ${HOME}]\n", "1:4", "quote any item"},
		{"a: [one, two\nb: 2\n", "1:4", "not closed"},
		{"a: \"open\nb: 2\n", "1:4", "never closed"},
		{"a:\n\tb: 1\n", "2:1", "tab"},
		{"a:\n  b: 1\n\tc: 2\n", "3:1", "tab"},
		{"a: |\n  one\n\ttwo\n", "3:1", "tab"},
		{"a:\n\u00a0\u00a0b: 1\n", "2:1", "no-break space"},
		{"a:\u00a01\nb: 2\n", "1:3", "no-break space"},
		{"b: 2\na:\u00a01\n", "2:3", "no-break space"},
		{"a: one\u00a0two\n", "1:4", "no-break space"},
		{"a: “text”\n", "1:4", "curly quote"},
		{"a: [“{{x}}”]\n", "1:5", "curly quote"},
		{"Here it is:\n```yaml\na: 1\n```\n", "2:1", "code fence"},
		{"a: caf\xe9\n", "1:7", "not UTF-8"},
		{"a\x00:\x00", "1:2", "UTF-16"},
		{"a: \x1b[0m\n", "1:4", "U+001B"},
		{"a: \"\\0\"\n", "1:4", "NUL"},
		{"a: \"C:\\data\"\n", "1:7", "backslash"},
		{"z: 1\na: *.wav\n", "2:5", "in quotes"},
		{"z: 1\na: *missing\n", "2:4", "unknown anchor"},
		{"a: !a100\n", "1:4", "tag"},
		{"a: [é, ., ! -name, keep]\n", "1:11", `"!" for a tag`},
		{"a: ! grep -q nan log\n", "1:4", `"!" for a tag`},
		{"a:\n  - !\n  - b\n", "2:5", `"!" for a tag`},
		{"a: &x ! b\n", "1:4", `"!" for a tag`},
		{"a: @file\n", "1:4", "in quotes"},
		{"a: echo b: c\n", "1:10", `unexpected ":"`},
		{"a: 1\nb\nc: 2\n", "2:1", "add the colon"},
		{"a:\n    b: 1\n  c: 2\n", "3:3", "line this up"},
		{"a: {b: n1,n2}\n", "1:11", "quote a value that has a comma"},
		{"a: {b:1}\n", "1:5", "with a space"},
		{"a: {<<: 1}\n", "1:9", "merges only maps"},
		{"[a]: 1\n", "1:1", "plain name"},
		{"a: &a [*a]\n", "1:8", "holds itself"},
		{"a: &a {<<: *a}\n", "1:12", "holds itself"},
		{laughs, "6:", "aliases expanded"},
		{"a: " + strings.Repeat("[", 40) + strings.Repeat("]", 40), "1:36", "32 levels"},
		{"a: " + strings.Repeat("[", 100_000), "1:", "32 levels"},
		{strings.Repeat("#", maxBytes+1), "1:1", "4 MiB"},
	} {
		var report Report
		Parse("f.yaml", []byte(c.text), &report)
		if got := fmt.Sprint(report.Err()); !strings.HasPrefix(got, "f.yaml:"+c.at) || !strings.Contains(got, c.says) || strings.Contains(got, "\n") {
			t.Errorf("%.40q: got %s\nwant one error at %s that says %s", c.text, got, c.at, c.says)
		}
	}
}

func TestWarnings(t *testing.T) {
	for text, want := range map[string]string{
		"a: |\n  echo\u00a0b\n":       "no-break space",
		"a: echo “b c”\n":             "curly quotes",
		"a: [run, --gpus, 0,1]\n":     `f.yaml:1:20: the comma makes "1" an item`,
		"a: [run, --gpus=0,1, --x]\n": `"1" an item`,
		"a: [run,--gpus,0]\n":         "",
		"a: [run, --gpus,0]\n":        "",
		"a: [1,2, 3]\n":               "",
		"a: \"“kept”\u00a0\"\n":       "",
	} {
		var report Report
		Parse("f.yaml", []byte(text), &report)
		if got := report.Warnings().Error(); report.Failed() || !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("%q: got %q and %v, want %q", text, got, report.Err(), want)
		}
	}
}

func TestFolded(t *testing.T) {
	root := mustParse(t, "a:\n  one 1\n  two 2\nb: one 1\nc: >\n  one\n  two\nd: >\n  one 1\ne: |\n  one\n  two\n")
	for key, want := range map[string]bool{"a": true, "b": false, "c": true, "d": false, "e": false} {
		if got := root.Get(key).Folded; got != want {
			t.Errorf("%s: Folded is %v", key, got)
		}
	}
}

func TestMessagesHoldNoControlCharacters(t *testing.T) {
	problem := Problem{Position{"a\nb", 1, 2}, "\x1b[2J"}
	if got, want := problem.String(), `a\nb:1:2: \x1b[2J`; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestReadFileStopsPastTheLimit(t *testing.T) {
	path := filepath.Join(t.TempDir(), "big.yaml")
	if _, err := ReadFile(path); err == nil || err.Error() != "cannot read "+path+": no such file or directory" {
		t.Errorf("missing file: %v", err)
	}
	if err := os.WriteFile(path, make([]byte, 2*maxBytes), 0o600); err != nil {
		t.Fatal(err)
	}
	if data, err := ReadFile(path); err != nil || len(data) != maxBytes+1 {
		t.Errorf("read %d bytes: %v", len(data), err)
	}
}

func roundTrip(t interface{ Fatalf(string, ...any) }, root *Node) {
	text, err := Encode(root)
	if err != nil {
		t.Fatalf("%v", err)
	}
	if diff := cmp.Diff(plain(root), plain(mustParse(t, text))); diff != "" {
		t.Fatalf("%q reads differently: %s", text, diff)
	}
}

func TestEncodeKeepsEveryText(t *testing.T) {
	pieces := rapid.OneOf(
		rapid.SampledFrom([]string{"\n", " ", "\t", "\r", "'", `"`, `\`, "#", ": ", "- ", ",", "?", "{{a}}", "null", "~", "<<", "---", "```", "“", "\u00a0", "\u0085", "\u2028", "\ufeff", "2e-5", "😀"}),
		rapid.StringN(0, 2, -1).Filter(func(s string) bool { return utf8.ValidString(s) && !strings.Contains(s, "\x00") }))
	rapid.Check(t, func(t *rapid.T) {
		for range 20 {
			scalar := &Node{Kind: Scalar, Text: strings.Join(rapid.SliceOfN(pieces, 0, 6).Draw(t, "text"), "")}
			roundTrip(t, (*Node)(nil).With(&Node{Kind: List, Items: []*Node{scalar, scalar}}, "list").With(scalar, "a", "b"))
		}
	})
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"a: 1", "a: &a [b, {c: d}]\ne: *a\n<<: {f: ~}", "a: |\n  b\n", "a: {{x}}", "\xff\xfea\x00", "```\n\ta: “b”", "count: 3\nitems: [{name: a}]"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var report Report
		root := Parse("f.yaml", data, &report)
		if root == nil && !report.Failed() {
			t.Fatal("neither a tree nor an error")
		}
		clean := !report.Failed()
		Decode[sample](root, "", &report)
		for _, problem := range report.errors {
			if problem.Line < 1 || problem.Column < 1 {
				t.Fatalf("no place: %v", problem)
			}
		}
		if clean && !report.Failed() && root.Kind == Mapping {
			roundTrip(t, root)
		}
	})
}
