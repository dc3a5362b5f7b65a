package jobfile

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/launcher/launchfile"
	"dispatch-slurm/launcher/yamlfile"
)

type onCheckpoint struct {
	Command   launchfile.Command   `key:"command" aka:"cmd,run,script" doc:"What to run. {{checkpoint}} is the save's path, and {{step}} its step. Required."`
	Every     int                  `key:"every" min:"1" default:"1" doc:"Run it for every Nth save, and always for the last."`
	Backlog   int                  `key:"backlog" min:"1" default:"10" doc:"The most evaluations of a unit that wait or run. Further saves are skipped, but never the last."`
	Resources resources            `key:"resources" doc:"Changes to the job's resources, which are taken for one node."`
	Sbatch    []string             `key:"sbatch" doc:"In place of the job's."`
	Env       yamlfile.Map[string] `key:"env" doc:"Changes to the job's."`
	Setup     string               `key:"setup" type:"bash" doc:"In place of the job's."`
	NodeSetup string               `key:"nodeSetup" type:"bash" doc:"As for a job. The job's own does not run."`
	Container *container           `key:"container" doc:"Changes to the job's."`
}

// notInherited are the options of sbatch that say how large the training job is, when it starts, and who hears of it.
var notInherited = []string{
	"nodes", "ntasks", "nodelist", "nodefile", "gpus", "switches", "segment", "time-min",
	"begin", "deadline", "dependency", "hold", "signal", "mail-type", "mail-user",
}

// loadOnCheckpoint plans the evaluation of a save as a stage of its own. tree is the stage's, with onCheckpoint and
// with all its placeholders.
func (s *stageLoader) loadOnCheckpoint(tree *yamlfile.Node) {
	node := tree.Get("onCheckpoint")
	switch {
	case node == nil || node.Kind != yamlfile.Mapping || s.report.Failed():
		return
	case !s.work.Recovery.Checkpoints && (s.Name == "" || s.sets("onCheckpoint")):
		s.report.Errorf(node.Position, "onCheckpoint needs to know where the saves are; add a checkpoint section")
		return
	case !s.work.Recovery.Checkpoints:
		return // it is meant for the stages that save
	case node.Get("command") == nil:
		s.report.Errorf(node.Position, `onCheckpoint has no command; add one, as in [python, eval.py, "{{checkpoint}}"]`)
		return
	}
	counts := only(node, []string{"every", "backlog"}).Rewrite(func(path []string, scalar *yamlfile.Node) {
		s.noteUses(scalar)
		s.replaceAtLoad("onCheckpoint."+path[0], scalar, s.early(), tree.Get("sweep"))
	})
	given := yamlfile.Decode[onCheckpoint](counts, "onCheckpoint", s.report)
	own := only(node, []string{"command", "resources", "sbatch", "env", "setup", "nodeSetup", "container"})
	if plan.Launches(yamlfile.Decode[launchfile.Command](own.Get("command"), "onCheckpoint.command", s.report)) {
		s.report.Errorf(own.At("command"), "'launch train' would resume the training, and save where it does; start the program with srun or torchrun")
		return
	}
	withoutArgs := *s.loader
	withoutArgs.options.Args = nil
	e := withoutArgs.loadStage([]layer{{value: s.inherited(tree, own), shared: true}, {value: own}})
	maps.Copy(s.used, e.used)
	// The unit's supervisor supplies all values, those of its point included.
	e.work.Stage, e.work.Sweep, e.work.Vars = "", nil, nil
	e.planned.Options = slices.DeleteFunc(e.planned.Options, func(o plan.Option) bool { return o.Name == "array" })
	if _, ok := e.planned.Options.Get("nice"); !ok {
		e.planned.Options = append(e.planned.Options, option("nice", "100")) // the unit's next job comes first
	}
	s.planned.OnCheckpoint, s.work.OnCheckpoint = &e.planned, plan.OnCheckpoint{Every: given.Every, Backlog: given.Backlog}
}

// inherited returns what an evaluation takes from its stage, for one node. own is what it sets itself.
func (s *stageLoader) inherited(tree, own *yamlfile.Node) *yamlfile.Node {
	scalar := func(text string) *yamlfile.Node {
		return &yamlfile.Node{Position: own.Position, Kind: yamlfile.Scalar, Text: text}
	}
	base := only(tree, []string{"workdir", "vars", "sweep", "sample", "metrics", "env", "setup", "container", "resources"})
	base = base.With(scalar(strings.TrimPrefix(s.Name+"-eval", "-")), "name")
	for name, example := range map[string]string{"checkpoint": "/root/save-1", "step": "1"} {
		if s.known(name) {
			s.report.Errorf(own.Position, "onCheckpoint sets {{%s}}, which the job uses for a value of its own; rename that", name)
		}
		base = base.With(scalar(example), "vars", name)
	}
	for _, key := range []string{"ntasks", "gpus", "nodelist", "timeMin"} {
		base = base.With(nil, "resources", key)
	}
	base = base.With(scalar("1"), "resources", "nodes")
	nodes, _ := strconv.Atoi(strings.Split(text(s.tree.Get("resources", "nodes")), "-")[0])
	share := func(count int) string { return strconv.Itoa((count + max(nodes, 1) - 1) / max(nodes, 1)) }
	if kind, count, ok := cutCount(string(s.Resources.Gpus)); ok {
		base = base.With(scalar(kind+share(count)), "resources", "gpusPerNode")
	}
	if r := s.Resources; r.Ntasks > 0 && r.NtasksPerNode == 0 && own.Get("resources", "ntasks") == nil {
		base = base.With(scalar(share(r.Ntasks)), "resources", "ntasksPerNode")
	}
	if text(own.Get("resources", "gpusPerNode")) == "0" {
		base = base.With(nil, "resources", "memPerGpu")
	}
	return base.With(s.inheritedSbatch(own), "sbatch")
}

// cutCount splits "a100:8" into "a100:" and 8.
func cutCount(gpus string) (kind string, count int, ok bool) {
	at := strings.LastIndexByte(gpus, ':') + 1
	count, err := strconv.Atoi(gpus[at:])
	return gpus[:at], count, err == nil && count > 0
}

// inheritedSbatch returns the stage's sbatch, less what is about training alone or what the evaluation decides itself.
func (s *stageLoader) inheritedSbatch(own *yamlfile.Node) *yamlfile.Node {
	list := s.tree.Get("sbatch")
	if list == nil {
		return nil
	}
	asks := &stageLoader{loader: s.loader, tree: own}
	asks.Resources = yamlfile.Decode[resources](withOpenPlaceholders(cmp.Or(own.Get("resources"), &yamlfile.Node{})), "", &yamlfile.Report{})
	decided := asks.resourceRequests()
	kept := *list
	kept.Items = slices.DeleteFunc(slices.Clone(list.Items), func(item *yamlfile.Node) bool {
		options, _ := parseSbatchItem(item.Text, false) // the stage has passed
		return slices.ContainsFunc(options, func(o plan.Option) bool {
			return slices.Contains(notInherited, o.Name) ||
				slices.ContainsFunc(decided, func(r request) bool { return subject(r.Option) == subject(o) })
		})
	})
	return &kept
}
