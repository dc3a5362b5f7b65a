package jobfile

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/supervisor/steps"
	"dispatch-slurm/launcher/yamlfile"
)

// role is what the loader keeps of a step.
type role struct {
	node *yamlfile.Node
	// launch is the step's own launch document, or nil.
	launch *yamlfile.Node
}

// takeStepLaunches moves the steps' launch keys out of the tree, by group and place in it. Like the job's own, they are
// decoded apart, once for each point.
func (s *stageLoader) takeStepLaunches() {
	list := s.tree.Get("steps")
	if list == nil || list.Kind != yamlfile.List {
		return
	}
	s.stepLaunches, s.roles = map[[2]int]*yamlfile.Node{}, map[string]*role{}
	take := func(list *yamlfile.Node, place func(int) [2]int) *yamlfile.Node {
		rest := *list
		rest.Items = slices.Clone(list.Items)
		for i, item := range list.Items {
			if item.Kind == yamlfile.Mapping && item.Get("parallel") == nil {
				s.stepLaunches[place(i)], rest.Items[i] = item.Get("launch"), item.With(nil, "launch")
			}
		}
		return &rest
	}
	list = take(list, func(i int) [2]int { return [2]int{i, 0} })
	for i, group := range list.Items {
		if parallel := group.Get("parallel"); parallel != nil && parallel.Kind == yamlfile.List {
			list.Items[i] = group.With(take(parallel, func(j int) [2]int { return [2]int{i, j} }), "parallel")
		}
	}
	s.tree = s.tree.With(list, "steps")
}

// loadRole adds a step's rule for failure, and reads its own launch document if source names one.
func (s *stageLoader) loadRole(planned *plan.Step, given step, n, source *yamlfile.Node) {
	s.roles[planned.Name] = &role{node: n}
	if given.OnFailure != "fail" {
		planned.OnFailure = given.OnFailure
	}
	if planned.OnFailure == plan.RestartOnFailure {
		planned.Restarts = given.Restarts
	} else if n.Get("restarts") != nil {
		s.report.Errorf(n.At("restarts"), "restarts is the budget of onFailure: restart; add that, or use recovery.retries")
	}
	if planned.OnFailure != "" && !given.Background {
		s.report.Errorf(n.At("onFailure"), "onFailure is for a step that runs beside the others; add background: true, or use recovery.retries")
	}
	if gpus := planned.Count("--gpus"); planned.HasOwnShare() && (strings.Contains(string(given.Gpus), ",") || gpus%max(given.Nodes, 1) != 0) {
		s.report.Errorf(n.At("gpus"), "gpus counts over the whole step, and training needs as many of one type on each node; give a multiple of its nodes")
	}
	switch {
	case source == nil:
	case !plan.Launches(planned.Command):
		s.report.Errorf(source.Position, "launch is for the command 'launch train', and this step runs another; remove command, and name the program in train.command")
	default:
		s.roles[planned.Name].launch = s.readLaunch([]layer{{value: source}})
		planned.Launch = "{}" // until loadStepLaunches has checked it
	}
}

// loadStepLaunches checks the steps' own launch documents, as loadLaunch has checked the job's.
func (s *stageLoader) loadStepLaunches(asked allocation) {
	heir := s.checkpointHeir()
	for _, group := range s.work.Steps {
		for i := range group {
			step, role := &group[i], s.roles[group[i].Name]
			if role.launch == nil {
				continue
			}
			own := *s
			own.work, own.launch = new(*s.work), s.withSharedSettings(role.launch)
			// The job's signal and lease are settled, wherever they came from.
			own.tree = s.tree.With(nil, "signal").With(nil, "recovery", "lease")
			if step.Name != heir {
				own.tree = own.tree.With(nil, "checkpoint")
			}
			own.loadLaunch(asked)
			step.Launch, role.launch = own.work.Launch, own.launch
			s.work.Recovery.Checkpoints = s.work.Recovery.Checkpoints || own.launch.Get("checkpoint") != nil && !step.Background
		}
	}
	if heir != "" {
		s.tree = s.tree.With(nil, "checkpoint")
	}
	s.checkOwnRoots()
}

// checkpointHeir names the step whose launch document gets the job file's checkpoint section, if the job has no launch
// document to take it.
func (s *stageLoader) checkpointHeir() string {
	section := s.tree.Get("checkpoint")
	if section == nil || s.launches {
		return ""
	}
	var heirs []string
	for _, step := range slices.Concat(s.work.Steps...) {
		if step.Launch != "" && !step.Background {
			heirs = append(heirs, step.Name)
		}
	}
	if len(heirs) > 1 {
		s.report.Errorf(section.Position, "steps %s each have a launch document, and this section could be meant for any; move it into theirs", strings.Join(heirs, " and "))
		s.tree = s.tree.With(nil, "checkpoint")
		return ""
	}
	return cmp.Or(heirs...)
}

// withSharedSettings gives a step's launch document what the supervisor has only one of.
func (s *stageLoader) withSharedSettings(document *yamlfile.Node) *yamlfile.Node {
	set := func(text string, path ...string) {
		if section := document.Get(path[0]); document.Kind == yamlfile.Mapping && (section == nil || section.Kind == yamlfile.Mapping) {
			document = document.With(&yamlfile.Node{Position: document.At(path...), Kind: yamlfile.Scalar, Text: text}, path...)
		}
	}
	for _, shared := range []struct {
		path      []string
		key, text string
	}{
		{[]string{"signal", "grace"}, "signal.grace", s.work.Signal.Grace.String()},
		{[]string{"train", "lease"}, "recovery.lease", s.work.Recovery.Lease.String()},
	} {
		if given := document.Get(shared.path...); given != nil {
			s.report.Errorf(given.Position, "%s is the same for all steps of a job; set %s in the job file", strings.Join(shared.path, "."), shared.key)
		}
		set(shared.text, shared.path...)
	}
	if document.Get("signal", "name") == nil {
		set(s.work.Signal.Name, "signal", "name")
	}
	return document
}

// rootOf returns the checkpoint root that a launch step saves in, or nil.
func (s *stageLoader) rootOf(step plan.Step) *yamlfile.Node {
	if own := s.roles[step.Name].launch; own != nil {
		return own.Get("checkpoint", "root")
	} else if plan.Launches(step.Command) {
		return s.launch.Get("checkpoint", "root")
	}
	return nil
}

// stepRoots returns the roots of the steps' own launch documents, each once and without the job's.
func (s *stageLoader) stepRoots() []*yamlfile.Node {
	var roots []*yamlfile.Node
	seen := map[string]bool{absolute(s.work.Workdir, text(s.checkpointSection().Get("root"))): s.checkpointSection() != nil}
	for _, step := range slices.Concat(s.work.Steps...) {
		if root := s.rootOf(step); root != nil && !seen[absolute(s.work.Workdir, root.Text)] {
			seen[absolute(s.work.Workdir, root.Text)], roots = true, append(roots, root)
		}
	}
	return roots
}

// checkOwnRoots refuses roles that would save in one root at the same time.
func (s *stageLoader) checkOwnRoots() {
	if !plan.HasRoles(s.work.Steps) {
		return
	}
	for _, window := range plan.Together(s.work.Steps) {
		savers := map[string]string{}
		for _, step := range window {
			root := text(s.rootOf(step))
			if root == "" {
				continue
			}
			if first, taken := savers[absolute(s.work.Workdir, root)]; taken {
				s.report.Errorf(s.roles[step.Name].node.Position, "steps %s and %s run together, and would overwrite each other's saves in %s; "+
					"give each a launch document with a root of its own", first, step.Name, root)
				return
			}
			savers[absolute(s.work.Workdir, root)] = step.Name
		}
	}
}

// launchDocuments returns the steps' own, for the checks that look at all texts.
func (s *stageLoader) launchDocuments() []*yamlfile.Node {
	var documents []*yamlfile.Node
	for _, step := range slices.Concat(s.work.Steps...) {
		if own := s.roles[step.Name].launch; own != nil {
			documents = append(documents, own)
		}
	}
	return documents
}

// checkShares places the steps as the supervisor will, on the fewest nodes that the job may have.
func (s *stageLoader) checkShares(asked allocation) {
	if s.report.Failed() {
		return
	}
	s.warnOfSharedGPUs(asked)
	if asked.nodes == 0 || !slices.ContainsFunc(slices.Concat(s.work.Steps...), plan.Step.HasOwnShare) {
		return
	}
	each := func(all int) int { return (all + asked.nodes - 1) / asked.nodes }
	if misfit, ok := errors.AsType[*steps.FitError](steps.Fit(s.work.Steps, asked.nodes, each(asked.cpus), each(asked.gpus))); ok {
		s.report.Errorf(s.roles[misfit.Step].node.Position, "%v", misfit)
	}
}

// warnOfSharedGPUs points out training that would have the GPUs of a step beside it.
func (s *stageLoader) warnOfSharedGPUs(asked allocation) {
	if !asked.hasGPUs {
		return
	}
	warned := map[string]bool{}
	for _, window := range plan.Together(s.work.Steps) {
		for _, trainer := range window {
			if !plan.Launches(trainer.Command) {
				continue
			}
			for _, other := range window {
				advice := sharingAdvice(trainer, other)
				if advice == "" || other.Name == trainer.Name || warned[trainer.Name] {
					continue
				}
				warned[trainer.Name], warned[other.Name] = true, true
				s.report.Warnf(s.roles[trainer.Name].node.Position, "step %s may train on GPUs that step %s uses; %s", trainer.Name, other.Name, advice)
			}
		}
	}
}

// sharingAdvice says how to keep a launch step off the GPUs of one beside it, or returns "" if there is no need.
func sharingAdvice(trainer, other plan.Step) string {
	_, overlaps := other.Option("--overlap")
	gpus, counted := other.Option("--gpus", "-G", "--gpus-per-node", "--gpus-per-task", "--gres")
	count, notNumber := strconv.Atoi(gpus)
	usesGPUs := counted && gpus != "none" && (count > 0 || notNumber != nil) ||
		!counted && (other.Nodes > 0 || other.Ready != nil || plan.Launches(other.Command))
	switch {
	case overlaps || !usesGPUs:
		return ""
	case !trainer.HasOwnShare():
		return "give each of the two its nodes or gpus"
	case other.Nodes == 0 && !counted && other.Count("--cpus-per-task", "-c") == 0 && !other.HasOwnShare():
		return "give " + other.Name + " its nodes or gpus, or cpusPerTask if it needs no GPU"
	}
	return ""
}
