package jobfile

import (
	"errors"
	"maps"
	"os"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"dispatch-slurm/launcher/placeholder"
	"dispatch-slurm/launcher/yamlfile"
)

var (
	variableUse = pattern(`\$(?:\{([A-Za-z_]\w*)[^}]*\}|([A-Za-z_]\w*))`)
	tildeUse    = pattern(`(?:^|[=:])~(?:/|$)`)
	othersHome  = pattern(`(?:^|[=:])(~[a-z_][\w.-]*)/`)
	argumentUse = pattern(`\$\{?[@*1-9]`)
	handsOn     = pattern(`\blaunch +train\b.* -- `)
	batchSignal = pattern(`(?i)^R?BR?:`)
	nodeStarter = pattern(`\b(?:srun|mpirun|mpiexec|pdsh|ssh|launch +train)\b`)
)

// noteUses records the placeholders in a scalar, and warns of those that look like a mistake.
func (s *stageLoader) noteUses(scalar *yamlfile.Node) {
	for _, name := range placeholder.Names(scalar.Text) {
		s.used[name] = true
		if s.known(name) {
			continue
		}
		if s.tree.Lookup("vars", name) != nil {
			s.report.Warnf(scalar.Position, `{{%s}} stays as it is, since vars.%[1]s is null or has no value; give it one, in quotes for the text "null" or ""`, name)
			continue
		}
		word := strings.TrimSpace(name)
		known := slices.Concat(slices.Sorted(maps.Keys(s.work.Vars)), builtIn, axisNames(s.tree.Get("sweep")))
		prefix, rest, dotted := strings.Cut(word, ".")
		meant := yamlfile.Closest(word, known)
		field := slices.IndexFunc(known, func(name string) bool { return strings.HasPrefix(name, word+".") })
		switch {
		case s.known(word):
			meant = word
		case field >= 0:
			meant = known[field]
		case dotted && (prefix == "vars" || prefix == "var" || prefix == "sweep") && s.known(rest):
			meant = rest
		case dotted && yamlfile.Closest(prefix, []string{"env"}) != "" && s.known("env."+rest):
			meant = "env." + rest
		case meant == "" && word == strings.ToUpper(word) && !dotted:
			meant = "env." + word
		}
		if meant != "" {
			s.report.Warnf(scalar.Position, "{{%s}} is not a placeholder, and stays as it is; did you mean {{%s}}?", name, meant)
		} else if word == name && !dotted { // templates of other kinds mostly have spaces in their braces
			s.report.Warnf(scalar.Position, `{{%s}} has no value, and stays as it is; give it one in vars, which may be "{{%[1]s}}" if that text is meant`, name)
		}
	}
}

func (s *stageLoader) known(name string) bool {
	_, isVar := s.work.Vars[name]
	variable, isEnv := strings.CutPrefix(name, "env.")
	return isVar || slices.Contains(builtIn, name) || slices.Contains(axisNames(s.tree.Get("sweep")), name) || isEnv && identifier().MatchString(variable)
}

// warn points out what is allowed, and seldom meant.
func (s *stageLoader) warn(asked allocation) {
	for _, tree := range append([]*yamlfile.Node{s.tree, s.launch}, s.launchDocuments()...) {
		if tree == nil || tree.Kind != yamlfile.Mapping {
			continue
		}
		s.checkRereads(tree)
		tree.Rewrite(func(path []string, scalar *yamlfile.Node) {
			switch {
			case isBash(path):
				s.warnBash(path[len(path)-1], scalar)
			case isArgument(path):
				s.warnArgument(tree.Get(path[:len(path)-1]...), scalar)
			default:
				s.warnLiteral(scalar)
			}
		})
	}
	for _, pair := range s.Vars {
		if i := slices.IndexFunc(placeholder.Names(pair.Value), s.known); i >= 0 && pair.Value != "{{"+pair.Key+"}}" {
			s.report.Warnf(s.tree.At("vars", pair.Key), "a value is data, so {{%s}} in it stays as it is; write that placeholder where {{%s}} is used", placeholder.Names(pair.Value)[i], pair.Key)
		}
		if s.tree.Get("sweep", pair.Key) != nil {
			s.report.Warnf(pair.At, "%s is also an axis of the sweep, whose values win; to change those, set sweep.%[1]s", pair.Key)
		}
	}
	for _, pair := range s.Sweep {
		for _, name := range axisNames(only(s.tree.Get("sweep"), []string{pair.Key})) {
			switch {
			case s.used[name] || s.used["index"] || s.Name != "" || s.report.Failed():
			case name == pair.Key:
				s.report.Warnf(pair.At, "nothing uses {{%s}}, so its points all run the same command", name)
			default:
				s.report.Warnf(pair.At, "nothing uses {{%s}}, so its values change nothing", name)
			}
		}
	}
	s.warnOfUnusedArguments()
	s.warnOfChangingRoot()
	s.warnOfUnquotedOverride()
	if r := asked.requests.find("signal"); r != nil && s.launches && batchSignal().MatchString(r.Value) {
		s.report.Warnf(r.at, "--signal=B: does not reach the workers of 'launch train'; use the key signal")
	}
	if asked.nodes > 1 && !s.launches && !s.usesOtherNodes() {
		s.report.Warnf(asked.requests.find("nodes").at, "the job has %d nodes, and its command runs on the first alone, since it uses neither srun nor launch", asked.nodes)
	}
}

// warnOfUnusedArguments follows the arguments after "--" to the bash text that would lose them.
func (s *stageLoader) warnOfUnusedArguments() {
	if len(s.options.Args) == 0 || argumentUse().MatchString(s.Setup) {
		return
	}
	const lost = `the arguments after -- reach bash text as "$@", which this does not use; `
	command, train := s.tree.Get("command"), s.launch.Get("train", "command")
	switch bash := text(command); {
	case bash != "" && !argumentUse().MatchString(bash) && s.launches:
		s.report.Warnf(command.Position, lost+`to give them to the workers, write launch train -- "$@"`)
	case bash != "" && !argumentUse().MatchString(bash):
		s.report.Warnf(command.Position, lost+"add it")
	case bash != "" && !handsOn().MatchString(bash):
		// The command takes them for itself.
	case text(train) != "" && !argumentUse().MatchString(train.Text):
		s.report.Warnf(train.Position, lost+"add it")
	}
}

func (s *stageLoader) usesOtherNodes() bool {
	if len(s.work.Steps) > 0 {
		return true
	}
	if nodeStarter().MatchString(s.Command.Bash + strings.Join(s.Command.Argv, " ")) {
		return true
	}
	for _, words := range s.calls() {
		if !isScript(words) {
			continue
		}
		for _, word := range words[:min(2, len(words))] {
			if script, ok := s.readRegular(absolute(s.work.Workdir, word)); ok && nodeStarter().Match(script) {
				return true
			}
		}
	}
	return false
}

func (s *stageLoader) warnBash(key string, scalar *yamlfile.Node) {
	if scalar.Folded && key != "command" {
		s.report.Warnf(scalar.Position, `YAML joins these lines into one command; write "%s: |" to keep them apart`, key)
	}
	if scalar.Folded && key == "command" && strings.Contains(scalar.Text, ` \ `) {
		s.report.Warnf(scalar.Position, `YAML joins these lines, so each backslash puts a space in front of the next argument; write "command: |"`)
	}
	file, err := placeholder.ParseBash(scalar.Text)
	if err == nil && key == "nodeSetup" {
		s.warnOfLostExports(file, scalar)
	}
	if failed, ok := errors.AsType[syntax.ParseError](err); ok && !strings.Contains(scalar.Text, "{{") {
		s.report.Warnf(scalar.Position, "bash is likely to refuse line %d of %s: %s", failed.Pos.Line(), key, failed.Text)
	}
}

func (s *stageLoader) warnArgument(command, scalar *yamlfile.Node) {
	for i := 1; i < min(len(command.Items), 20); i++ {
		if isShell(command.Items[i-1].Text) && strings.HasPrefix(command.Items[i].Text, "-") {
			return // a shell will read it
		}
	}
	if slices.Contains([]string{"|", "||", "&&", ">", ">>", "<", "2>&1", "&"}, scalar.Text) {
		s.report.Warnf(scalar.Position, "in a list, %s is an argument like any other; write the command as text to have bash read it", scalar.Text)
	}
	if flag, _, spaced := strings.Cut(scalar.Text, " "); spaced && strings.HasPrefix(flag, "--") && !strings.Contains(flag, "=") {
		s.report.Warnf(scalar.Position, "%q is one argument; make %s and its value two items", scalar.Text, flag)
	}
	s.warnLiteral(scalar)
}

func (s *stageLoader) warnLiteral(scalar *yamlfile.Node) {
	if !strings.ContainsAny(scalar.Text, "$~") {
		return
	}
	if match := variableUse().FindStringSubmatch(scalar.Text); match != nil {
		s.report.Warnf(scalar.Position, "%s stays as it is, since no shell reads it; for the variable's value, write {{env.%s}}", match[0], match[1]+match[2])
	} else if tildeUse().MatchString(scalar.Text) {
		s.report.Warnf(scalar.Position, "~ stays as it is, since no shell reads it; for the home folder, write {{env.HOME}}")
	} else if match := othersHome().FindStringSubmatch(scalar.Text); match != nil {
		s.report.Warnf(scalar.Position, "%s stays as it is, since no shell reads it; for that user's home folder, write its full path", match[1])
	}
}

// readRegular reads a file, unless it is a pipe or a device, which could block.
func (l *loader) readRegular(path string) ([]byte, bool) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil, false
	}
	data, err := l.readFile(path)
	return data, err == nil
}
