package importer

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/job/sbatchopt"
)

// step holds srun's options that say how many tasks run, and where.
type step struct{ nodes, tasks, tasksPerNode word }

var srunShort = map[string]string{
	"-N": "--nodes", "-n": "--ntasks", "-c": "--cpus-per-task", "-G": "--gpus", "-J": "--job-name", "-W": "--wait", "-p": "--partition",
	"-A": "--account", "-K": "--kill-on-bad-exit", "-l": "--label", "-u": "--unbuffered", "-v": "--verbose", "-Q": "--quiet",
	"-o": "--output", "-e": "--error", "-m": "--distribution",
}

const (
	// The launcher's own srun does what these ask for, or makes them moot.
	srunMootSwitches = "kill-on-bad-exit label unbuffered verbose quiet overlap exclusive whole auto-resume"
	srunMootValued   = "wait jobid job-name partition account distribution"
	// These narrow the job's resources, or more often repeat them.
	srunShares = "cpus-per-task gres gpus gpus-per-node gpus-per-task mem"
	// These are for each task of the script's srun. The launcher's srun has one task for all of a node's workers.
	srunBindings = "cpu-bind mem-bind accel-bind gpu-bind hint"
)

func among(list, name string) bool { return slices.Contains(strings.Fields(list), name) }

func (l *lifter) readSrun() error {
	l.step = &step{}
	if l.passed[visibleDevices] != nil {
		return l.refuse("CUDA_VISIBLE_DEVICES is set for srun, which may or may not replace it")
	}
	var moot []string
	for l.args.atOption() || l.holdsMootOptions(l.args.peek().only()) {
		if !l.args.atOption() {
			written, resolved := l.args.take()
			if r := written.only(); r != nil && r.saw[r.name] == nil {
				l.job.notes.add(l.line, dropped, "srun's %s, which the script never sets; put what you passed in it in train.srun", written)
			} else {
				moot = append(moot, l.mootIn(written, resolved.only())...)
			}
			continue
		}
		name, value, hasValue := l.srunOption()
		isSwitch := among(srunMootSwitches+" "+pyxisSwitches, name) && (name != "auto-resume" || !among("0 1", l.args.peek().shape()))
		if !hasValue && !isSwitch {
			_, value = l.args.take()
		}
		text, isLiteral := value.literal()
		switch {
		case name == "nodes":
			l.step.nodes = value
		case name == "ntasks":
			l.step.tasks = value
		case name == "ntasks-per-node", name == "tasks-per-node":
			l.step.tasksPerNode = value
		case name == "auto-resume" && text != "0":
			l.job.notes.add(l.line, dropped, "srun's --auto-resume: %s", withoutAutoResume)
		case among(pyxisSwitches+" "+pyxisValued, name):
			if err := l.readPyxis(name, value); err != nil {
				return err
			}
		case among(srunMootSwitches, name), among(srunMootValued, name), name == "export" && text == "ALL":
			moot = append(moot, "--"+name)
		case among(srunBindings, name) && text != "none":
			l.job.notes.add(l.line, dropped, "srun's --%s=%s: a node's workers share all of the job's CPUs and GPUs there", name, value)
		case name == "mpi" && text != "none":
			l.job.notes.add(l.line, dropped, "srun's --mpi=%s: the workers are no MPI ranks; a program that needs MPI belongs in steps", value)
		case name == "network" && isLiteral, among(srunBindings+" mpi", name):
			l.launch.srun = append(l.launch.srun, "--"+name+"="+text)
		case among(srunShares, name):
			if err := l.checkShare(name, value); err != nil {
				return err
			}
		case strings.HasPrefix(name, "container") || name == "environment":
			return l.refuse("srun starts a container with --%s; to lift it by hand, see the key container", name)
		default:
			return l.refuse("srun's option --%s has no counterpart in launch", strings.ReplaceAll(name, unknown, "..."))
		}
	}
	if moot != nil {
		l.job.notes.add(l.line, dropped, "srun's %s, since the launcher starts, labels and stops the workers itself", strings.Join(moot, ", "))
	}
	return l.enterPyxis()
}

const withoutAutoResume = "SageMaker HyperPod no longer replaces a failed node and starts the step again; " +
	"the work goes on in a new Slurm job, or on one of recovery.spareNodes"

// mootIn returns what to call a variable's options among those that make no difference, having noted one that does.
func (l *lifter) mootIn(variable word, r *ref) []string {
	if slices.ContainsFunc(l.everAssigned[r.name], func(value word) bool { return pattern(`--auto-resume(=1|\s|$)`).MatchString(value.shape()) }) {
		l.job.notes.add(l.line, dropped, "srun's %s, with its --auto-resume: %s", variable, withoutAutoResume)
		return nil
	}
	return []string{variable.String()}
}

// holdsMootOptions reports whether every value that the script may give a variable is one that can go.
func (l *lifter) holdsMootOptions(r *ref) bool {
	switch {
	case r == nil || len(r.fallback) > 0:
		return false
	case r.saw[r.name] == nil:
		return pattern(`^SRUN_\w*(ARGS|OPTS|OPTIONS|FLAGS)$`).MatchString(r.name) && !l.sourcesCode()
	case len(l.everAssigned[r.name]) == 0:
		return false
	}
	for _, value := range l.everAssigned[r.name] {
		for option := range strings.FieldsSeq(value.shape()) {
			if name, _, _ := strings.Cut(option, "="); !strings.HasPrefix(name, "--") || !among(srunMootSwitches+" "+srunMootValued, name[2:]) {
				return false
			}
		}
	}
	return true
}

// sourcesCode reports whether a file that the script sources may set variables for the launch.
func (l *lifter) sourcesCode() bool {
	return slices.ContainsFunc(l.stmts[:l.at], func(stmt *syntax.Stmt) bool { return l.mayRead(stmt, "") })
}

// srunOption removes one option, and returns its long name.
func (l *lifter) srunOption() (name string, value word, hasValue bool) {
	if w := l.args.peek(); !strings.HasPrefix(w.shape(), "--") && len(w.shape()) > 1 {
		l.args.take()
		flag := w.shape()[:2]
		if among("-l -u -v -Q", flag) && len(w.shape()) > 2 { // a bundle, such as -ln1
			l.args.rest, w = slices.Insert(l.args.rest, 0, append(word{{text: "-"}}, w.from(2)...)), word{{text: flag}}
		}
		return strings.TrimLeft(cmp.Or(srunShort[flag], flag), "-"), w.from(2), len(w.shape()) > 2
	}
	name, value, hasValue = l.args.option()
	return strings.ReplaceAll(strings.TrimLeft(name, "-"), "_", "-"), value, hasValue
}

// checkShare accepts a step's request that is known to be all that the job has on a node.
func (l *lifter) checkShare(name string, value word) error {
	if r := value.from(strings.LastIndex(value.shape(), ":") + 1).only(); r != nil && strings.HasPrefix(r.name, "SLURM_") {
		return nil
	}
	count := func(text string) string { return text[strings.LastIndex(text, ":")+1:] }
	text := l.constant(value)
	same, _ := l.job.asked.Get(name)
	switch {
	case text != "" && text == same:
	case name == "cpus-per-task" || name == "mem":
		l.job.notes.add(l.line, changed, "srun's --%s=%s is gone: a node's workers share all that the job has there", name, value)
	case text == "", !slices.ContainsFunc([]string{"gres", "gpus-per-node", "gpus-per-task"}, func(option string) bool {
		asked, _ := l.job.asked.Get(option)
		return count(asked) == count(text) && (name != "gpus" || l.jobNodes() == "1")
	}):
		return l.refuse("srun's --%s=%s may be less than the job's GPUs, and the workers would see them all", name, value)
	}
	return nil
}

// constant returns a word's text, or "". It takes the default of ${NAME:-default}, and says so.
func (l *lifter) constant(w word) string {
	var text strings.Builder
	for _, p := range w.resolveValue() {
		if text.WriteString(p.text); p.ref == nil {
			continue
		}
		if p.ref.fallback == nil || p.ref.saw[p.ref.name] != nil || strings.HasPrefix(p.ref.name, "SLURM_") && !isNodeCount(p.ref) {
			return ""
		}
		value := everyNode
		if !isNodeCount(p.ref) {
			if value = l.nodeCount(p.ref.fallback); value == "" {
				return ""
			}
			l.job.notes.add(l.line, changed, "%s is taken at its default here: the workers fill the job's nodes, whatever is given at submission", p.ref.src)
		}
		text.WriteString(value)
	}
	return text.String()
}

// everyNode is a count that equals the job's nodes, however many those are.
const everyNode = "all"

func isNodeCount(r *ref) bool {
	return r != nil && (among("SLURM_NNODES SLURM_JOB_NUM_NODES SLURM_STEP_NUM_NODES", r.name) && r.saw[r.name] == nil ||
		pattern("^(\\$\\(|`)"+`scontrolshowhostnames?(\$SLURM_(JOB_)?NODELIST)?\|wc-l.$`).MatchString(bare(r.src)))
}

// nodeCount returns a number, everyNode, or "" for a count that is not known.
func (l *lifter) nodeCount(w word) string {
	switch r := w.resolveValue().only(); {
	case isNodeCount(r), r != nil && among("SLURM_NTASKS SLURM_NPROCS", r.name) && r.saw[r.name] == nil && l.oneTaskPerNode(&step{}):
		return everyNode
	}
	text := l.constant(w)
	least, most, isRange := strings.Cut(text, ":")
	if isRange && least != most && l.spans(least, most) {
		l.job.notes.add(l.line, changed, "--nnodes=%s is no longer elastic: all of the job's nodes train; see recovery.spareNodes", w)
		return everyNode
	}
	if isRange && least == most {
		return least
	}
	return text
}

// spans reports whether the number of the job's nodes is in a range.
func (l *lifter) spans(least, most string) bool {
	low, lowErr := strconv.Atoi(least)
	high, highErr := strconv.Atoi(most)
	nodes, nodesErr := strconv.Atoi(l.jobNodes())
	return lowErr == nil && (most == everyNode || highErr == nil && nodesErr == nil && low <= nodes && nodes <= high)
}

// jobNodes returns the number of the job's nodes, or "" if Slurm chooses it.
func (l *lifter) jobNodes() string {
	number := func(option string) int {
		value, _ := l.job.asked.Get(option)
		n, _ := strconv.Atoi(value)
		return n
	}
	if nodes, ok := l.job.asked.Get("nodes"); ok {
		if least, most, isRange := strings.Cut(nodes, "-"); !isRange || least == most {
			return least
		}
		return ""
	}
	nodelist, _ := l.job.asked.Get("nodelist")
	_, fromFile := l.job.asked.Get("nodefile")
	switch tasks, each := number("ntasks"), number("ntasks-per-node"); {
	case fromFile, strings.ContainsAny(nodelist, ",[/"):
		return ""
	case tasks <= 1:
		return "1"
	case each > 0:
		return strconv.Itoa((tasks + each - 1) / each)
	}
	return ""
}

func (l *lifter) isEveryNode(count string) bool {
	return count == everyNode || count != "" && count == l.jobNodes()
}

func (l *lifter) oneTaskPerNode(s *step) bool {
	tasks, hasTasks := l.job.asked.Get("ntasks")
	each, hasEach := l.job.asked.Get("ntasks-per-node")
	if s.tasksPerNode != nil {
		each, hasEach = l.constant(s.tasksPerNode), true
	}
	switch {
	case s.tasks != nil:
		return l.isEveryNode(l.nodeCount(s.tasks))
	case hasTasks:
		return l.isEveryNode(tasks)
	}
	_, perGPU := l.job.asked.Get("ntasks-per-gpu")
	return !hasEach && !perGPU || each == "1"
}

// checkShape requires what the launcher does: one torchrun on each of the job's nodes, all in one world.
func (l *lifter) checkShape(nnodes word) error {
	world := "1"
	if nnodes != nil {
		world = l.nodeCount(nnodes)
	}
	nodes := cmp.Or(l.jobNodes(), "a number that Slurm chooses")
	switch {
	case l.step == nil && l.jobNodes() != "1":
		return l.refuse("torchrun runs on the batch node alone, and the job's nodes are %s", nodes)
	case l.step != nil && l.step.nodes != nil && !l.isEveryNode(l.nodeCount(l.step.nodes)):
		return l.refuse("srun's --nodes=%s is not known to be all of the job's nodes, which are %s", l.step.nodes, nodes)
	case l.step != nil && !l.oneTaskPerNode(l.step):
		return l.refuse("srun is not known to start exactly one torchrun on each node; check its tasks and the job's")
	case nnodes == nil && !l.isEveryNode(world):
		return l.refuse("torchrun has no --nnodes, so each of the job's nodes trains alone")
	case world == "" && nnodes.only() != nil && !nnodes.only().perTask:
		return l.requireEveryNode(nnodes.only())
	case !l.isEveryNode(world):
		return l.refuse("torchrun's --nnodes=%s is not known to be the job's nodes, which are %s", nnodes, nodes)
	}
	return nil
}

// keepToOneNode asks for one node, where the script used one and left their number to Slurm.
func (l *lifter) keepToOneNode() {
	if l.jobNodes() != "" || slices.ContainsFunc(l.job.asked, func(o plan.Option) bool { return among("nodes nodelist nodefile ntasks-per-node", o.Name) }) {
		return
	}
	one := plan.Option{Name: "nodes", Value: "1", HasValue: true}
	l.job.asked = append(plan.Options{one}, l.job.asked...)
	l.job.sbatch = append([]directive{{Directive: sbatchopt.Directive{Option: one}, key: "nodes"}}, l.job.sbatch...)
	l.job.notes.add(l.line, changed, "the job now asks for one node: Slurm could spread its tasks over several, of which the script used the first")
}

// requireEveryNode leaves to the job the check of a number of nodes that only it can know.
func (l *lifter) requireEveryNode(r *ref) error {
	name, err := l.variableFor(r, false)
	l.added[l.at] = append(l.added[l.at], `[ "$`+name+`" = "$SLURM_JOB_NUM_NODES" ] || { echo "`+name+` must be the job's number of nodes" >&2; exit 1; }`)
	l.job.notes.add(l.line, changed, "all of the job's nodes train, so the job stops if %s is not their number", r.src)
	return err
}
