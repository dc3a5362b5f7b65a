package importer

import (
	"maps"
	"slices"
	"strconv"
	"strings"
)

const (
	torchrunRendezvous = "rdzv-backend rdzv-endpoint rdzv-id rdzv-conf node-rank master-addr master-port local-addr"
	torchrunOutput     = "role tee redirects log-dir local-ranks-filter"
	torchrunTuning     = "monitor-interval start-method"
	torchrunStopping   = "signals-to-handle shutdown-timeout"
	torchrunSwitches   = "standalone module no-python use-env"
	torchrunOthers     = "nnodes nproc-per-node max-restarts numa-binding"
)

// torchrunDropped says what takes the place of each kind of option that launch does without.
var torchrunDropped = []struct{ options, note string }{
	{torchrunRendezvous, ", since the launcher finds the first node and a free port itself"},
	{torchrunOutput, ", which the launcher does not have; it labels each worker's output, for 'dispatch logs --rank N'"},
	{torchrunTuning, ", since the launcher starts and watches the workers itself"},
	{torchrunStopping, "; the key signal says how the workers are asked to stop, and how long they have"},
	{"numa-binding", ": a worker is no longer bound to the CPUs near its GPU, and may be slower; to bind it, run it under numactl by $LOCAL_RANK"},
}

// torchrunOption returns the full name of an option, which Python's parser lets one shorten, or "".
func torchrunOption(flag string) string {
	name := strings.ReplaceAll(strings.TrimPrefix(flag, "--"), "_", "-")
	if long := map[string]string{"-m": "module", "-t": "tee", "-r": "redirects"}[flag]; long != "" {
		return long
	}
	all := strings.Fields(strings.Join([]string{torchrunRendezvous, torchrunOutput, torchrunTuning, torchrunStopping, torchrunSwitches, torchrunOthers}, " "))
	if matches := slices.DeleteFunc(all, func(full string) bool { return !strings.HasPrefix(full, name) }); len(matches) == 1 {
		return matches[0]
	}
	return ""
}

// readTorchrun reads torchrun's options, and completes the words of the workers' command.
func (l *lifter) readTorchrun(python word, legacy bool) error {
	given := map[string]word{}
	var flags []string
	for l.args.atOption() {
		flag, value, hasValue := l.args.option()
		name := torchrunOption(flag)
		if name == "" {
			return l.refuse("torchrun's option %s has no counterpart in launch", strings.ReplaceAll(flag, unknown, "..."))
		}
		if !hasValue && !among(torchrunSwitches, name) {
			_, value = l.args.take()
		}
		given[name], flags = append(word{}, value...), append(flags, flag)
		if among(torchrunRendezvous, name) {
			maps.Copy(l.plumbing, value.variables())
		}
	}
	if err := l.checkProgram(); err != nil {
		return err
	}
	if l.step == nil {
		l.keepToOneNode()
	}
	switch {
	case legacy && given["use-env"] == nil:
		return l.refuse("torch.distributed.launch gives each worker its local rank as an argument, which launch would not; " +
			"if the program reads LOCAL_RANK, add --use-env and import again")
	case given["standalone"] != nil && l.jobNodes() != "1":
		return l.refuse("with --standalone, each of the job's nodes trains alone")
	case pattern(`\bPET_[A-Z]|PYTHON_EXEC\b`).MatchString(l.text):
		return l.refuse("the script sets torchrun's options through the environment")
	case slices.ContainsFunc(l.args.rest, func(w word) bool { return pattern(`\$\{?local_rank`).MatchString(w.resolveValue().shape()) }):
		return l.refuse("torchrun fills in ${local_rank} among the program's arguments, and launch does not")
	}
	if err := l.checkShape(given["nnodes"]); err != nil {
		return err
	}
	if err := l.takeProcesses(given["nproc-per-node"]); err != nil {
		return err
	}
	if restarts := given["max-restarts"]; restarts != nil {
		text, _ := restarts.literal()
		if n, err := strconv.Atoi(text); err != nil {
			l.job.notes.add(l.line, dropped, "--max-restarts=%s is not a constant; set recovery.retries", restarts)
		} else if n > 0 {
			l.job.retries = n
			l.job.notes.add(l.line, lifted, "--max-restarts is now recovery.retries")
		}
	}
	for _, kind := range torchrunDropped {
		if own := slices.DeleteFunc(slices.Clone(flags), func(flag string) bool { return !among(kind.options, torchrunOption(flag)) }); len(own) > 0 {
			l.job.notes.add(l.line, dropped, "torchrun's %s%s", strings.Join(own, ", "), kind.note)
		}
	}
	l.notePyxis(l.args.peek())
	if given["no-python"] == nil {
		if python == nil {
			python = l.pythonOfTorchrun()
		}
		// The launcher sets PYTHONUNBUFFERED, which does what torchrun's -u did.
		l.words = append(l.words, python)
	}
	if given["module"] != nil {
		l.words = append(l.words, word{{text: "-m"}})
	}
	l.words = append(l.words, l.args.rest...)
	return nil
}

// pythonOfTorchrun returns the interpreter of the torchrun on PATH, which need not be the python there. Only the workers'
// shell can tell, from torchrun's first line. If that names no Python, as pyenv's does not, python is its counterpart.
func (l *lifter) pythonOfTorchrun() word {
	if len(l.words) > 0 { // a wrapper finds the program, with no shell behind it
		l.job.notes.add(l.line, changed, "the workers run the python that %s finds, which is taken to be torchrun's", l.words[0])
		return word{{text: "python"}}
	}
	name, lookUp := l.pythonVariable(), "type -p torchrun"
	for _, assign := range l.assigns {
		if strings.HasPrefix(assign, "PATH=") {
			lookUp = assign + "; type -p torchrun"
		}
	}
	l.lines = append(l.lines, name+`=$(sed -nE "1s/^#!(.*python[^/ ]*)( .*)?$/\1/p" "$(`+lookUp+`)") || true`)
	return word{{text: "${" + name + ":-python}"}}
}

func (l *lifter) pythonVariable() string { return l.unusedName("TORCHRUN_PYTHON", "") }

// checkProgram requires that what follows torchrun's options is the program, and not more of them.
func (l *lifter) checkProgram() error {
	program := l.args.peek()
	shape := program.shape()
	switch {
	case program == nil:
		return l.refuse("torchrun is given no program")
	case !strings.HasPrefix(shape, unknown), strings.Contains(shape, "/"), strings.HasSuffix(shape, ".py"), strings.HasPrefix(program.String(), "$(which "):
		return nil
	}
	first := program[slices.IndexFunc(program, func(p piece) bool { return p.ref != nil })].ref
	values := append([]word{first.fallback}, l.everAssigned[first.name]...)
	after := arguments{rest: slices.Clone(l.args.rest)}
	after.take()
	if first.name == "" || pattern(`(?i)ARG|OPT|FLAG`).MatchString(first.name) || strings.HasSuffix(after.peek().shape(), ".py") ||
		slices.ContainsFunc(values, func(w word) bool { return strings.HasPrefix(strings.TrimSpace(w.shape()), "-") }) {
		return l.refuse("%s may hold options of torchrun, and its value is known only when the job runs", first.src)
	}
	if isPositional(first.name) {
		l.job.notes.add(l.line, changed, "%s now goes to python, so it must start with the program, and not with options of torchrun", first.src)
	}
	return nil
}

// choosesDevices reports whether the script, in any of its shells, sets which GPUs torchrun sees.
func (l *lifter) choosesDevices() bool {
	return pattern(`(?m)^[^#\n]*\b(CUDA|ROCR|HIP)_VISIBLE_DEVICES=`).MatchString(l.text) || l.passed[visibleDevices] != nil || l.batch.variables[visibleDevices] != nil
}

// mayBeKeyword reports whether the script shows a way for a value to be one of torchrun's words for a count.
func (l *lifter) mayBeKeyword(value word, seen names) bool {
	if among("auto gpu cpu xpu", value.shape()) {
		return true
	}
	r := value.only()
	if r == nil {
		return false
	}
	if pattern(`\b(echo|printf) +["']?(auto|[gcx]pu)\b`).MatchString(r.src) {
		return true
	}
	others := []word{r.fallback}
	if !seen[r.name] {
		seen[r.name], others = true, append(others, l.everAssigned[r.name]...)
	}
	return slices.ContainsFunc(others, func(other word) bool { return l.mayBeKeyword(other, seen) })
}

func (l *lifter) takeProcesses(value word) (err error) {
	hasGPUs := slices.ContainsFunc([]string{"gres", "gpus", "gpus-per-node", "gpus-per-task"}, func(option string) bool {
		_, ok := l.job.asked.Get(option)
		return ok
	})
	text, isLiteral := value.literal()
	r := value.only()
	switch {
	case value == nil:
		l.launch.procs = "1"
	case pattern(`^[1-9]\d*$`).MatchString(text):
		l.launch.procs = text
	case l.choosesDevices() && (text == "gpu" || text == "auto"):
		return l.refuse("--nproc-per-node=%s counts the devices that the script chooses, and the launcher would count all of the job's; give a number", text)
	case text == "gpu", hasGPUs && text == "auto",
		r != nil && r.perTask && (r.name == "SLURM_GPUS_ON_NODE" || pattern(`^\$\(nvidia-smi (-L|--list-gpus) *\| *wc -l\)$`).MatchString(r.src)):
		// The default is one for each visible GPU.
	case isLiteral:
		return l.refuse("--nproc-per-node=%s has no counterpart in launch", text)
	case l.mayBeKeyword(value, names{}):
		return l.refuse("--nproc-per-node=%s may be a word such as auto or gpu, and launch needs a number", value)
	default:
		l.launch.procs, err = l.template(l.underOwnNames(value))
	}
	return err
}
