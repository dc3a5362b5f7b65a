// Package templates holds the text of the scripts that dispatch generates, and the quoting that keeps
// users' text from meaning anything to bash or sbatch. Generated bash has no control flow.
package templates

import (
	"bytes"
	_ "embed"
	"fmt"
	"strings"
	"text/template"
)

//go:embed batch.sbatch.tmpl
var batchText string

// Batch is a batch script. A nil section is left out.
type Batch struct {
	Directives []Flag

	Values, Env, Setup, NodeSetup, Launch, Checkpoint, Steps, Command, Bash, Teardown, OnCheckpoint *Document

	// Flags are the supervisor's, in groups that each start a line.
	Flags [][]Flag
}

// Flag is --name or --name=value.
type Flag struct {
	Name, Value string
	HasValue    bool
}

// Document is a here-document. Its text is Legible and ends with a newline.
type Document struct {
	Descriptor int
	Text       string
}

// Render returns the script.
func (b Batch) Render() ([]byte, error) {
	parsed, err := template.New("batch").Funcs(template.FuncMap{
		"directive": directive, "document": document, "flags": flags,
	}).Parse(batchText)
	if err != nil {
		return nil, err
	}
	var script bytes.Buffer
	err = parsed.Execute(&script, b)
	return script.Bytes(), err
}

// directive quotes for sbatch, which has its own rules: a backslash escapes within any quotes.
func directive(f Flag) (string, error) {
	switch {
	case !isPlain(f.Name) || strings.ContainsAny(f.Value, "\n\r\x00"):
		return "", fmt.Errorf("cannot write the directive %q", f.Name+"="+f.Value)
	case !f.HasValue:
		return "--" + f.Name, nil
	case !strings.ContainsFunc(f.Value, func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(`"'#\`, r) }):
		return "--" + f.Name + "=" + f.Value, nil
	}
	return "--" + f.Name + `="` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(f.Value) + `"`, nil
}

func document(word string, d *Document) (string, error) {
	if !Legible(d.Text) || !strings.HasSuffix(d.Text, "\n") {
		return "", fmt.Errorf("cannot write %s as a here-document", word)
	}
	// Only a whole line would end the document, but shellcheck objects to one that starts like it.
	lines := strings.Split(strings.ToUpper(d.Text), "\n")
	starts := func(delimiter string) bool {
		for _, line := range lines {
			if strings.HasPrefix(strings.TrimLeft(line, " \t"), delimiter) {
				return true
			}
		}
		return false
	}
	delimiter := word
	for n := 2; starts(delimiter); n++ {
		delimiter = fmt.Sprintf("%s_%d", word, n)
	}
	return fmt.Sprintf("exec %d<<'%s'\n%s%[2]s", d.Descriptor, delimiter, d.Text), nil
}

func flags(group []Flag) string {
	words := make([]string, len(group))
	for i, f := range group {
		words[i] = "--" + f.Name
		if f.HasValue {
			words[i] += "=" + argument(f.Value)
		}
	}
	return Wrap(words)
}
