package jobfile

import (
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/launcher/placeholder"
	"dispatch-slurm/launcher/yamlfile"
)

var builtIn = []string{"name", "index", "run", "unit"}

func (s *stageLoader) loadVars() {
	for _, pair := range yamlfile.Decode[yamlfile.Map[string]](s.tree.Get("vars"), "vars", s.report) {
		if s.checkPlaceholderName(pair.Key, pair.At) {
			if s.work.Vars == nil {
				s.work.Vars = map[string]string{}
			}
			s.work.Vars[pair.Key] = pair.Value
		}
	}
}

func (l *loader) checkPlaceholderName(name string, at yamlfile.Position) bool {
	switch {
	case slices.Contains(builtIn, name):
		l.report.Errorf(at, "{{%s}} is set by dispatch; choose another name", name)
	case !slices.Equal(placeholder.Names("{{"+name+"}}"), []string{name}) || strings.ContainsAny(name, " ."):
		l.report.Errorf(at, "%q cannot name a placeholder; use letters, digits, _ and -, with a letter first", name)
	default:
		return true
	}
	return false
}

// early returns the values that are the same in every run and point.
func (s *stageLoader) early() placeholder.Values {
	scalars := map[string]string{"name": s.job.Name}
	maps.Copy(scalars, s.work.Vars)
	return placeholder.Values{Scalars: scalars}
}

// late returns the first placeholder in text that has no value until a unit runs, or "".
func late(text string, sweep *yamlfile.Node) string {
	for _, name := range placeholder.Names(text) {
		if name != "name" && slices.Contains(builtIn, name) || strings.HasPrefix(name, "env.") || slices.Contains(axisNames(sweep), name) {
			return name
		}
	}
	return ""
}

// neededEarly reports whether the value at path is needed before the job is submitted.
func neededEarly(path []string) bool {
	switch path[0] {
	case "resources", "sbatch", "workdir", "signal", "maxParallel", "metrics", "sweep", "sample", "when":
		return true
	case "recovery":
		return !slices.Contains(path, "doneFile")
	case "notify":
		return slices.Contains(path, "mail") || slices.Contains(path, "events")
	case "container":
		return slices.Contains(path, "runtime")
	case "steps":
		return !slices.ContainsFunc(path, func(key string) bool { return slices.Contains([]string{"command", "http", "tcp", "file"}, key) })
	}
	return false
}

// replaceEarly replaces the placeholders in the values that are needed before the job is submitted.
func (s *stageLoader) replaceEarly(tree *yamlfile.Node) *yamlfile.Node {
	values := s.early()
	return tree.Rewrite(func(path []string, scalar *yamlfile.Node) {
		if !strings.Contains(scalar.Text, "{{") || path[0] == "vars" {
			return
		}
		s.noteUses(scalar)
		if neededEarly(path) {
			s.replaceAtLoad(strings.Join(path, "."), scalar, values, tree.Get("sweep"))
		}
	})
}

func (l *loader) replaceAtLoad(key string, scalar *yamlfile.Node, values placeholder.Values, sweep *yamlfile.Node) {
	if name := late(scalar.Text, sweep); name != "" {
		l.refuseLate(key, name, scalar.Position, sweep)
		scalar.Unknown = true
	} else if replaced, err := values.Text(scalar.Text); err != nil {
		l.report.Errorf(scalar.Position, "%v", err)
	} else {
		scalar.Text = replaced
	}
}

func (l *loader) refuseLate(key, name string, at yamlfile.Position, sweep *yamlfile.Node) {
	if slices.Contains(axisNames(sweep), name) || name == "index" {
		l.report.Errorf(at, "%s is the same for all points of a sweep, so it cannot hold {{%s}}; use stages, or vars and one submit for each value", key, name)
	} else {
		l.report.Errorf(at, "%s is needed at submit, and {{%s}} has no value until the job runs; use a name in vars, which --set vars.NAME=VALUE can change", key, name)
	}
}

// placeholdersIn returns the placeholders in all the scalars of a tree.
func placeholdersIn(n *yamlfile.Node) []string {
	var names []string
	n.Rewrite(func(_ []string, scalar *yamlfile.Node) { names = append(names, placeholder.Names(scalar.Text)...) })
	return names
}

// forValues calls check with the first point's values, and then with the other values of the axes among
// names, until it returns false. In free text no check depends on which digits a value has, so values
// that differ only in those are tried once, unless their axis is among exact.
func (s *stageLoader) forValues(names, exact []string, check func(placeholder.Values) bool) {
	values := s.work.Values("run", "unit", 0)
	if !check(values) {
		return
	}
	for _, dimension := range s.work.Sweep.Dimensions() {
		axes := slices.DeleteFunc(dimension, func(axis plan.Axis) bool { return !slices.Contains(names, axis.Name) })
		tried := map[string]bool{}
		for position := 0; len(axes) > 0 && position < axes.Size(); position++ {
			var likeness []string
			for _, axis := range axes {
				axis.Set(values, position)
				value := values.Scalars[axis.Name] + strings.Join(values.Lists[axis.Name], "\x00")
				if !slices.Contains(exact, axis.Name) {
					value = strings.Map(zeroDigit, value)
				}
				likeness = append(likeness, value)
			}
			key := strings.Join(likeness, "\x00\x00")
			if !tried[key] && !check(values) {
				return
			}
			tried[key] = true
		}
	}
}

func zeroDigit(r rune) rune {
	if '0' <= r && r <= '9' {
		return '0'
	}
	return r
}

// isBash reports whether the scalar at path, in a job or a launch document, is bash text.
func isBash(path []string) bool {
	key := path[len(path)-1]
	if len(path) == 1 {
		return slices.Contains([]string{"setup", "nodeSetup", "teardown", "command"}, key)
	}
	return key == "command" && slices.Contains([]string{"steps", "train", "notify"}, path[0])
}

func isArgument(path []string) bool { return len(path) > 1 && isBash(path[:len(path)-1]) }

// checkTexts tries the replacements that the supervisor will make, so that none fails after the wait in
// the queue.
func (s *stageLoader) checkTexts() {
	s.tree.Rewrite(func(path []string, scalar *yamlfile.Node) {
		names := placeholder.Names(scalar.Text)
		if len(names) == 0 || neededEarly(path) || path[0] == "vars" {
			return
		}
		s.forValues(names, nil, func(values placeholder.Values) bool {
			var err error
			switch {
			case isBash(path):
				_, err = values.Bash(scalar.Text)
			case isArgument(path):
				_, err = values.Argv([]string{scalar.Text})
			default:
				_, err = values.Text(scalar.Text)
			}
			if err != nil {
				s.report.Errorf(scalar.Position, "%v", err)
			}
			return err == nil
		})
	})
}

// checkOwnPaths refuses units that would write to one checkpoint root, and points that share a doneFile.
func (l *loader) checkOwnPaths(stages []*stageLoader) {
	roots := map[string]owner{}
	for _, s := range stages {
		s.claim(s.checkpointSection().Get("root"), "checkpoint root", roots)
		for _, root := range s.stepRoots() {
			s.claim(root, "checkpoint root", roots)
		}
		s.claim(s.tree.Get("recovery", "doneFile"), "doneFile", map[string]owner{})
	}
}

type owner struct {
	stage *stageLoader
	index int
}

// claim enters the path that n gives each of the stage's points in owners, unless another has it.
func (s *stageLoader) claim(n *yamlfile.Node, what string, owners map[string]owner) {
	if text(n) == "" {
		return
	}
	for index := range s.work.Sweep.Size() {
		values := s.work.Values("RUN", s.Name+"-UNIT"+strconv.Itoa(index), index)
		knowable := true
		plain := values
		values.Env = func(name string) (string, bool) {
			if strings.Contains(s.Setup, name) || strings.HasPrefix(name, "SLURM_") || strings.HasPrefix(name, "DISPATCH_") {
				knowable = false
			}
			if set := s.tree.Get("env", name); set != nil {
				value, err := plain.Text(set.Text)
				knowable = knowable && !strings.Contains(value, "{{env.")
				return value, err == nil
			}
			return "/$" + name, true
		}
		path, err := values.Text(n.Text)
		if err != nil || !knowable {
			return
		}
		path = absolute(s.work.Workdir, path)
		switch first, taken := owners[path]; {
		case !taken:
			owners[path] = owner{s, index}
			continue
		case first.stage == s:
			s.report.Errorf(n.Position, "points %d and %d of the sweep share the %s %s; give each its own, as in %q",
				first.index, index, what, path, filepath.Join(n.Text, "{{index}}"))
		case n.Position == s.root.Get("checkpoint", "root").At():
			s.report.Errorf(n.Position, "stages %s and %s share the %s %s; move checkpoint into the stage that trains",
				first.stage.Name, s.Name, what, path)
		default:
			s.report.Errorf(n.Position, "stages %s and %s share the %s %s; give each its own, with a placeholder that the stage's vars set",
				first.stage.Name, s.Name, what, path)
		}
		return
	}
}
