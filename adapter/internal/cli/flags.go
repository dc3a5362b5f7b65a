package cli

import (
	"errors"
	"slices"
	"strconv"

	"github.com/urfave/cli/v2"
)

// repeated is a flag's value that remembers all that it was given. Context.String and Int return the last.
type repeated struct {
	// normal, if set, checks a value and returns its one spelling.
	normal func(text string) (string, error)
	values []string
}

func (r *repeated) Set(text string) (err error) {
	if r.normal != nil {
		if text, err = r.normal(text); err != nil {
			return err
		}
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
	return &cli.GenericFlag{Name: name, Usage: usage, DefaultText: unset, Aliases: aliases, Value: &repeated{normal: normalNumber}}
}

// normalNumber writes a number in decimal, since the library would read 010 as 8.
func normalNumber(text string) (string, error) {
	n, err := strconv.ParseInt(text, 10, 0)
	if err != nil {
		if n, err = strconv.ParseInt(text, 0, 0); err != nil {
			return "", errors.New("not a whole number")
		}
	}
	return strconv.FormatInt(n, 10), nil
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
