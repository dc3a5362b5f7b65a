package launcher

import (
	"cmp"
	"os"
	"slices"
	"strings"

	"dispatch-slurm/launcher/checkpoint"
	"dispatch-slurm/launcher/launchfile"
	"dispatch-slurm/launcher/link"
)

// author returns who writes the attempt's saves. document is the launch file's text, and job the scheduler's.
func (o Options) author(document []byte, brief link.Brief, job string) *checkpoint.Author {
	config, err := launchfile.Load("launch.yaml", document, checkpoint.Lasting(brief.Values))
	if err != nil {
		return nil
	}
	unit := brief.Values.Scalars["unit"]
	if job != "" {
		unit = cmp.Or(unit, "job "+job)
	}
	args := slices.Concat(brief.Args, lastingArgs(o.Args, brief.Values.Scalars, os.Environ()))
	return checkpoint.NewAuthor(unit, []launchfile.Command{config.Train.Command}, args)
}

// shortValue is the length up to which a variable's value is too common to be told from an argument that was typed.
const shortValue = 7

// lastingArgs does what [checkpoint.Lasting] does for arguments that a shell has filled in already.
func lastingArgs(args []string, scalars map[string]string, environ []string) []string {
	inEnvironment := map[string]bool{}
	for _, entry := range environ {
		_, value, _ := strings.Cut(entry, "=")
		inEnvironment[value] = len(value) > shortValue
	}
	args = slices.Clone(args)
	for i, arg := range args {
		for _, name := range []string{"unit", "run"} {
			if value := scalars[name]; value != "" {
				arg = strings.ReplaceAll(arg, value, "{{"+name+"}}")
			}
		}
		if flag, value, _ := strings.Cut(arg, "="); inEnvironment[arg] {
			arg = checkpoint.Digest(arg)
		} else if inEnvironment[value] {
			arg = flag + "=" + checkpoint.Digest(value)
		}
		args[i] = arg
	}
	return args
}
