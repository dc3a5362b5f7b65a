package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

// commandGroups orders the help by what the user wants to do. The last group also takes any command that is in none.
var commandGroups = []struct{ title, names string }{
	{"Write a job", "init import validate render"},
	{"Run it", "submit wait shell"},
	{"See how it goes", "status logs why stacks results report pull"},
	{"Change or stop a run", "update restart pause resume retry shrink cancel"},
	{"Look at the cluster", "nodes bad-nodes doctor"},
	{"Other", "launch clean schema completion"},
}

// groupedHelp returns the template of the program's help. The library would sort the groups by their titles.
func groupedHelp(commands []*cli.Command) string {
	var text strings.Builder
	text.WriteString("{{.Name}} {{.Version}}: {{.Usage}}\n\nUsage: {{.Name}} COMMAND [FLAG...] [ARGUMENT...]\n")
	rest := slices.DeleteFunc(slices.Clone(commands), func(c *cli.Command) bool { return c.Hidden })
	show := func(i int) {
		fmt.Fprintf(&text, "   %-11s {{%q}}\n", rest[i].Name, rest[i].Usage)
		rest = slices.Delete(rest, i, i+1)
	}
	for _, group := range commandGroups {
		fmt.Fprintf(&text, "\n%s:\n", group.title)
		for name := range strings.FieldsSeq(group.names) {
			if i := slices.IndexFunc(rest, func(c *cli.Command) bool { return c.Name == name }); i >= 0 {
				show(i)
			}
		}
	}
	for len(rest) > 0 {
		show(0)
	}
	text.WriteString("\nFlags:{{range .VisibleFlags}}\n   {{.}}{{end}}\n\n'{{.Name}} COMMAND --help' shows a command's flags, with examples.\n")
	return text.String()
}
