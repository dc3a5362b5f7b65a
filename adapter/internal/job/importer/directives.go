package importer

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/job/sbatchopt"
	"dispatch-slurm/templates"
)

// resourceKeys pairs options with their keys, each after those that it depends on.
var resourceKeys = [][2]string{
	{"nodes", "nodes"}, {"ntasks", "ntasks"}, {"ntasks-per-node", "ntasksPerNode"}, {"cpus-per-task", "cpusPerTask"},
	{"gpus-per-node", "gpusPerNode"}, {"gpus", "gpus"}, {"gpus-per-task", "gpusPerTask"}, {"gres", "gres"},
	{"mem", "mem"}, {"mem-per-cpu", "memPerCpu"}, {"mem-per-gpu", "memPerGpu"}, {"time", "time"}, {"time-min", "timeMin"},
	{"partition", "partition"}, {"account", "account"}, {"qos", "qos"}, {"reservation", "reservation"},
	{"constraint", "constraint"}, {"nodelist", "nodelist"}, {"exclude", "exclude"}, {"exclusive", "exclusive"},
}

// directive is an option with the comments above it.
type directive struct {
	sbatchopt.Directive
	above []string
	key   string // under resources, if it has moved there
}

// fromDirectives returns the job without its body.
func fromDirectives(file string, s *source) (*job, error) {
	j := &job{blank: s.blank, own: map[string]directive{}, command: command{argv: []string{"true"}}}
	if j.name = strings.TrimSuffix(filepath.Base(file), filepath.Ext(file)); !pattern(`^[\w.+=@-]{1,200}$`).MatchString(j.name) {
		j.name = "job"
	}
	// Slurm's default is the whole name of the file.
	if base := filepath.Base(file); pattern(`SLURM_JOB_NAME|%\d*x|singleton`).MatchString(s.text) && pattern(`^[\w.+=@-]{1,200}$`).MatchString(base) {
		j.name = base
	}
	all := j.withComments(s)
	for i, d := range all {
		j.asked = append(j.asked, d.Option)
		if blank := cmp.Or(blankIn(d.Value), pattern(`(?i)\byour[\w-]*|x{3,}|\$\{?\w+\}?|^~|\{\{?\s*\w+\s*\}\}?`).FindString(d.Value)); blank != "" {
			j.notes.add(d.Line, warning, "--%s has %s, which Slurm does not fill in; it is kept for you to replace", d.Name, blank)
		}
		later := slices.IndexFunc(all[i+1:], func(other directive) bool { return other.Name == d.Name })
		if later >= 0 && (isResource(d.Name) || isOwn(d.Name)) {
			if next := &all[i+1+later]; next.Option != d.Option {
				j.notes.add(d.Line, dropped, "%s gives way to line %d, as it does in Slurm", sbatchopt.Word(d.Option), next.Line)
			}
			all[i+1].above = append(d.comments(), all[i+1].above...)
			continue
		}
		if isOwn(d.Name) {
			j.own[d.Name] = d
		} else {
			j.sbatch = append(j.sbatch, d)
		}
	}
	if err := j.takeOwn(s); err != nil {
		return nil, err
	}
	j.promote()
	j.command = command{}
	return j, nil
}

func (d directive) comments() []string {
	if d.Comment == "" {
		return d.above
	}
	return append(slices.Clone(d.above), "# "+d.Comment)
}

// withComments gives each comment among the directives to the next one, and the first ones to the job.
func (j *job) withComments(s *source) (all []directive) {
	lines := strings.Split(s.text[:s.body], "\n")
	next := 0
	take := func(until int) (comments []string) {
		for ; next < until; next++ {
			line := strings.TrimSpace(lines[next])
			if _, ok := sbatchopt.CutMarker(lines[next]); !ok && strings.Trim(line, "#") != "" && !pattern(`^#\s*!`).MatchString(line) {
				comments = append(comments, line)
			}
		}
		return comments
	}
	for i, d := range s.header.Directives {
		if i == 0 {
			j.heading = take(d.Line)
		}
		all = append(all, directive{Directive: d, above: take(d.Line)})
	}
	j.heading = append(j.heading, take(len(lines))...)
	return all
}

func isResource(name string) bool {
	return slices.ContainsFunc(resourceKeys, func(pair [2]string) bool { return pair[0] == name })
}

// withoutCounterpart says what takes the place of options that a job file cannot have.
var withoutCounterpart = map[string]string{
	"wait": "use 'dispatch submit --wait'", "test-only": "the job will really be submitted, unless you use 'dispatch submit --dry-run'",
	"no-kill":  "a lost node now ends the Slurm job, unless you set recovery.spareNodes",
	"parsable": "submit prints the run's id alone", "quiet": "submit prints the run's id alone",
	"help": "it is not a setting", "usage": "it is not a setting", "version": "it is not a setting",
}

func isOwn(name string) bool {
	return withoutCounterpart[name] != "" ||
		slices.Contains([]string{"job-name", "chdir", "input", "output", "error", "open-mode", "array", "requeue", "no-requeue", "signal", "wrap"}, name)
}

// takeOwn converts the options that have keys of their own, --signal apart, which depends on the body.
func (j *job) takeOwn(s *source) error {
	for _, option := range j.asked {
		if d := j.own[option.Name]; withoutCounterpart[d.Name] != "" {
			j.notes.add(d.Line, dropped, "--%s cannot be in a job file; %s", d.Name, withoutCounterpart[d.Name])
		}
	}
	if d, ok := j.own["wrap"]; ok {
		return problemf(d.Line, "--wrap stands in for a script, so a script cannot have it; make its command the script's body")
	}
	if d, ok := j.own["job-name"]; ok && strings.TrimSpace(d.Value) != "" {
		j.name = d.Value
	}
	if j.lastRequeueOption() == "requeue" {
		j.goOn(j.own["requeue"].Line, "--requeue")
	}
	if d, ok := j.own["array"]; ok {
		if err := j.takeArray(s, d); err != nil {
			return err
		}
	}
	folder := ""
	if d, ok := j.own["chdir"]; ok && d.Value != "" {
		if info, err := os.Stat(d.Value); err == nil && info.IsDir() {
			j.workdir = d.Value
		} else {
			folder, j.enter = d.Value, "cd -- "+templates.Word(d.Value)+" || exit\n"
			j.notes.add(d.Line, changed, "there is no folder %s here, so the job starts with a cd to it, in place of workdir", d.Value)
		}
	}
	if d := j.own["input"]; strings.Contains(d.Value, "%") {
		return problemf(d.Line, `a job file cannot have --input with a pattern; start the script with a line such as exec <"in_$SLURM_ARRAY_TASK_ID.txt" in its place`)
	} else if d.Value != "" && d.Value != os.DevNull {
		j.enter += "exec <" + templates.Word(d.Value) + " || exit\n"
		j.notes.add(d.Line, changed, "--input is now a redirection at the start of the command")
	}
	if !filepath.IsAbs(j.own["chdir"].Value) {
		j.notes.add(0, changed, "the job starts in the job file's folder, so save it in the folder where you ran sbatch")
	}
	j.takeLog("output", &j.output, folder)
	j.takeLog("error", &j.errors, folder)
	if j.output == "" {
		j.notes.add(0, changed, "output goes to the run's folder, and not to slurm-JOBID.out; read it with 'dispatch logs'")
	}
	return nil
}

func (j *job) takeLog(name string, field *string, folder string) {
	d, ok := j.own[name]
	if !ok || d.Value == "" {
		return
	}
	if *field = d.Value; folder != "" && !filepath.IsAbs(d.Value) {
		*field = filepath.Join(folder, d.Value)
	}
	if j.renumbers() && pattern(`%\d*a`).MatchString(*field) {
		*field = pattern(`%\d*.`).ReplaceAllStringFunc(*field, func(code string) string {
			if len(code) > 2 && code != "%%" {
				j.notes.add(d.Line, changed, "%s in the %s file's name is no longer padded with zeros", code, name)
			}
			return cmp.Or(map[byte]string{
				'a': "{{" + j.axis + "}}", 'A': "{{env.SLURM_ARRAY_JOB_ID}}", 'j': "{{env.SLURM_JOB_ID}}", 'J': "{{env.SLURM_JOB_ID}}",
				'x': "{{name}}", 'u': "{{env.USER}}", 'N': "{{env.SLURMD_NODENAME}}", 'n': "0", 't': "0", 's': "batch", '%': "%",
			}[code[len(code)-1]], code)
		})
	}
	if _, err := j.load(); err != nil {
		*field = ""
		j.notes.add(d.Line, dropped, "--%s cannot be kept: %v", name, err)
	} else if j.own["open-mode"].Value != "append" && !pattern(`%\d*[jJA]|^/dev/`).MatchString(d.Value) {
		j.notes.add(d.Line, changed, "%s is now appended to, and never emptied", d.Value)
	}
}

// renumbers reports whether Slurm's own array index, which counts the points from 0, is not the script's.
func (j *job) renumbers() bool { return j.axis != "" && !pattern(`^0(-\d+)?$`).MatchString(j.indexes) }

func (j *job) takeArray(s *source, d directive) error {
	indexes, limit, _ := strings.Cut(d.Value, "%")
	if strings.Trim(limit, "0123456789") != "" {
		return problemf(d.Line, "--array=%s has no number after its %%; fill it in, as in --array=0-9%%4", d.Value)
	}
	indexes = strings.Trim(indexes, "[]")
	var numbers []int
	var parts []string
	step := 1
	for part := range strings.SplitSeq(indexes, ",") {
		match := pattern(`^(\d{1,9})(?:-(\d{1,9})(?::([1-9]\d{0,8}))?)?$`).FindStringSubmatch(part)
		if match == nil {
			return problemf(d.Line, "--array=%s is not a list of indexes; fill it in, as in --array=0-9", d.Value)
		}
		first, _ := strconv.Atoi(match[1])
		last, _ := strconv.Atoi(cmp.Or(match[2], match[1]))
		step, _ = strconv.Atoi(cmp.Or(match[3], "1"))
		if last < first || len(numbers)+(last-first)/step >= 100_000 {
			return problemf(d.Line, "--array=%s must have between 1 and 100000 indexes", d.Value)
		}
		for n := first; n <= last; n += step {
			numbers = append(numbers, n)
		}
		// A sweep would keep zeros in front, and Slurm does not.
		parts = append(parts, pattern(`\b0+(\d)`).ReplaceAllString(part, "$1"))
	}
	j.axis, j.indexes = s.unusedName("task", "{{"), strings.Join(parts, ",")
	// Slurm takes the indexes as a set.
	if set := slices.Compact(slices.Sorted(slices.Values(numbers))); !slices.Equal(set, numbers) {
		numbers, parts = set, nil
		for _, n := range set {
			parts = append(parts, strconv.Itoa(n))
		}
		j.indexes = strings.Join(parts, ",")
	}
	j.maxParallel, _ = strconv.Atoi(limit)
	j.env = []plan.Variable{{Name: "SLURM_ARRAY_TASK_ID", Value: "{{" + j.axis + "}}"}}
	for _, v := range []struct {
		name        string
		value, anew int // anew: what Slurm gives a sweep's array
	}{{"COUNT", len(numbers), len(numbers)}, {"MIN", numbers[0], 0}, {"MAX", numbers[len(numbers)-1], len(numbers) - 1}, {"STEP", step, 1}} {
		if name := "SLURM_ARRAY_TASK_" + v.name; v.value != v.anew || strings.Contains(s.text, name) {
			j.env = append(j.env, plan.Variable{Name: name, Value: strconv.Itoa(v.value)})
		}
	}
	j.notes.add(d.Line, lifted, "--array is now a sweep, and SLURM_ARRAY_TASK_ID keeps its values; squeue numbers the points from 0")
	return nil
}

// promote moves to resources each option that the job file takes there. The rest stay in sbatch, where
// Slurm's own rules hold: a list of sizes, a blank to fill in, two forms of one request.
func (j *job) promote() {
	for _, pair := range resourceKeys {
		i := slices.IndexFunc(j.sbatch, func(d directive) bool { return d.Name == pair[0] })
		if i < 0 {
			continue
		}
		d := &j.sbatch[i]
		d.key = pair[1]
		if stage, err := j.load(); err == nil && blankIn(d.Value) == "" {
			// These are only written differently.
			if value, ok := stage.Options.Get(d.Name); ok && (value == d.Value || sbatchopt.ReadsFile(d.Option) || strings.HasPrefix(d.Name, "time") || strings.HasPrefix(d.Name, "mem")) {
				continue
			}
		}
		d.key = ""
	}
}

// batchContainer returns the directive that runs the batch script itself in a container: pyxis's,
// Slurm's own, or that of the container engine at CSCS.
func (j *job) batchContainer() (directive, bool) {
	for _, d := range j.sbatch {
		if among("container-image container-name container environment", d.Name) {
			return d, true
		}
	}
	return directive{}, false
}

// requestedSignal returns the parts of --signal=[B:]NAME[@SECONDS].
func (j *job) requestedSignal() (name, grace string, batchOnly, ok bool) {
	match := pattern(`(?i)^(R?BR?:)?(?:SIG)?(\w+)(?:@(\d+))?$`).FindStringSubmatch(j.own["signal"].Value)
	if match == nil {
		return "", "", false, false
	}
	return signalName(match[2]), cmp.Or(match[3], "60") + "s", match[1] != "", true
}

// setSignal makes --signal the job's signal, unless the job file refuses it.
func (j *job) setSignal(name, grace string) {
	d := j.own["signal"]
	j.signal = &signal{name, grace}
	if _, err := j.withoutWanted().load(); err != nil {
		j.signal = nil
		j.notes.add(d.Line, dropped, "--signal cannot be kept: %v", err)
		return
	}
	j.notes.add(d.Line, lifted, "--signal is now signal: %s comes %s before the time limit, and on preemption", name, grace)
}

// keepSignal converts --signal for a body that is kept. Without B: it reached only srun's tasks, and stays Slurm's unless
// the job is to go on after it: dispatch's own TERM would then come first.
func (j *job) keepSignal(s *source) {
	d, given := j.own["signal"]
	name, grace, batchOnly, ok := j.requestedSignal()
	goesOn := isWarningSignal(name) && (j.lastRequeueOption() != "no-requeue" || !j.checkpoint.isEmpty())
	switch {
	case ok && batchOnly:
		if j.setSignal(name, grace); j.signal != nil {
			j.notes.add(d.Line, warning, "%s now also reaches the script's programs and srun's tasks, and not its shell alone; one that does not catch or ignore it ends at once", name)
		}
	case ok && goesOn && pattern(`(?m)^[^#\n]*\bsrun\b`).MatchString(s.text):
		j.setSignal(name, grace)
	case given:
		delete(j.own, "signal")
		j.sbatch = append(slices.Clone(j.sbatch), d)
	}
}
