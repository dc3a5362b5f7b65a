package jobfile

import (
	"cmp"
	"errors"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/launcher/launchfile"
	"dispatch-slurm/launcher/placeholder"
	"dispatch-slurm/launcher/yamlfile"
)

const noLaunchDocument = "there is no launch document to change, since the command is not 'launch train'; set another key"

// loadCommand settles what the stage runs, and finds its launch document if it has one.
func (s *stageLoader) loadCommand(asked allocation) {
	command, steps := s.tree.Get("command"), s.tree.Get("steps")
	layers, own := s.launchLayers()
	s.work.Command = s.Command
	switch {
	case command != nil && steps != nil:
		s.report.Errorf(steps.Position, "a job has either command or steps; make the command a step")
	case steps != nil:
		s.loadSteps(asked)
	case command != nil:
		s.Command.Check(command, s.report)
	default:
		s.work.Command.Argv = []string{"launch", "train"}
	}
	if rest, ok := plan.LaunchArgs(s.Command.Argv); ok {
		if len(rest) == 2 && isFileFlag(rest[0]) && own == nil {
			// The file is read now, like any launch file, so that later edits do not reach the job.
			file := *command.Items[len(command.Items)-1]
			if s.work.Workdir != s.dir && !strings.HasPrefix(file.Text, "{{") {
				file.Text = absolute(s.work.Workdir, file.Text)
			}
			layers = append([]layer{{value: &file}}, slices.DeleteFunc(layers, func(l layer) bool { return !fromSet(l.value.Position) })...)
			rest = nil
		}
		s.work.Command.Argv = append([]string{"launch", "train"}, rest...)
	}
	mayLaunch := false
	for _, words := range s.calls() {
		rest, ok := plan.LaunchArgs(words)
		if ok && slices.ContainsFunc(rest, isFileFlag) {
			s.report.Warnf(cmp.Or(command, steps).Position, "'launch train -f' reads its file when the job runs, unchecked, and recovery does not know of its checkpoints; use the key launch")
		} else if ok {
			s.launches = true
		}
		mayLaunch = mayLaunch || isScript(words) ||
			slices.ContainsFunc(words, func(word string) bool { return path.Base(word) == "launch" }) && !slices.Contains(words, "accelerate")
	}
	if own != nil && !s.launches && !mayLaunch {
		s.report.Errorf(own.Position, "launch is for the command 'launch train', and this job runs another; remove command, and name the program in train.command")
	}
	if s.launches = s.launches || own != nil && mayLaunch; s.launches {
		s.launch = s.readLaunch(layers)
	} else if i := slices.IndexFunc(layers, func(l layer) bool { return len(l.path) > 0 && (!l.shared || s.Name == "") }); i >= 0 {
		s.report.Errorf(layers[i].value.Position, noLaunchDocument)
	}
}

// calls returns the simple commands of the stage's command or steps.
func (s *stageLoader) calls() [][]string {
	calls := s.work.Command.Calls()
	for _, step := range slices.Concat(s.work.Steps...) {
		if step.Launch == "" { // the job's launch document is nothing to a step that has its own
			calls = append(calls, step.Command.Calls()...)
		}
	}
	return calls
}

func isFileFlag(word string) bool {
	name, _, _ := strings.Cut(word, "=")
	return slices.Contains([]string{"-f", "--f", "-file", "--file"}, name)
}

// isScript reports whether a call runs a shell script, whose commands cannot be seen.
func isScript(words []string) bool {
	return slices.Contains([]string{"bash", "sh", "source", ".", "make"}, path.Base(words[0])) || strings.HasSuffix(words[0], ".sh") ||
		strings.Contains(words[0], "/") && path.Ext(words[0]) == "" && !strings.Contains(words[0], "bin/")
}

// launchLayers returns the layers of the launch document, from the last one that replaces it all. If
// launch was given for this very command, and not inherited, own is that value.
func (s *stageLoader) launchLayers() (layers []layer, own *yamlfile.Node) {
	for _, l := range s.layers {
		_, command := l.under("command")
		if _, steps := l.under("steps"); command || steps {
			own = nil
		}
		part, ok := l.under("launch")
		if !ok {
			continue
		}
		if len(part.path) == 0 && part.value.Kind != yamlfile.Mapping {
			layers = nil
		}
		if len(part.path) == 0 && (!l.shared || s.Name == "") {
			own = part.value.Get()
		}
		if len(part.path) > 0 || part.value.Kind != yamlfile.Null {
			layers = append(layers, part)
		}
	}
	return layers, own
}

// readLaunch returns the merged launch document, or nil after an error.
func (s *stageLoader) readLaunch(layers []layer) *yamlfile.Node {
	file := &yamlfile.Node{Position: s.tree.At("command"), Kind: yamlfile.Scalar, Text: "launch.yaml"}
	named := len(layers) > 0 && len(layers[0].path) == 0
	if named {
		if layers[0].value.Kind == yamlfile.Mapping {
			return merge(nil, layers, s.report)
		}
		*file, layers = *layers[0].value, layers[1:]
	}
	s.noteUses(file)
	s.replaceAtLoad("launch", file, s.early(), s.tree.Get("sweep"))
	if file.Kind != yamlfile.Scalar || file.Unknown {
		s.report.Errorf(file.Position, "launch must be a path or a map; write launch: launch.yaml")
		return nil
	}
	name := file.Text
	if !filepath.IsAbs(name) {
		name = filepath.Join(s.shownDir, name)
	}
	data, err := s.readSettings(name)
	switch {
	case errors.Is(err, fs.ErrNotExist) && !named && s.tree.Get("command") == nil && s.tree.Get("steps") == nil:
		if !s.report.Failed() { // a misspelt or misplaced command has been reported as such
			s.report.Errorf(file.Position, "there is nothing to run; add command, steps or launch, or write %s", name)
		}
	case err != nil:
		s.report.Errorf(file.Position, "%v; write the launch file, or correct its path in launch, which is relative to the job file", err)
	default:
		if root := yamlfile.Parse(name, data, s.report); root != nil {
			return merge(root, layers, s.report)
		}
	}
	return nil
}

// loadLaunch checks the launch document, and settles what either it or the job file may set.
func (s *stageLoader) loadLaunch(asked allocation) {
	s.Signal.Check(s.tree.Get("signal"), s.report)
	s.work.Signal, s.work.Recovery.Lease = s.Signal, s.Recovery.Lease
	if s.launch == nil || len(s.work.Steps) > 0 {
		s.work.Recovery.HangTimeout = s.Recovery.HangTimeout
	}
	if s.launch == nil {
		launchfile.CheckStallAfter(s.Recovery.StallAfter, s.tree.At("recovery", "stallAfter"), s.report)
		s.settleStalls(s.tree.Get("recovery", "hangTimeout"), s.Recovery.StallAfter)
		s.fitGrace(asked.time, s.tree.At("signal", "grace"))
		return
	}
	s.launch.Rewrite(func(path []string, scalar *yamlfile.Node) {
		s.noteUses(scalar)
		key := strings.Join(path, ".")
		if name := late(scalar.Text, s.tree.Get("sweep")); name != "" && (strings.HasPrefix(key, "signal.") || key == "train.lease" || key == "train.stallAfter") {
			s.refuseLate(key, name, scalar.Position, s.tree.Get("sweep"))
		}
	})
	if s.launch.Kind == yamlfile.Mapping {
		s.handDownCheckpoint()
		s.handDown([]string{"signal", "name"}, []string{"signal", "name"})
		s.handDown([]string{"signal", "grace"}, []string{"signal", "grace"})
		s.handDown([]string{"recovery", "lease"}, []string{"train", "lease"})
		s.handDown([]string{"recovery", "hangTimeout"}, []string{"train", "hangTimeout"})
		s.handDown([]string{"recovery", "stallAfter"}, []string{"train", "stallAfter"})
	}
	first := true
	typed := s.launch.With(nil, "train", "command").With(nil, "checkpoint", "root")
	s.forValues(placeholdersIn(s.launch), placeholdersIn(typed), func(values placeholder.Values) bool {
		config := launchfile.Decode(s.launch, values, s.report)
		if first {
			s.work.Signal, s.work.Recovery.Lease, s.work.Recovery.Checkpoints = config.Signal, config.Train.Lease, config.Checkpoint != nil
			s.settleStalls(s.launch.Get("train", "hangTimeout"), config.Train.StallAfter)
			first = false
		}
		s.checkMIG(config.Train, asked)
		return !s.report.Failed()
	})
	if s.fitGrace(asked.time, s.launch.At("signal", "grace")) {
		s.launch = s.launch.With(&yamlfile.Node{Kind: yamlfile.Scalar, Text: s.work.Signal.Grace.String()}, "signal", "grace")
	}
	if s.report.Failed() {
		return
	}
	var err error
	if s.work.Launch, err = yamlfile.Encode(s.launch); err != nil {
		s.report.Errorf(s.launch.Position, "cannot write the launch document into the script: %v", err)
	}
}

// handDown copies a value of the job file into the launch document. If that has its own, the more
// particular one wins, and two that are equally particular conflict.
func (s *stageLoader) handDown(from, to []string) {
	ours, theirs := s.tree.Get(from...), s.launch.Get(to...)
	section := s.launch.Get(to[0])
	switch {
	case ours == nil, section != nil && section.Kind != yamlfile.Mapping:
	case theirs == nil, fromSet(ours.Position):
		s.launch = s.launch.With(ours, to...)
	case s.inProfile(ours.Position), fromSet(theirs.Position), s.Name != "" && ours.Position == s.root.At(from...):
	default:
		s.report.Errorf(ours.Position, "%s conflicts with the launch document's %s (%s); keep one", strings.Join(from, "."), strings.Join(to, "."), theirs.Position)
	}
}

// fitGrace makes the grace fit the time limit, and reports whether it shrank.
func (s *stageLoader) fitGrace(limit time.Duration, at yamlfile.Position) bool {
	switch signal := &s.work.Signal; {
	case limit == 0:
	case signal.Explicit && signal.Grace >= limit:
		s.report.Errorf(at, "a grace of %v leaves no time to work in a limit of %v; shorten signal.grace, or raise resources.time", signal.Grace, limit)
	case !signal.Explicit && signal.Grace > limit/4:
		signal.Grace = limit / 4
		return true
	}
	return false
}

// checkMIG refuses training across several MIG devices of a node, of which CUDA would use only the first.
func (s *stageLoader) checkMIG(train launchfile.Train, asked allocation) {
	if runner := s.launch.Get("train", "runner"); asked.migs < 2 || train.Runner == "perDevice" || strings.Contains(text(runner), "{{env.") {
		return
	}
	s.report.Errorf(asked.migsRequest.at, "the job asks for %d MIG devices on a node, which cannot train together under runner %s; "+
		"set train.runner: perDevice for one independent process on each, or ask for whole GPUs", asked.migs, train.Runner)
}
