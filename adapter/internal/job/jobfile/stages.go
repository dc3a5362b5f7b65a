package jobfile

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"dispatch-slurm/launcher/yamlfile"
)

const maxStages = 200

var nameForm = pattern(`^[\pL\pN_][\pL\pN_-]{0,63}$`)

// stageLayers returns the layers of each stage. A job without stages has one.
func (l *loader) stageLayers(profile, sets []layer) [][]layer {
	list := l.root.Get("stages")
	var later []layer
	for _, set := range sets {
		switch key := set.path[0]; {
		case key == "stages" && (len(set.path) == 1 || len(set.path) == 2 && set.value.Kind != yamlfile.Mapping):
			list = mergeAt(list, key, set.path[1:], set.value, l.report).Get()
		case key == "stages":
			// An index means the stage that has it now, whatever later sets remove.
			name := cmp.Or(text(list.Get(set.path[1], "name")), set.path[1])
			later = append(later, layer{path: slices.Concat([]string{key, name}, set.path[2:]), value: set.value})
		case slices.Contains(yamlfile.Keys[settings](), key):
			later = append(later, set)
		}
	}
	top := append(slices.Clone(profile), layer{value: only(l.root, yamlfile.Keys[settings]()), shared: true})
	if list == nil {
		return [][]layer{append(top, slices.DeleteFunc(later, func(set layer) bool { return !set.shared })...)}
	}
	for _, key := range []string{"command", "steps"} {
		if l.root.Get(key) != nil {
			l.report.Errorf(l.root.At(key), "a job has either %s or stages; move it into a stage", key)
		}
	}
	if len(list.Items) == 0 || len(list.Items) > maxStages {
		l.report.Errorf(list.Position, "there are %d stages; list from 1 to %d", len(list.Items), maxStages)
		return nil
	}
	var all [][]layer
	for _, item := range list.Items {
		if item.Kind != yamlfile.Mapping {
			continue
		}
		if item.Get("name") == nil {
			l.report.Errorf(item.Position, "the stage has no name; give it one, as in name: train")
		}
		layers := append(slices.Clone(top), layer{value: only(item, yamlfile.Keys[stage]())})
		for _, set := range later {
			if set.shared {
				layers = append(layers, set)
			} else if set.path[1] == text(item.Get("name")) {
				layers = append(layers, layer{path: set.path[2:], value: set.value})
			}
		}
		all = append(all, layers)
	}
	return all
}

// inOrder checks names and needs, and returns the stages so that each comes after those that it needs.
func (l *loader) inOrder(stages []*stageLoader) []*stageLoader {
	byName := map[string]*stageLoader{}
	var names []string
	for _, s := range stages {
		switch at := s.tree.At("name"); {
		case s.tree.Get("name") == nil:
		case !nameForm().MatchString(s.Name):
			l.report.Errorf(at, "%q cannot name a stage; use up to 64 letters, digits, _ and -", s.Name)
		case byName[s.Name] != nil:
			l.report.Errorf(at, "two stages are called %q; rename one", s.Name)
		}
		byName[s.Name], names = s, append(names, s.Name)
	}
	var ordered []*stageLoader
	var visit func(s *stageLoader, trail []string)
	visit = func(s *stageLoader, trail []string) {
		if slices.Contains(ordered, s) {
			return
		}
		trail = append(trail, s.Name)
		for i, need := range s.Needs.list() {
			at := s.tree.At("needs", strconv.Itoa(i))
			if start := slices.Index(trail, need); start >= 0 {
				l.report.Errorf(at, "the stages wait for each other: %s needs %s; remove one of these needs", strings.Join(trail[start:], " needs "), need)
			} else if byName[need] == nil {
				l.report.Errorf(at, "there is no stage %q; %s", need, choices(need, names))
			} else {
				visit(byName[need], trail)
			}
		}
		ordered = append(ordered, s)
	}
	for _, s := range stages {
		if s.When != "success" && len(s.Needs.list()) == 0 {
			l.report.Errorf(s.tree.At("when"), "when: %s is about the stages that this one needs, and it needs none; add needs", s.When)
		}
		visit(s, nil)
	}
	return ordered
}

// checkAcross checks what concerns more than one stage.
func (l *loader) checkAcross(stages []*stageLoader, sets []layer) {
	programs, launches, sweeps := 0, false, false
	var paired *stageLoader
	for _, s := range stages {
		programs += max(1, len(slices.Concat(s.work.Steps...)))
		launches, sweeps = launches || s.launches, sweeps || s.tree.Get("sweep") != nil
		if !s.planned.SharesSweep {
			continue
		}
		if paired != nil && paired.work.Sweep.Size() != s.work.Sweep.Size() {
			l.report.Errorf(s.tree.At("name"), "the sweep has %d points here and %d in stage %s, so they cannot be paired; give this stage a sweep of its own",
				s.work.Sweep.Size(), paired.work.Sweep.Size(), paired.Name)
		}
		paired = s
	}
	switch args := (yamlfile.Position{File: "arguments after --"}); {
	case len(l.options.Args) > 0 && programs > 1:
		l.report.Errorf(args, "the job has %d programs, and nothing says which is meant; put a placeholder in its command and use --set vars.NAME=VALUE", programs)
	case slices.ContainsFunc(l.options.Args, func(arg string) bool { return !validText(arg) }):
		l.report.Errorf(args, "one is not UTF-8 text; check the terminal's encoding")
	}
	for _, set := range sets {
		if set.path[0] == "launch" && len(set.path) > 1 && !launches {
			l.report.Errorf(set.value.Position, noLaunchDocument)
		}
		if len(set.path) == 2 && set.path[0] == "vars" && !slices.ContainsFunc(stages, func(s *stageLoader) bool { return s.used[set.path[1]] }) &&
			!slices.Contains(placeholdersIn(l.root.Get("name")), set.path[1]) {
			l.report.Warnf(set.value.Position, "nothing uses {{%s}}, so this changes nothing", set.path[1])
		}
	}
	for _, key := range []string{"maxParallel", "sample"} {
		if l.root.Get(key) != nil && !sweeps {
			l.report.Warnf(l.root.At(key), "%s does nothing without a sweep", key)
		}
	}
	l.checkOwnPaths(stages)
}
