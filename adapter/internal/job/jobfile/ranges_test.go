package jobfile

import (
	"testing"
	"time"
)

const savingJob = "launch: {train: {command: [t]}, checkpoint: {root: out, framework: hf}}\n"

func TestRangesAreChecked(t *testing.T) {
	const ranged = "resources: {nodes: 2-4}\n"
	checkVerdicts(t, [][2]string{
		{savingJob + ranged, ""},
		{savingJob + "resources: {nodes: 4-2}", "error: write 2-4"},
		{savingJob + "resources: {nodes: 0-2}", "error: from 1"},
		{savingJob + "resources: {nodes: 2-4, gpus: 8}", "error: use resources.gpusPerNode"},
		{savingJob + ranged + "recovery: {spareNodes: 1}", "error: needs no spare"},
		{ranged + "steps: [{nodes: 3, command: [a]}]", "error: the step asks for 3 nodes, and the job has 2"},
		{ranged + "launch: {train: {command: [t]}, checkpoint: {root: out, framework: deepspeed}}", "error: ZeRO cannot resume"},
		{ranged + "command: [srun, t]\ncheckpoint: {root: out, framework: deepspeed}", "error: ZeRO cannot resume"},
		{ranged + "steps: [{nodes: 2, launch: {train: {command: [t]}, checkpoint: {root: out, framework: deepspeed}}}]", ""},
		{ranged + "launch: {train: {command: [t, --deepspeed, z.json]}, checkpoint: {root: out, framework: hf}}", "mentions DeepSpeed"},

		{savingJob + "resources: {time: 1d, timeMin: 2h}", ""},
		{savingJob + "resources: {time: 1h, timeMin: 2h}", "error: more than the limit"},
		{savingJob + "resources: {time: 1h, timeMin: 5m}\nsignal: {grace: 5m}", "error: leaves no time to work"},
		{savingJob + "resources: {time: 1d, timeMin: '2:00'}", "minutes and seconds"},
		{plain + "resources: {time: 1d, timeMin: 2h}", "no further job would follow"},
	})
}

func TestRangesReachSlurm(t *testing.T) {
	for text, want := range map[string][]any{
		savingJob + "resources: {nodes: 2-4}":                       {"--nodes=2-4 --no-kill", 2, time.Duration(0)},
		savingJob + "resources: {nodes: 3-3}":                       {"--nodes=3", 0, time.Duration(0)},
		savingJob + "vars: {n: 8}\nresources: {nodes: '1 - {{n}}'}": {"--nodes=1-8 --no-kill", 1, time.Duration(0)},
		"command: [srun, a]\nresources: {nodes: 2-4}":               {"--nodes=2-4", 0, time.Duration(0)},
		savingJob + "resources: {time: 10h, timeMin: 90m}":          {"--time=10:00:00 --time-min=01:30:00", 0, 10 * time.Hour},
	} {
		job := mustLoad(t, text)
		policy := job.Stages[0].Work.Recovery
		same(t, text, want, []any{asked(job, 0), policy.MinNodes, policy.FullTime})
	}
}
