package sbatchopt

import (
	"fmt"
	"strings"

	"dispatch-slurm/adapter/internal/job/plan"
)

// Next reads the option that starts words, which is not empty, as sbatch does, and returns it by its full
// long name. It says how many words it took: one or two. Only a bundle of short flags, such as -HO, gives
// several options. An unknown long option is a site's own: it is kept, and takes the next word as its
// value unless that starts with a dash.
func Next(words []string) (options plan.Options, used int, err error) {
	word := words[0]
	switch {
	case len(word) < 2 || word[0] != '-' || word == "--":
		return nil, 0, fmt.Errorf("%q is not an sbatch option; options look like --name=value", word)
	case word[1] == '-':
		return long(words)
	}
	for i := 1; i < len(word); i++ {
		name, ok := shortNames[word[i]]
		switch rest := word[i+1:]; {
		case !ok:
			return nil, 0, fmt.Errorf("%q is not an sbatch option; long options start with two dashes", word)
		case refusesValue(name), rest == "" && !NeedsValue(name):
			options = append(options, plan.Option{Name: name})
		case rest != "":
			return append(options, plan.Option{Name: name, Value: rest, HasValue: true}), 1, nil
		case len(words) == 1:
			return nil, 0, fmt.Errorf("-%c needs a value; write --%s=VALUE", word[i], name)
		default:
			return append(options, plan.Option{Name: name, Value: words[1], HasValue: true}), 2, nil
		}
	}
	return options, 1, nil
}

func long(words []string) (plan.Options, int, error) {
	name, value, hasValue := strings.Cut(words[0][2:], "=")
	if !isName(name) {
		return nil, 0, fmt.Errorf("%q is not an sbatch option; options look like --name=value", words[0])
	}
	name, err := complete(name)
	if err != nil {
		return nil, 0, err
	}
	used := 1
	switch {
	case hasValue && refusesValue(name):
		return nil, 0, fmt.Errorf("--%s takes no value", name)
	case hasValue:
	case NeedsValue(name) && len(words) == 1:
		return nil, 0, fmt.Errorf("--%s needs a value; write --%[1]s=VALUE", name)
	case NeedsValue(name), !Known(name) && len(words) > 1 && !strings.HasPrefix(words[1], "-"):
		value, hasValue, used = words[1], true, 2
	}
	return plan.Options{{Name: name, Value: value, HasValue: hasValue}}, used, nil
}

func isName(name string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"
	return name != "" && name[0] != '-' && strings.Trim(name, allowed) == ""
}

// ReadsFile reports whether the option's value names a file that sbatch reads when it submits.
func ReadsFile(option plan.Option) bool {
	switch option.Name {
	case "nodefile", "export-file", "bbf":
		return option.Value != ""
	case "nodelist", "exclude":
		return strings.Contains(option.Value, "/")
	}
	return false
}

// Word returns the option as one argument of sbatch.
func Word(option plan.Option) string {
	if !option.HasValue {
		return "--" + option.Name
	}
	return "--" + option.Name + "=" + option.Value
}
