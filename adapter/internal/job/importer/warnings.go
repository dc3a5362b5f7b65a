package importer

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// Notes about what the job file cannot show: text that stays as it was, and no longer means what it did.

// warnOfDifferences names what means something else under dispatch, in the text that the job still has.
func (j *job) warnOfDifferences(s *source) {
	text := strings.Join(slices.Concat([]string{j.setup, j.command.bash, j.teardown}, j.command.argv), "\n")
	if j.launch != nil {
		text += "\n" + j.launch.command.bash + "\n" + j.checkpoint.Root
	}
	warn := func(expression, message string) {
		if found := pattern(`(?m)^[^#\n]*?(` + expression + `)`).FindStringSubmatch(text); found != nil {
			j.notes.add(s.lineOf(found[1]), warning, "%s", message)
		}
	}
	warn(`\$0|\$\{0|BASH_SOURCE`, "$0 and BASH_SOURCE no longer name a copy of this script; where it submits or reads itself, give its path")
	warn(`scontrol +show +job.*Command`, "Slurm's Command is now dispatch's script, so it does not lead to this one's folder; use $PWD")
	warn(`scontrol +requeue`, "Slurm refuses to requeue dispatch's jobs, so this line now fails; the key recovery says when the work goes on in a new job")
	warn(`SLURM_RESTART_COUNT`, "SLURM_RESTART_COUNT stays unset, since the work goes on in new Slurm jobs; DISPATCH_ATTEMPT differs for each start")
	if export, _ := j.asked.Get("export"); export != "" && !strings.HasPrefix(strings.ToUpper(export), "ALL") && pattern(`\bsrun\b`).MatchString(s.text) {
		j.notes.add(s.lineOf("srun"), changed, "in spite of --export=%s, srun's tasks now get all of the script's variables", export)
	}
	if d, inside := j.batchContainer(); inside {
		j.notes.add(d.Line, warning, "--%s puts dispatch in the container too, where it needs its own folder (~/.dispatch) and the job's at the same paths, and Slurm's commands to launch or go on in a new job; the key container wraps your programs alone", d.Name)
	}
	if j.renumbers() {
		const fromZero = "Slurm now numbers the array's jobs from 0, so "
		warn(`srun.*%\d*a`, fromZero+"%a is no longer the script's index; write $SLURM_ARRAY_TASK_ID")
		warn(`\b(scancel|scontrol|sacct|sstat|squeue|sbatch)\b.*SLURM_ARRAY_TASK_ID`, fromZero+"this may name another point's job; write $SLURM_JOB_ID")
		for _, d := range j.sbatch {
			if d.Name == "dependency" && strings.Contains(d.Value, "aftercorr") {
				j.notes.add(d.Line, warning, fromZero+"aftercorr pairs them with other jobs than it did; use afterok, or stages")
			}
		}
	}
	goesOn := j.maxJobs > 1 || j.maxJobs == 0 && !j.checkpoint.isEmpty()
	const newID = "the Slurm job id changes when the work goes on in a new job; in paths that must last, use $DISPATCH_UNIT"
	if j.keepsRequeue {
		warn(`/\S*SLURM_(JOB_?ID|ARRAY_JOB_ID)`, newID)
	}
	if goesOn {
		warn(`SLURM_JOB_?ID|SLURM_ARRAY_JOB_ID`, newID)
		text, _, _ = strings.Cut(j.setup+j.command.bash, launchLine)
		warn(`\brm +-\w*[rR]`, "this runs again in each new Slurm job, so it must not remove the saves that the job goes on from")
	}
}

// noteEnvironment says which variables now reach the program, and did not.
func (l *lifter) noteEnvironment() {
	var plain, telling, ignored []string
	for i, stmt := range l.stmts[:l.at] {
		for _, name := range assigned(stmt).sorted() {
			if pattern(`^(SLURM|SRUN)_`).MatchString(name) && name != "SRUN_CPUS_PER_TASK" && l.exported[name] && !l.removed[i] && !slices.Contains(ignored, name) {
				ignored = append(ignored, name)
			}
			if l.removed[i] || l.exported[name] || l.isArray[name] || name == "@" || slices.Contains(plain, name) || slices.Contains(launcherSets, name) {
				continue
			}
			plain = append(plain, name)
			if pattern(`^(NCCL|CUDA|OMP|MKL|TORCH|PYTORCH|HF|TRANSFORMERS|WANDB|GLOO|FI|UCX|TRITON|TOKENIZERS|ACCELERATE)_|^PYTHON(PATH|HOME)$`).MatchString(name) {
				telling = append(telling, name)
			}
		}
	}
	if ignored != nil {
		l.job.notes.add(0, changed, "neither the launcher's srun nor the workers get the script's %s; give options of srun in train.srun", strings.Join(ignored, ", "))
	}
	if telling != nil {
		l.job.notes.add(0, warning, "the script's variables are now all exported, so libraries may now obey %s; rename what is not meant for them", strings.Join(telling, ", "))
	} else if plain != nil {
		l.job.notes.add(0, changed, "the script's variables are now all exported, so the program's environment gains those that were not")
	}
}

// warnOfSourcing names the variables whose values went into the job file, though a sourced file may replace them.
func (l *lifter) warnOfSourcing() {
	folded, inCommand := l.feeding(mentioned(l.stmts[l.at])), pattern(`\w+`).FindAllString(l.launch.command.bash, -1)
	for i, stmt := range l.stmts[:l.at] {
		if !l.mayRead(stmt, "") {
			continue
		}
		doubtful := slices.DeleteFunc(folded.sorted(), func(name string) bool {
			v := l.batch.variables[name]
			return v == nil || !v.known || v.stmt > i || l.needed[name] || slices.Contains(inCommand, name)
		})
		if len(doubtful) > 0 {
			l.job.notes.add(lineOf(stmt), warning, "if this line changes %s, the launch no longer follows: it has the script's own values", strings.Join(doubtful, ", "))
		}
	}
}

// warnOfCutCommands names the options that a comment has cut off from their command.
func (s *source) warnOfCutCommands(file *syntax.File) {
	lines := strings.Split(s.text, "\n")
	for _, call := range find[*syntax.CallExpr](file) {
		line := lineOf(call)
		if len(call.Args) == 0 || line < 2 || !strings.HasPrefix(textOf(s.text, call), "-") {
			continue
		}
		if pattern(`(^|\s)#`).MatchString(lines[line-2]) {
			s.notes.add(line, warning, "the comment above ends its command, even with a backslash, so bash takes these options for a command of their own; move the comment if the program should get them")
		}
	}
}
