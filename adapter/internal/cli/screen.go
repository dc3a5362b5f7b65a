package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"unicode"

	"github.com/urfave/cli/v2"

	"dispatch-slurm/adapter/internal/terminal"
)

func asJSONFlag() cli.Flag {
	return &cli.BoolFlag{Name: "json", Usage: "print JSON", DisableDefaultText: true}
}

func switchFlag(name, usage string, aliases ...string) cli.Flag {
	return &cli.BoolFlag{Name: name, Usage: usage, Aliases: aliases, DisableDefaultText: true}
}

func newPage() *terminal.Page { return &terminal.Page{Screen: terminal.ScreenOf(os.Stdout)} }

// present prints a result: the document under --json, and otherwise what show puts on a page.
func present(c *cli.Context, document any, show func(*terminal.Page)) error {
	if c.Bool("json") {
		return printDocument(document)
	}
	page := newPage()
	show(page)
	_, err := os.Stdout.WriteString(page.String())
	return err
}

// printDocument prints indented JSON.
func printDocument(document any) error { return printJSON(document, "  ") }

// printedJSON says that the command has printed a document.
var printedJSON bool

// printJSON prints on one line if indent is empty. It also escapes the characters that JSON allows and a terminal acts on.
func printJSON(document any, indent string) error {
	var text, safe strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetIndent("", indent)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(document); err != nil {
		return err
	}
	safe.Grow(text.Len())
	for _, r := range text.String() {
		if r > '~' && unicode.In(r, unicode.Cc, unicode.Bidi_Control) {
			fmt.Fprintf(&safe, `\u%04x`, r)
		} else {
			safe.WriteRune(r)
		}
	}
	printedJSON = true
	_, err := os.Stdout.WriteString(safe.String())
	return err
}
