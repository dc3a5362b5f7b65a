package importer

import (
	"errors"
	"strings"
	"testing"

	"dispatch-slurm/adapter/internal/job/jobfile"
)

var trainerSaves = Checkpoint{Root: "out", Framework: "hf", ResumeFlag: "--from"}

const resumesHere = `${DISPATCH_RESUME:+--from "$DISPATCH_RESUME"}`

func lastNote(result *Result) string { return result.Notes[len(result.Notes)-1].Text }

func TestTheFlagsProtectAJob(t *testing.T) {
	const lifted, kept = "  checkpoint:\n    root: out\n    framework: hf\n", "\ncheckpoint:\n  root: out\n  framework: hf\n"
	for body, wants := range map[string][]string{
		"torchrun a.py":                        {lifted + "    resumeFlag: --from\n", `a.py "$@"`},
		"python -m torch.distributed.run a.py": {lifted + "    resumeFlag: --from\n", "[python, a.py]"},
		`torchrun a.py "$@" | tee log`:         {lifted + "    resumeFlag: --from\n"},
		"torchrun a.py --lr $1":                {lifted, resumesHere, "!resumeFlag", `!"$@"`},
		"torchrun a.py -- rest":                {resumesHere + " \\\n        -- rest", "!resumeFlag"},
		strings.Replace(newest, "out", "old", 1) + "torchrun a.py ${LAST:+--load $LAST}": {lifted, "resumeFlag: --from", "!complete", "!LAST"},
		"G=$(nproc)\n[ -f end ] && exit 0\ntorchrun --nproc_per_node=$G a.py":            {kept, "a.py " + resumesHere, "known only then"},

		"srun python a.py --lr 1 >log 2>&1 &\nwait":                      {kept, "--lr 1 " + resumesHere + " >log", "!resumeFlag"},
		"[ $I ] && S=/i/a.py\nsrun $MORE torchrun --tee 3 $S":            {"$S " + resumesHere},
		"accelerate launch \\\n a.py # why\necho a.py":                   {"a.py " + resumesHere + " # why"},
		"python prepare.py\nsrun python3 -m train --output_dir o":        {"prepare.py\n", "--output_dir o " + resumesHere},
		"N=$(python count.py)\npython -m pip list\nsrun python a.py $N":  {"a.py $N " + resumesHere},
		"L='accelerate launch'\nsrun bash -c \"cd /a && $L a.py\" | cat": {`a.py"' ` + resumesHere + "' | cat", "does not follow a cd"},
	} {
		result := checkWith(t, body, trainerSaves, append(wants, "!continueOn")...)
		if work := planOf(t, result).Work; !work.Recovery.Checkpoints || !work.Recovery.ContinuesOn("time-limit") || !strings.HasPrefix(lastNote(result), "the job is protected") {
			t.Errorf("%s\nis not protected:\n%s%s", body, result.Job, notesOf(result))
		}
	}
	for _, body := range []string{
		"./train.sh", "python a.py\npython b.py", "srun bash -c 'python a.py; echo end'", "srun bash -c 'python a.py' name", "srun python a.py -- x",
		"srun bash -c 'python a.py # why'", "#!/bin/zsh\npython a.py",
	} {
		result := checkWith(t, body, trainerSaves, kept, "!DISPATCH_RESUME", "!resumeFlag")
		if !strings.Contains(lastNote(result), "not yet protected, since it is not plain which program takes --from; add "+resumesHere) {
			t.Errorf("%s\nends with %q", body, lastNote(result))
		}
	}
	checkWith(t, "python a.py", Checkpoint{Root: "$OUT", Framework: "generic", Pattern: "step-{step}", Complete: []string{"a b", "DONE"}},
		"  pattern: \"step-{step}\"\n  complete: [\"a b\", DONE]\n", "goes on from the newest by itself", "write {{env.NAME}}")
	checkWith(t, "for d in ${CUDA_VISIBLE_DEVICES//,/ }; do CUDA_VISIBLE_DEVICES=$d a & done; wait", trainerSaves, kept, "!launch:")
	checkWith(t, "#SBATCH --no-requeue\npython a.py", trainerSaves, "maxJobs: 1", "--no-requeue is now")
	checkWith(t, newest+"torchrun a.py ${LAST:+--load $LAST}", Checkpoint{Framework: "dcp"}, "root: out\n    framework: dcp\n", "resumeFlag: --load", "!complete")
	hydra := Checkpoint{Root: "out", Framework: "lightning", ResumeFlag: "ckpt_path="}
	checkWith(t, "torchrun a.py", hydra, `write resumeArgs: ["ckpt_path='{path}'"]`)
	checkWith(t, "python a.py", hydra, `make it ckpt_path="'$DISPATCH_RESUME'"`)
}

func TestFlagsThatMakeNoSection(t *testing.T) {
	for want, wanted := range map[string]Checkpoint{
		"as in --checkpoint runs/a":      {Framework: "hf"},
		"--framework is missing":         {Root: "out"},
		`did you mean "lightning"?`:      {Root: "out", Framework: "lightening"},
		"as in --complete DONE":          {Root: "out", Framework: "generic"},
		`--resume-flag cannot be "-a $b`: {Root: "out", Framework: "hf", ResumeFlag: "-a $b"},
	} {
		for _, program := range []string{"python", "torchrun"} {
			_, err := Import("a.sh", []byte(program+" a.py --output_dir runs/a"), wanted)
			if _, ok := errors.AsType[*CheckpointError](err); !ok || !strings.Contains(err.Error(), want) {
				t.Errorf("%+v: got %v, want %q", wanted, err, want)
			}
		}
	}
	if _, err := Import("a.sh", []byte("#SBATCH --array=0-3\npython a.py"), trainerSaves); err == nil || !strings.Contains(err.Error(), `as in "out/{{index}}"`) {
		t.Errorf("an array with one root: %v", err)
	}
}

func TestTheCommentedSection(t *testing.T) {
	for body, root := range map[string]string{
		"torchrun a.py --output_dir runs/a":                       "runs/a",
		"O=runs; srun python a.py --save-dir=\"$O/a b\"":          `"runs/a b"`,
		"srun bash -c \"python a.py --save /s --save /s\"":        "/s",
		"python a.py trainer.default_root_dir=o":                  "o",
		"python a.py --output_dir $SCRATCH/o":                     "DIR",
		"O=a; for O in b c; do python a.py --output_dir $O; done": "DIR",
		"python a.py --output_dir ~/o":                            "DIR",
		"python a.py --output_dir a --checkpoint_dir b":           "DIR",
		"python a.py --save --fast --data_dir d":                  "DIR",
		"echo python a.py --output_dir o":                         "DIR",
	} {
		result := check(t, body, "#   root: "+root+"  #", "!checkpoint:")
		if !strings.HasPrefix(lastNote(result), "the job is not yet protected") {
			t.Errorf("%s\nends with %q", body, lastNote(result))
		}
	}
	for _, program := range []string{"python", "torchrun"} {
		job := mustImport(t, program+" a.py --output_dir o --per_device_train_batch_size 1").Job
		job = pattern(`(?m)^# (checkpoint:|  )|^  continueOn.*`).ReplaceAllString(job, "$1")
		if loaded, err := jobfile.LoadText("job.yaml", []byte(job)); err != nil || !loaded.Stages[0].Work.Recovery.Checkpoints || len(loaded.Warnings) > 0 {
			t.Errorf("without its marks, the section gives %v, %+v:\n%s", err, loaded, job)
		}
	}
}

func TestRequeues(t *testing.T) {
	const requeue, always = "continueOn: [preempted, node-lost]", "maxJobs: 20"
	const newID = "names its saves' folder after that id must use DISPATCH_UNIT"
	for script, wants := range map[string][]string{
		"python a.py":                       {requeue, "!maxJobs", newID},
		"torchrun --max-restarts=2 a.py":    {"recovery:\n  retries: 2\n  " + requeue},
		"python a.py o/$SLURM_JOB_ID":       {"1: warning: the Slurm job id changes"},
		"#SBATCH --no-requeue\npython a.py": {"!recovery"},
		"#SBATCH --requeue\npython a.py":    {always, "!continueOn", newID},

		"#SBATCH --signal=USR1@60\nsrun python a.py":                                {always, "name: USR1\n  grace: 60s", "!continueOn", "does not go on from its save"},
		"#SBATCH --signal=SIGHUP\nsrun torchrun a.py":                               {always, "name: HUP"},
		"#SBATCH --signal=B:USR1@60\ntrap 'scontrol requeue $SLURM_JOB_ID' USR1\na": {always},
		"#SBATCH --signal=USR1@60 --no-requeue\nsrun python a.py":                   {"- --signal=USR1@60", "!recovery"},
		"#SBATCH --signal=TERM@60\nsrun python a.py":                                {"- --signal=TERM@60", requeue},
		// With no step, Slurm sent it to nobody.
		"#SBATCH --signal=USR1@60\npython a.py": {"- --signal=USR1@60", requeue},
	} {
		check(t, script, wants...)
	}
}

func TestNotesSayWhatIsLost(t *testing.T) {
	for body, want := range map[string]string{
		"srun --auto-resume=1 torchrun --nnodes=2 a.py":                                 "--auto-resume: SageMaker HyperPod no longer replaces",
		"srun --auto-resume 1 torchrun --nnodes=2 a.py":                                 "--auto-resume: SageMaker HyperPod no longer replaces",
		"[ -d /x ] && R=--auto-resume=1\nsrun $R torchrun --nnodes=2 a.py":              "--auto-resume: SageMaker HyperPod no longer replaces",
		run + "--numa-binding=node --tee 3 a.py":                                        "--numa-binding: a worker is no longer bound",
		run + "--shutdown-timeout=9 a.py":                                               "--shutdown-timeout; the key signal",
		"srun python -m torch.distributed.launch --nnodes=2 a.py":                       "add --use-env and import again",
		"srun python -m torch.distributed.launch --use-env --nnodes=2 a":                "lifted: torch.distributed.launch is now launch",
		`srun bash -c "torchrun --nnodes=\$(( $N * 1 )) --max_restarts=\${R:-$N} a.py"`: "--nnodes=$(( $N * 1 )) is not known",
		`srun bash -c "torchrun --nnodes=2 --max_restarts=\${R:-$N} a.py"`:              "--max-restarts=${R:-$N} is not a constant",
	} {
		check(t, twoNodes+body, want)
	}
}

func TestPyxis(t *testing.T) {
	const rest = " torchrun --nnodes=2 /w/a.py"
	for body, wants := range map[string][]string{
		"srun --container-image=nvcr.io#nvidia/pytorch:24.01 --container-mounts /a:/b:ro,/c" + rest: {
			"container:\n  runtime: pyxis\n  image: \"nvcr.io#nvidia/pytorch:24.01\"\n  mounts: [/a:/b:ro, /c]\n", "changed: the workers now start in the job's folder",
		},
		": \"${IMAGE:=$APPS/a.sqsh}\"\n: \"${MOUNT:=$DATA:$DATA}\"\ndeclare -a ARGS=(\n --container-image $IMAGE\n --container-mounts $MOUNT\n)\nsrun -l \"${ARGS[@]}\"" + rest: {
			"  image: \"{{env.IMAGE}}\"\n  mounts: [\"{{env.MOUNT}}\"]\n", "!ARGS", `: "${IMAGE:=`,
		},
		"srun --container-image i --no-container-mount-home --container-env=A --container-mounts=/a:/a:ro+rprivate,tmpfs:/t" + rest: {
			"--no-container-mount-home,", "--container-env=A,", "--container-mounts=/a:/a:ro+rprivate,", "--container-mounts=tmpfs:/t,", "!mounts: ",
		},
		"srun --container-image=i --container-workdir=/w torchrun --nnodes=2 a.py $PWD": {"cd /w\n      exec python a.py $BATCH_PWD", "!workdir"},
		"srun --container-image=i torchrun --nnodes=2 a.py":                             {"warning: the workers now start in the job's folder", "if a.py is in the image"},
		"srun --container-image=i" + rest + " $PYTHONPATH":                              {"BATCH_PYTHONPATH=$PYTHONPATH"},
		"[ -f $I ] || exit -1\nsrun --container-image=$I" + rest:                        {`image: "{{env.I}}"`},
		"exec >log\nsrun --container-image=i" + rest:                                    {"image: i\n", "  launch train\n"},
	} {
		if result := check(t, twoNodes+body, wants...); !result.Lifted || planOf(t, result).Work.Container == nil {
			t.Errorf("%s\nhas no container:\n%s%s", body, result.Job, notesOf(result))
		}
	}
	for body, why := range map[string]string{
		"srun --container-name=other" + rest:                           "no --container-image",
		"srun --container-image=i --container-save=j" + rest:           "--container-save",
		"exec >log\nI=$(cat image)\nsrun --container-image=$I" + rest:  "known only once the command runs",
		"[ -f i ] && A=(--container-image i)\nsrun \"${A[@]}\"" + rest: "known only when the job runs",
	} {
		check(t, twoNodes+body, why, "!container:", "!launch:")
	}
}
