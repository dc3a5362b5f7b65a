package importer

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"dispatch-slurm/launcher/launchfile"
)

// Checkpoint holds the keys of a checkpoint section.
type Checkpoint struct {
	Root, Framework, Pattern, ResumeFlag string
	Complete                             []string
}

func (c Checkpoint) isEmpty() bool {
	return c.Root+c.Framework+c.Pattern+c.ResumeFlag == "" && len(c.Complete) == 0
}

// over returns what the script gives evidence for, with the keys that the user has given in its place.
func (c Checkpoint) over(found Checkpoint) Checkpoint {
	if len(c.Complete) > 0 || c.Framework != "" && c.Framework != found.Framework {
		found.Complete = c.Complete
	}
	found.Root, found.Framework = cmp.Or(c.Root, found.Root), cmp.Or(c.Framework, found.Framework)
	found.Pattern, found.ResumeFlag = cmp.Or(c.Pattern, found.Pattern), cmp.Or(c.ResumeFlag, found.ResumeFlag)
	return found
}

// CheckpointError says what is wrong with the [Checkpoint] that was given for a script.
type CheckpointError struct{ text string }

func (e *CheckpointError) Error() string { return e.text }

func checkpointErrorf(format string, args ...any) error {
	return &CheckpointError{fmt.Sprintf(format, args...)}
}

// checkFlag makes sure that the flag can stand in bash text as it is.
func (c Checkpoint) checkFlag() error {
	if c.ResumeFlag != "" && !pattern(`^[\w.+@/:-]+=?$`).MatchString(c.ResumeFlag) {
		return checkpointErrorf("--resume-flag cannot be %q; give one flag with no value, such as --resume or ckpt_path=, "+
			"and write anything more as checkpoint.resumeArgs in the job file", c.ResumeFlag)
	}
	return nil
}

// resumeWords is bash for the flag with the newest complete save, or for nothing while there is none.
func resumeWords(flag string) string {
	if !strings.HasSuffix(flag, "=") {
		flag += " "
	}
	return "${DISPATCH_RESUME:+" + flag + `"$DISPATCH_RESUME"}`
}

// takeWantedCheckpoint gives a launch the section that the user asked for, unless the script's own search has become it.
func (l *lifter) takeWantedCheckpoint() error {
	j := l.job
	dashes := slices.IndexFunc(l.words, func(w word) bool { return w.shape() == "--" })
	l.launch.takesResumeFlag = (l.passesArguments() || !l.readsArguments) && dashes < 0
	if j.wanted.isEmpty() || !j.checkpoint.isEmpty() {
		return nil
	}
	if l.oneShell && strings.Contains(l.launch.procs, "{{") {
		return l.refuse("a launch with a checkpoint is read before the command runs, and its number of workers is known only then")
	}
	if j.checkpoint = j.wanted; j.wanted.ResumeFlag != "" && !l.launch.takesResumeFlag {
		// Options end at "--", and what the script made of its own arguments must not reach the program twice.
		at := dashes
		if at < 0 {
			at = len(l.words)
		}
		l.words = slices.Insert(l.words, at, word{{text: resumeWords(j.wanted.ResumeFlag)}})
		j.checkpoint.ResumeFlag = ""
	}
	return nil
}

// keepWithCheckpoint gives a body that is kept the section that the user asked for. It returns the script's text from its
// body on, with the resume flag after the program's arguments if it is plain which program that is.
func (j *job) keepWithCheckpoint(s *source) string {
	flag := j.wanted.ResumeFlag
	j.checkpoint = j.wanted
	j.checkpoint.ResumeFlag = "" // it would be handed to the script, and not to its program
	if flag == "" {
		return s.text[s.body:]
	}
	program, ok := trainingProgram(j.programs)
	if !ok {
		j.lacksResumeFlag = true
		return s.text[s.body:]
	}
	j.notes.add(program.line, changed, "the program now gets %s with the newest complete save, once there is one", flag)
	added := " " + resumeWords(flag)
	if program.inShell {
		added = "'" + added + "'"
	}
	return s.text[s.body:program.end] + added + s.text[program.end:]
}

// withoutWanted returns the job less what the user has asked for, whose faults are not the script's.
func (j *job) withoutWanted() *job {
	bare := *j
	if !j.wanted.isEmpty() {
		bare.checkpoint = Checkpoint{}
	}
	return &bare
}

// checkWanted refuses a section that the job file would.
func (j *job) checkWanted() error {
	switch c := j.checkpoint; {
	case j.wanted.isEmpty():
		return nil
	case c.Root == "":
		example := cmp.Or(savesFolder(j.programs), "DIR")
		return checkpointErrorf("--checkpoint is missing; name the folder in which the program saves, as in --checkpoint %s", example)
	case c.Framework == "":
		return checkpointErrorf("--framework is missing; say whose rule tells that a save is complete, as in --framework hf")
	}
	if _, err := j.load(); err != nil {
		flags := strings.NewReplacer("complete: [DONE]", "--complete DONE", "checkpoint.framework", "--framework",
			"checkpoint.complete", "--complete", "checkpoint.pattern", "--pattern")
		return checkpointErrorf("%s", flags.Replace(err.Error()))
	}
	return nil
}

// warnOfCheckpoint says where the section that the user asked for may not do what they think.
func (j *job) warnOfCheckpoint() {
	c, flag := j.checkpoint, j.wanted.ResumeFlag
	changesFolder := pattern(`(?m)^([^#\n]*[\s;&|("'])?(cd|pushd)\s`).MatchString(j.command.bash + strings.Join(j.command.argv, "\n"))
	switch {
	case pattern(`\$|^~`).MatchString(c.Root):
		j.notes.add(0, warning, "no shell reads checkpoint.root, so %s stays as it is; write {{env.NAME}} for a variable, such as {{env.HOME}}", c.Root)
	case changesFolder && !pattern(`^(/|\{\{)`).MatchString(c.Root):
		j.notes.add(0, warning, "checkpoint.root does not follow a cd in command; if the program saves in another %s, give its full path", c.Root)
	}
	if pattern(`^[^-].*=$`).MatchString(flag) && (launchfile.Checkpoint{Root: c.Root, Framework: c.Framework, Pattern: c.Pattern}).PathsHaveEquals() {
		mend := fmt.Sprintf(`write resumeArgs: ["%s'{path}'"] in place of resumeFlag`, flag)
		if c.ResumeFlag == "" {
			mend = fmt.Sprintf(`make it %s"'$DISPATCH_RESUME'"`, flag)
		}
		j.notes.add(0, warning, `Hydra refuses a path that has "=", such as epoch=3-step=8.ckpt; if the program uses Hydra, %s`, mend)
	}
}

// protection returns the last note, which says whether the job is protected. A search that was lifted has had its own.
func (j *job) protection() []Note {
	var last notes
	switch {
	case j.checkpoint.isEmpty():
		last.add(0, warning, "the job is not yet protected, since dispatch does not know where it saves; "+
			"fill in the checkpoint section at the end of the job file, or import again with --checkpoint DIR --framework NAME --resume-flag FLAG")
	case j.lacksResumeFlag:
		last.add(0, warning, "the job is not yet protected, since it is not plain which program takes %s; add %s after its arguments in command",
			j.wanted.ResumeFlag, resumeWords(j.wanted.ResumeFlag))
	case j.wanted.isEmpty():
	case j.wanted.ResumeFlag == "" && !j.searched:
		last.add(0, lifted, "the job is protected by the saves in %s, if the program goes on from the newest by itself; "+
			"if it must be told to, import again with --resume-flag", j.checkpoint.Root)
	default:
		last.add(0, lifted, "the job is protected: each attempt resumes from the newest complete save in %s", j.checkpoint.Root)
	}
	return last
}

func (w *writer) checkpoint(depth int, c Checkpoint) {
	if c.isEmpty() {
		return
	}
	w.line(depth, "checkpoint:", directive{})
	w.value(depth+1, "root", c.Root, "")
	w.value(depth+1, "framework", c.Framework, "")
	w.value(depth+1, "pattern", c.Pattern, "")
	w.list(depth+1, "complete", c.Complete)
	w.value(depth+1, "resumeFlag", c.ResumeFlag, "")
}

// commentedCheckpoint returns a section for the user to finish, with what the script gives evidence for.
func (j *job) commentedCheckpoint() []string {
	framework, flag := "NAME  # such as hf, lightning or generic", "--resume"
	if slices.ContainsFunc(j.programs, func(p program) bool { return p.isTrainer }) {
		framework, flag = "hf", "--resume_from_checkpoint"
	}
	lines := []string{"# To protect the job, check this section and remove the marks in front of it."}
	if j.keepsRequeue {
		lines = append(lines, "# Then remove continueOn, so that the job goes on after a time limit too.")
	}
	takesFlag := j.launch != nil && j.launch.takesResumeFlag
	if !takesFlag {
		lines = append(lines, "# If the program must be told to resume, add "+resumeWords(flag)+" to its arguments.")
	}
	root := "DIR"
	if folder := savesFolder(j.programs); folder != "" {
		root = scalar(folder)
	}
	lines = append(lines, "# checkpoint:", "#   root: "+root+"  # the folder in which the program saves", "#   framework: "+framework)
	if takesFlag {
		lines = append(lines, "#   resumeFlag: "+flag+"  # the program's flag for the save to go on from")
	}
	return lines
}
