package jobfile

import (
	"slices"
	"strconv"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/launcher/placeholder"
	"dispatch-slurm/launcher/yamlfile"
)

// checkRereads looks at the values that a command hands to another shell. One that the author typed may
// be meant as code, and gets a warning. The name of a file that a glob found cannot be, and is refused
// where it is certain that a shell reads it.
func (s *stageLoader) checkRereads(tree *yamlfile.Node) {
	lists := map[*yamlfile.Node][]string{}
	tree.Rewrite(func(path []string, scalar *yamlfile.Node) {
		var found []placeholder.Reread
		if isBash(path) {
			found = placeholder.RereadInBash(scalar.Text)
		} else if i, err := strconv.Atoi(path[len(path)-1]); err == nil && isArgument(path) {
			list := tree.Get(path[:len(path)-1]...)
			if list == nil || list.Kind != yamlfile.List {
				return
			}
			if lists[list] == nil {
				for _, item := range list.Items {
					lists[list] = append(lists[list], item.Text)
				}
			}
			found = placeholder.RereadInArgv(lists[list], i)
		}
		for _, r := range found {
			s.checkReread(r, scalar.Position)
		}
	})
}

func (s *stageLoader) checkReread(r placeholder.Reread, at yamlfile.Position) {
	const advice = `pass it as an argument, as in bash -c 'ls "$1"' _ {{%[1]s}}`
	typed, files := []string{s.early().Scalars[r.Name]}, []string(nil)
	if i := slices.IndexFunc(s.work.Sweep, func(axis plan.Axis) bool { return axis.Name == r.Name }); i >= 0 {
		typed, files = s.work.Sweep[i].Values, slices.Concat(s.work.Sweep[i].Chunks...)
	}
	isCode := func(value string) bool { return !r.IsData(value) }
	if !r.Certain {
		values := slices.Concat(files, typed)
		if i := slices.IndexFunc(values, isCode); i >= 0 {
			s.report.Warnf(at, "{{%s}} may stand in text that a shell reads as code; if so, its value %q is split and run, unless you "+advice, r.Name, values[i])
		}
	} else if i := slices.IndexFunc(files, isCode); i >= 0 {
		s.report.Errorf(at, "{{%s}} stands in text that a shell reads as code, and the file name %q is not a plain word; rename the file, or "+advice, r.Name, files[i])
	} else if i := slices.IndexFunc(typed, isCode); i >= 0 {
		s.report.Warnf(at, "{{%s}} stands in text that a shell reads as code, so its value %q is split and run; if it is data, "+advice, r.Name, typed[i])
	}
}
