package cli

import (
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"dispatch-slurm/adapter/internal/exit"
)

// flagsFirst moves a command's flags in front of its arguments, since the library takes everything
// after the first argument for more arguments. It also refuses unknown commands.
func flagsFirst(app *cli.App, args []string) ([]string, error) {
	var command *cli.Command
	path, choices := []string{}, app.Commands
	for len(choices) > 0 && len(args) > 0 && !strings.HasPrefix(args[0], "-") && args[0] != "help" {
		i := slices.IndexFunc(choices, func(c *cli.Command) bool { return c.HasName(args[0]) })
		if i < 0 {
			return nil, unknownCommand(append([]string{app.Name}, path...), choices, args[0])
		}
		command, choices = choices[i], choices[i].Subcommands
		path, args = append(path, args[0]), args[1:]
	}
	if command == nil || len(choices) > 0 || command.SkipFlagParsing {
		return append(path, args...), nil
	}
	var positional []string
	depth := len(path)
	for i := 0; i < len(args); i++ {
		switch arg := args[i]; {
		case arg == "--":
			positional = append(positional, args[i:]...)
			i = len(args)
		case slices.Contains([]string{"--help", "-help", "-h"}, arg):
			return append(path[:depth], "--help"), nil // the library would take an argument for a topic
		case len(arg) < 2 || arg[0] != '-':
			positional = append(positional, arg)
		case len(arg) > 2 && strings.Trim(arg[2:], "0123456789") == "" && takesValue(command, arg[1:2]): // -n20
			path = append(path, arg[:2], arg[2:])
		case !takesValue(command, strings.TrimLeft(arg, "-")):
			path = append(path, arg)
		case i+1 == len(args):
			return nil, exit.Usagef("%s needs a value", arg)
		default:
			path = append(path, arg, args[i+1])
			i++
		}
	}
	return slices.Concat(path, []string{"--"}, positional), nil
}

func takesValue(command *cli.Command, name string) bool {
	return slices.ContainsFunc(command.Flags, func(flag cli.Flag) bool {
		described, ok := flag.(cli.DocGenerationFlag)
		return ok && described.TakesValue() && slices.Contains(flag.Names(), name)
	})
}

func unknownCommand(path []string, choices []*cli.Command, name string) error {
	visible := slices.DeleteFunc(slices.Clone(choices), func(c *cli.Command) bool { return c.Hidden })
	hint := cli.SuggestCommand(visible, name)
	if hint != "" {
		hint = " " + strings.ToLower(hint[:1]) + hint[1:]
	}
	return exit.Usagef("unknown command %q;%s see '%s --help'", name, hint, strings.Join(path, " "))
}

// arguments returns a command's own arguments, of which there must be between least and most, and
// those after "--". For a command that passes none on, "--" only ends the flags.
func arguments(c *cli.Context, least, most int) (own, passed []string, err error) {
	own = c.Args().Slice()
	if i := slices.Index(own, "--"); i >= 0 {
		own, passed = own[:i], own[i+1:]
		if !strings.Contains(c.Command.ArgsUsage, "[-- ") {
			own, passed = slices.Concat(own, passed), nil
		}
	}
	if len(own) < least {
		return nil, nil, exit.Usagef("missing argument; usage: %s %s", c.Command.HelpName, c.Command.ArgsUsage)
	}
	if len(own) > most {
		return nil, nil, exit.Usagef("unexpected argument %q; usage: %s %s", own[most], c.Command.HelpName, c.Command.ArgsUsage)
	}
	return own, passed, nil
}
