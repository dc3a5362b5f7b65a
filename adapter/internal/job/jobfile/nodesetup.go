package jobfile

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"dispatch-slurm/launcher/yamlfile"
)

// warnOfLostExports warns of a variable that nodeSetup exports and that the work will not have.
func (s *stageLoader) warnOfLostExports(file *syntax.File, scalar *yamlfile.Node) {
	for _, name := range exportedNames(file) {
		if s.tree.Get("env", name) != nil || assigns(s.Setup, name) {
			continue
		}
		s.report.Warnf(scalar.Position, "nodeSetup runs in a shell of its own on each node, so the command will not have %s; "+
			"if it should, set it in setup, which nodeSetup inherits: for a node-local folder of the job's own, write "+
			`'export CACHE=/tmp/job-$SLURM_JOB_ID' in setup, and 'mkdir -p "$CACHE"' in nodeSetup`, name)
		return
	}
}

// exportedNames lists what bash text exports. An export in a subshell is plainly meant
// for that alone.
func exportedNames(file *syntax.File) (names []string) {
	syntax.Walk(file, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.Subshell, *syntax.CmdSubst:
			return false
		case *syntax.DeclClause:
			exports := node.Variant.Value == "export" || slices.ContainsFunc(node.Args, func(arg *syntax.Assign) bool {
				return arg.Name == nil && arg.Value != nil && arg.Value.Lit() == "-x"
			})
			for _, arg := range node.Args {
				if exports && arg.Name != nil {
					names = append(names, arg.Name.Value)
				}
			}
		}
		return true
	})
	return names
}

func assigns(text, name string) bool {
	return slices.ContainsFunc(strings.Fields(text), func(word string) bool { return strings.HasPrefix(word, name+"=") })
}
