package slurm

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"dispatch-slurm/adapter/internal/job/plan"
)

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestRanges(t *testing.T) {
	for text, want := range map[string][]int{
		"": nil, "7": {7}, "0-3,7": {0, 1, 2, 3, 7}, "[0-2%2]": {0, 1, 2}, "0-9:4,15%4": {0, 4, 8, 15},
		"N/A": nil, "3-1": nil, "1,2-...": {1}, "0-99999999999": nil, "1-2:9223372036854775807": {1},
	} {
		same(t, text, ParseRanges(text), want)
	}
	same(t, "formatted", FormatRanges([]int{0, 1, 2, 3, 7, 9, 10}), "0-3,7,9-10")
}

const queueSample = `CLUSTER: far
12|12|N/A|RUNNING|None|node[1-2]|batch|1700000000|1700003600|N/A|0|a|b dispatch:run-x:job.0:1.1|1700000000|/h|ome/job.sbatch a|
14|13|4|COMPLETING|TimeLimit|node3|scavenge|1700000000|Unknown|1700000100|2|(null)|
13|13|5-7:2%1|NEW_STATE|JobArrayTaskLimit||batch,scavenge|N/A|NONE|N/A|0|first line
second line|
`

func TestParseQueue(t *testing.T) {
	start := time.Unix(1700000000, 0)
	waiting := func(id string) Job {
		return Job{ID: id, Number: "13", State: "NEW_STATE", Reason: "JobArrayTaskLimit", Partition: "batch,scavenge", Comment: "first line second line"}
	}
	jobs := parseQueue(queueSample)
	same(t, "the jobs", jobs, []Job{
		{ID: "12", Number: "12", State: "RUNNING", Nodes: "node[1-2]", Partition: "batch", Start: start, End: start.Add(time.Hour), Comment: "a|b dispatch:run-x:job.0:1.1",
			Submitted: start, Command: "/h|ome/job.sbatch a"},
		{ID: "13_4", Restarts: 2, Number: "14", State: "COMPLETING", Reason: "TimeLimit", Nodes: "node3", Partition: "scavenge", Start: start, PreemptTime: start.Add(100 * time.Second)},
		waiting("13_5"), waiting("13_7"),
	})
	if job := waiting(""); job.Ended() || job.Pending() || job.Running() || job.Completing() {
		t.Error("a state that is not known is taken for one that is")
	}
}

func TestParseHistory(t *testing.T) {
	same(t, "the jobs", parseHistory("warning\n7|RESIZING|n[1-3]|1|2|1|\n7|CANCELLED by 1001|n[1-2]|2|3|1|sbatch --wrap a\nb|c\n"+
		"8_[0-1%1]|PENDING|None assigned|Unknown|Unknown|Unknown|\n"), []Job{
		{ID: "7", State: "CANCELLED", CancelledByUser: true, Nodes: "n[1-2]", Start: time.Unix(2, 0), End: time.Unix(3, 0), Submitted: time.Unix(1, 0), Command: "sbatch --wrap a b|c"},
		{ID: "8_0", State: "PENDING"}, {ID: "8_1", State: "PENDING"},
	})
}

func TestToken(t *testing.T) {
	for comment, want := range map[string]string{
		"": "", "my words": "", "dispatch:a:1": "dispatch:a:1", "about dispatch:old dispatch:a:1": "dispatch:a:1",
		"dispatch:a:1 site=7": "dispatch:a:1", "site=7;dispatch:a:1,more": "dispatch:a:1",
	} {
		same(t, comment, Job{Comment: comment}.Token(), want)
	}
}

func TestParseReceipt(t *testing.T) {
	for stdout, want := range map[string]Receipt{
		"123\n":                                {ID: "123"},
		"123;c\r\n":                            {ID: "123", Cluster: "c"},
		"Quota:\n5000\n123\nGoodbye\n":         {ID: "123", Notes: "Quota:\n5000\nGoodbye\n"},
		"Submitted batch job 123 on cluster c": {ID: "123", Cluster: "c"},
		"123\n4; hours are left\n":             {ID: "123", Notes: "4; hours are left\n"},
		"":                                     {},
		"error 123\n":                          {},
		";c\n":                                 {},
	} {
		got, ok := parseReceipt(stdout)
		same(t, stdout, got, want)
		same(t, stdout, ok, want.ID != "")
	}
}

const configSample = `Configuration data as of 2026-01-01T00:00:00
AccountingStorageType   = accounting_storage/slurmdbd
ClusterName             = delta
KillWait                = 10 sec
MaxArraySize            = 0
MinJobAge               = soon
ProctrackType           = proctrack/cgroup
SchedulerParameters     = bf_interval=1,max_array_tasks=50
SLURM_VERSION           = 22.05.8

Slurmctld(primary) at login is UP
`

func TestParseConfig(t *testing.T) {
	config := parseConfig(configSample)
	same(t, "a setting with = in it", config.Settings["SchedulerParameters"], "bf_interval=1,max_array_tasks=50")
	config.Settings = nil
	same(t, "the configuration", config, Config{
		Cluster: "delta", Version: "22.05.8", Proctrack: "cgroup", Accounting: true,
		KillWait: 10 * time.Second, MinJobAge: 5 * time.Minute, SlurmdTimeout: 5 * time.Minute,
	})
	same(t, "no tracker", parseConfig("ProctrackType = (null)").Proctrack, "")
	same(t, "the default array size", DefaultConfig().MaxArraySize, 1001)
}

func TestRefusal(t *testing.T) {
	refusal := &Refusal{Command: "sbatch", Stderr: "sbatch: error: QOSMax\n\nsbatch: error: Batch job submission failed\n"}
	same(t, "the message", refusal.Error(), "sbatch: QOSMax; Batch job submission failed")
}

func TestEnvironments(t *testing.T) {
	split := strings.Fields
	account := plan.Options{{Name: "account", Value: "mine", HasValue: true}}
	same(t, "at a prompt",
		submitEnvironment(split("A=1 SLURM_CONF=c SBATCH_ACCOUNT=site SBATCH_QOS=q SBATCH_REQUEUE=1 SRUN_CPUS_PER_TASK=2 CUDA_VISIBLE_DEVICES=0"), account),
		split("A=1 SLURM_CONF=c SBATCH_QOS=q CUDA_VISIBLE_DEVICES=0"))
	same(t, "in a step",
		submitEnvironment(split("SLURM_JOB_ID=1 SLURM_MEM_PER_CPU=1 SLURMD_NODENAME=n SLURM_MPI_TYPE=pmix PMIX_RANK=0 CUDA_VISIBLE_DEVICES=0 CUDA_HOME=/c SBATCH_ACCOUNT=site"), nil),
		split("SLURM_MPI_TYPE=pmix CUDA_HOME=/c SBATCH_ACCOUNT=site"))
	same(t, "for a step",
		StepEnvironment(split("A=1 SLURM_JOB_ID=1 SLURM_CONF=c SLURM_ARRAY_TASK_ID=3 SLURM_NTASKS=8 SLURM_GPUS_PER_TASK=1 SRUN_CPUS_PER_TASK=2")),
		split("A=1 SLURM_JOB_ID=1 SLURM_CONF=c SLURM_ARRAY_TASK_ID=3"))
	// Of two entries with one name, os/exec passes on the last.
	same(t, "for a query",
		queryEnvironment(split("A=1 SQUEUE_PARTITION=p SCANCEL_STATE=PD SACCT_FORMAT=x SLURM_TIME_FORMAT=relative")),
		split("A=1 SLURM_TIME_FORMAT=relative SLURM_TIME_FORMAT=%s SLURM_BITSTR_LEN=0"))
}

func FuzzParsers(f *testing.F) {
	for _, seed := range []string{queueSample, configSample, "0-9:2,15%4", "banner\n123;c\n", "8_[0-1]|PENDING||1|2", "SLURM_JOB_ID=1\nSLURM_CONF"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		indexes := ParseRanges(text)
		if len(indexes) > 10_000 {
			return
		}
		slices.Sort(indexes)
		indexes = slices.Compact(indexes)
		if again := ParseRanges(FormatRanges(indexes)); !slices.Equal(again, indexes) {
			t.Errorf("%v comes back as %v", indexes, again)
		}
		for _, job := range slices.Concat(parseQueue(text), parseHistory(text)) {
			if token := job.Token(); token != "" && !strings.HasPrefix(token, TokenStart) {
				t.Errorf("the token of %q is %q", job.Comment, token)
			}
		}
		if receipt, _ := parseReceipt(text + "\n123;c\n"); receipt.ID != "123" || receipt.Cluster != "c" {
			t.Errorf("behind a banner, the receipt is %+v", receipt)
		}
		if config := parseConfig(text + "\nKillWait = 7 sec\n"); config.KillWait != 7*time.Second {
			t.Errorf("KillWait is %v", config.KillWait)
		}
		keyValues(text)
		env := append(strings.Split(text, "\n"), "SLURM_CONF=c", "SLURM_NTASKS=2")
		for _, kept := range [][]string{submitEnvironment(env, nil), StepEnvironment(env)} {
			if !slices.Contains(kept, "SLURM_CONF=c") || slices.Contains(kept, "SLURM_NTASKS=2") {
				t.Errorf("the environment is %q", kept)
			}
		}
	})
}
