package jobfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"dispatch-slurm/adapter/internal/job/plan"
	containers "dispatch-slurm/adapter/internal/supervisor/container"
	"dispatch-slurm/launcher/yamlfile"
)

// stageLoader makes one stage's plan from its layers. It goes on after an error, with whatever could be
// read, so that all errors are found in one pass.
type stageLoader struct {
	*loader
	layers []layer
	tree   *yamlfile.Node // the merged settings, less launch
	stage                 // the same, decoded

	launches bool           // it has a launch document, or should have
	launch   *yamlfile.Node // that document
	used     map[string]bool
	// stepLaunches holds the steps' launch keys by group and place in it, and roles holds all steps by name.
	stepLaunches map[[2]int]*yamlfile.Node
	roles        map[string]*role

	planned plan.Stage
	work    *plan.Work // planned's
}

func (l *loader) loadStage(layers []layer) *stageLoader {
	s := &stageLoader{loader: l, layers: layers, used: map[string]bool{}}
	s.work = &s.planned.Work
	var others []layer
	for _, layer := range layers {
		if len(layer.path) == 0 || layer.path[0] != "launch" {
			others = append(others, layer)
		}
	}
	s.tree = merge(nil, others, l.report).With(nil, "launch")
	s.takeStepLaunches()
	s.work.Name = l.job.Name
	s.loadVars()
	asWritten := s.tree
	s.tree = s.replaceEarly(s.tree.With(nil, "onCheckpoint"))
	s.stage = yamlfile.Decode[stage](s.tree, "", l.report)

	s.work.Stage, s.planned.When = s.Name, s.When
	for _, need := range s.Needs.list() {
		if !slices.Contains(s.planned.Needs, need) {
			s.planned.Needs = append(s.planned.Needs, need)
		}
	}
	s.work.Setup, s.work.NodeSetup, s.work.Teardown, s.work.Args = s.Setup, s.NodeSetup, s.Teardown, l.options.Args
	s.loadWorkdir()
	s.loadEnv()
	s.loadSweep()
	asked := s.loadOptions()
	s.loadCommand(asked)
	s.loadLaunch(asked)
	s.loadStepLaunches(asked)
	s.loadCheckpoint()
	s.loadRecovery()
	s.loadMetrics()
	s.loadContinueOn()
	s.loadNodeRange(asked)
	s.loadTimeMin(asked)
	s.loadContainer(asked)
	s.checkTexts()
	s.loadOnCheckpoint(asWritten)
	s.warn(asked)
	return s
}

// sets reports whether a layer that speaks to this stage alone sets key.
func (s *stageLoader) sets(key string) bool {
	return slices.ContainsFunc(s.layers, func(l layer) bool {
		_, ok := l.under(key)
		return ok && !l.shared
	})
}

func (s *stageLoader) loadWorkdir() {
	s.work.Workdir = s.placeWorkdir()
	at := s.tree.At("workdir")
	if n := s.tree.Lookup("workdir"); n != nil && n.Text == "~" {
		s.report.Errorf(at, "~ is not expanded; write the folder's full path")
	}
	switch info, err := os.Stat(s.work.Workdir); {
	case s.tree.Get("workdir") != nil && s.tree.Get("workdir").Unknown:
	case err != nil && (strings.HasPrefix(s.Workdir, "~") || strings.Contains(s.Workdir, "$")):
		s.report.Errorf(at, "workdir %q does not exist, and ~ and $NAME are not expanded; write the folder's full path", s.Workdir)
	case errors.Is(err, fs.ErrNotExist):
		s.report.Errorf(at, "workdir %s does not exist; make it, or correct the path, which is relative to the job file", s.work.Workdir)
	case err != nil:
		s.report.Errorf(at, "cannot use workdir: %v; correct the path or its permissions", err)
	case !info.IsDir():
		s.report.Errorf(at, "workdir %s is not a folder; name the folder that it is in", s.work.Workdir)
	}
}

func absolute(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

var identifier = pattern(`^[A-Za-z_][A-Za-z0-9_]*$`)

func (s *stageLoader) loadEnv() {
	for _, pair := range s.Env {
		switch {
		case !identifier().MatchString(pair.Key):
			s.report.Errorf(pair.At, "%q cannot name an environment variable; use letters, digits and _, with no digit first", pair.Key)
		case strings.HasPrefix(pair.Key, "DISPATCH_"):
			s.report.Errorf(pair.At, "%s starts with DISPATCH_, which is kept for dispatch's own variables; rename it, or export it in setup if it is a setting of dispatch's", pair.Key)
		}
		s.work.Env = append(s.work.Env, plan.Variable{Name: pair.Key, Value: pair.Value})
	}
}

// loadRecovery applies the budgets. loadLaunch has set the rest.
func (s *stageLoader) loadRecovery() {
	r, given := &s.work.Recovery, s.Recovery
	r.Retries, r.MaxJobs = 0, 1
	if r.Checkpoints {
		r.Retries = 3
	}
	goesOn := r.Checkpoints || len(given.ContinueOn.list()) > 0
	if goesOn {
		r.MaxJobs = 20
	}
	if given.Retries != nil {
		r.Retries = *given.Retries
	}
	if given.MaxJobs != nil {
		r.MaxJobs = *given.MaxJobs
	}
	r.PreemptionsAreFree, r.OutageWait = goesOn && given.MaxJobs == nil, given.OutageWait
	r.SpareNodes, r.FatalExitCodes, r.DoneFile = given.SpareNodes, given.FatalExitCodes, given.DoneFile
	if given.Lease < 100*time.Millisecond {
		s.report.Errorf(s.tree.At("recovery", "lease"), "a lease of %v would take every node for lost; use 5s or more", given.Lease)
	}
	if r.DoneFile != "" && r.MaxJobs == 1 {
		s.report.Warnf(s.tree.At("recovery", "doneFile"), "doneFile asks for more Slurm jobs, and maxJobs is 1; raise recovery.maxJobs")
	}
	if r.SpareNodes > 0 && r.Retries == 0 {
		s.report.Warnf(s.tree.At("recovery", "spareNodes"), "a spare node is used by a restart, and retries is 0; raise recovery.retries")
	}
}

func (s *stageLoader) loadContainer(asked allocation) {
	c := s.Container
	switch {
	case c == nil:
	case c.Image != "":
		s.work.Container = &plan.Container{Image: c.Image, Runtime: c.Runtime, Mounts: c.Mounts, Args: c.Args, GPUs: asked.hasGPUs}
		for i, mount := range c.Mounts {
			if err := containers.CheckMount(mount); err != nil {
				s.report.Errorf(s.tree.At("container", "mounts", strconv.Itoa(i)), "%v", err)
			}
		}
		if !s.launches && slices.ContainsFunc(s.calls(), func(words []string) bool { return words[0] == "srun" }) {
			s.report.Warnf(s.tree.At("container"), "the command runs inside the container, where srun seldom works; use steps, whose tasks each get a container")
		}
	case !s.inProfile(s.tree.At("container")): // a profile may say how the site runs containers, for jobs that name one
		s.report.Errorf(s.tree.At("container"), "container.image is missing; name the image, as in image: train.sif")
	}
}
