package why

import (
	"slices"

	"dispatch-slurm/adapter/internal/run/record"
)

// advice says what to try. RUN and FILE stand for the unit's address and the job file.
func advice(f *Failure, stage *record.Stage, done bool) []string {
	var texts []string
	// A retry runs the script that was submitted, so it helps only where the job file is not at fault.
	retry := true
	signal := ""
	if f.Signal != nil {
		signal = *f.Signal
	}
	switch {
	case f.hung:
		texts = hangAdvice(f)
	case f.sign != nil:
		texts, retry = slices.Clone(f.sign.advice), f.sign.kind == "disk-full"
	case done && f.cause != record.UsageLimit && leftOutOfContinueOn(f.Reason, stage):
		texts = []string{"if the program can go on from where it was, add " + string(f.Reason) + " to recovery.continueOn, or remove that key"}
		if f.Reason == record.TimeLimit {
			texts[0] = "raise resources.time; or, " + texts[0]
		}
	case f.cause == record.PrologFailed:
		texts = []string{"the site's Prolog is at fault and not your program; 'sinfo -R' shows the drained node"}
		if done && stage.Recovery.MaxJobs <= 1 {
			texts = append(texts, "with recovery.maxJobs above 1, a run goes on in another Slurm job")
		}
	case f.cause == record.UsageLimit:
		texts = []string{"more resources.time would not help: ask the site for more minutes, or choose another resources.qos or resources.account"}
	case f.requeued && done:
		texts = []string{"each start of a requeued job counts as a Slurm job; raise recovery.maxJobs"}
	case f.requeued:
		texts = []string{"the job starts again by itself, most often after two minutes; if it is held, 'scontrol release' lets it go"}
	case f.unqueued:
		texts = []string{"the site allowed neither a standby nor a requeue; keep fewer jobs in the queue, or choose another resources.qos; 'dispatch doctor --job' checks the site"}
	case f.Reason == record.SetupFailed:
		texts, retry = []string{"correct setup, and submit again; 'dispatch shell FILE' runs it in a shell"}, false
	case f.Reason == record.BadConfig:
		texts, retry = []string{"correct what the message names, and submit again; 'dispatch doctor --job' checks the site"}, false
	case signal == "SIGKILL":
		texts = []string{"SIGKILL comes from outside, most often from the kernel when memory runs out; compare the peak in 'dispatch report RUN' with resources.mem"}
	case signal == "SIGSEGV" || signal == "SIGABRT" || signal == "SIGILL" || signal == "SIGBUS":
		texts = []string{"native code crashed: check that compiled packages match each other, the driver and the node's CPU"}
	case f.Reason == record.WorkerFailed:
		texts = []string{"'dispatch logs RUN' shows what led up to it"}
	case f.Reason == record.Diverged:
		texts = []string{
			"a loss that fails at the same step each time needs a lower learning rate, clipped gradients, bf16 in place of fp16, or a look at that batch",
			"'dispatch report RUN --html' plots the loss; if it fails at random, suspect a GPU, and set recovery.onNaN: rollback",
		}
	case f.Reason == record.Hung:
		texts = []string{"look for the rank that is somewhere else than the others; if the program was only quiet, raise hangTimeout"}
	case f.Reason == record.NodeLost || f.Reason == record.GPUFault:
		texts = []string{"tell the site about the node; recovery.spareNodes and recovery.maxJobs let a run go on without it"}
	case f.Reason == record.Preempted && done && stage.Recovery.Checkpoints:
		texts = []string{"raise recovery.maxJobs, or leave it out, so that preemptions do not count; if no job lasts until a save, save more often or use a partition that is not preempted"}
	case f.Reason == record.Preempted && done:
		texts = []string{"give the job a checkpoint section, or raise recovery.maxJobs, so that the run goes on in further Slurm jobs"}
	case (f.Reason == record.TimeLimit || f.Reason == record.Unfinished) && done:
		texts = []string{"raise resources.time or recovery.maxJobs"}
		if !stage.Recovery.Checkpoints && stage.Recovery.MaxJobs <= 1 {
			texts = []string{"raise resources.time, or give the job a checkpoint section, so that the run goes on in further Slurm jobs"}
		}
	case f.Reason == record.Unknown || f.Reason == record.SupervisorLost:
		texts = []string{"the end of the log may hold Slurm's last word; 'dispatch doctor' checks the site"}
	case f.Reason == record.Skipped:
		retry = false
	}
	if done && stage.Recovery.Checkpoints && f.Reason == record.Diverged {
		texts = append(texts, "'dispatch retry RUN' goes on from the last checkpoint before the NaN")
	} else if retry && done && stage.Recovery.Checkpoints {
		texts = append(texts, "'dispatch retry RUN' goes on from the latest checkpoint")
	} else if retry && done {
		texts = append(texts, "'dispatch retry RUN' runs it again")
	}
	return texts
}

// leftOutOfContinueOn reports whether it was that key which kept the unit from a further Slurm job.
func leftOutOfContinueOn(reason record.Reason, stage *record.Stage) bool {
	endsTheJob := slices.Contains([]record.Reason{record.TimeLimit, record.Preempted, record.NodeLost, record.Unfinished}, reason)
	return endsTheJob && stage.Recovery.MaxJobs > 1 && !stage.Recovery.ContinuesOn(string(reason))
}
