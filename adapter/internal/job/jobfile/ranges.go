package jobfile

import (
	"slices"
	"strconv"
	"strings"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/launcher/yamlfile"
)

// loadNodeRange asks Slurm for a range of nodes. The other checks have seen its lower end, and so hold for the smallest
// job. Only a unit that may restart has a use for a job that outlives a node.
func (s *stageLoader) loadNodeRange(asked allocation) {
	_, upper, _ := strings.Cut(text(s.tree.Get("resources", "nodes")), "-")
	most, _ := strconv.Atoi(strings.TrimSpace(upper))
	if s.Resources.Nodes == 0 || most <= s.Resources.Nodes {
		return
	}
	if s.Recovery.SpareNodes > 0 {
		s.report.Errorf(s.tree.At("recovery", "spareNodes"), "a range of nodes goes on without a lost one, and needs no spare; remove spareNodes, or give one number of nodes")
		return
	}
	for _, refused := range [][2]string{{"ntasks", "ntasksPerNode"}, {"gpus", "gpusPerNode"}} {
		if r := asked.requests.find(refused[0]); r != nil {
			s.report.Errorf(r.at, "%s counts over the whole job, whose size is a range; use resources.%s", r.key, refused[1])
		}
	}
	s.checkResizable(s.checkpointSection(), s.launch.Get("train", "command"), s.tree.Get("command"))
	for _, step := range slices.Concat(s.work.Steps...) {
		if own := s.roles[step.Name].launch; own != nil && step.Nodes == 0 && step.Count("--gpus") == 0 {
			s.checkResizable(own.Get("checkpoint"), own.Get("train", "command"))
		}
	}
	i := slices.IndexFunc(s.planned.Options, func(o plan.Option) bool { return o.Name == "nodes" })
	s.planned.Options[i].Value += "-" + strconv.Itoa(most)
	if s.work.Recovery.Retries > 0 {
		s.work.Recovery.MinNodes = s.Resources.Nodes
		s.planned.Options = slices.Insert(s.planned.Options, i+1, plan.Option{Name: "no-kill"})
	}
}

// checkResizable refuses saves that only a job of the same size can resume from, and warns of those that may be such.
func (s *stageLoader) checkResizable(checkpoint *yamlfile.Node, commands ...*yamlfile.Node) {
	mentions := func(word string, nodes ...*yamlfile.Node) (found bool) {
		for _, n := range nodes {
			n.Rewrite(func(_ []string, scalar *yamlfile.Node) {
				found = found || strings.Contains(strings.ToLower(scalar.Text), word)
			})
		}
		return found
	}
	switch at := s.tree.At("resources", "nodes"); {
	case checkpoint == nil:
	case text(checkpoint.Get("framework")) == "deepspeed":
		s.report.Errorf(at, "DeepSpeed's ZeRO cannot resume a save at another number of ranks; give one number of nodes, with recovery.spareNodes for a lost one")
	case mentions("deepspeed", commands...):
		s.report.Warnf(at, "the command mentions DeepSpeed, whose ZeRO cannot resume a save at another number of ranks; if it uses that, give one number of nodes")
	case mentions("{rank}", checkpoint.Get("complete")):
		s.report.Warnf(at, "a save has a file for each rank, and the number of ranks can change; unless the program resumes at another size, give one number of nodes")
	}
}
