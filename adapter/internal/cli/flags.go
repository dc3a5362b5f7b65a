package cli

import (
	"errors"
	"slices"
	"strconv"

	"github.com/urfave/cli/v2"
)

// repeated is a flag's value that remembers all that it was given. Context.String and Int return the last.
type repeated struct {
	number bool
	values []string
}

func (r *repeated) Set(text string) error {
	if r.number {
		// The library would read 010 as 8.
		n, err := strconv.ParseInt(text, 10, 0)
		if err != nil {
			if n, err = strconv.ParseInt(text, 0, 0); err != nil {
				return errors.New("not a whole number")
			}
		}
		text = strconv.FormatInt(n, 10)
	}
	r.values = append(slices.DeleteFunc(r.values, func(value string) bool { return value == text }), text)
	return nil
}

func (r *repeated) String() string {
	if len(r.values) == 0 {
		return ""
	}
	return r.values[len(r.values)-1]
}

func numberFlag(name, usage, unset string, aliases ...string) cli.Flag {
	return &cli.GenericFlag{Name: name, Usage: usage, DefaultText: unset, Aliases: aliases, Value: &repeated{number: true}}
}

// given returns the different values of a repeated flag.
func given(c *cli.Context, name string) []string {
	if r, ok := c.Generic(name).(*repeated); ok {
		return r.values
	}
	return nil
}

// once warns of a flag that picks several things where the command acts on only one, the last.
func once(c *cli.Context, names ...string) {
	for _, name := range names {
		if values := given(c, name); len(values) > 1 {
			notef("warning: %s takes one --%s, and uses the last, %s", c.Command.HelpName, name, values[len(values)-1])
		}
	}
}
