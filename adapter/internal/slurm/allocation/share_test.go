package allocation

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/launcher"
)

// slurmVariables puts SLURM_ in front of each word.
func slurmVariables(words string) []string {
	var env []string
	for word := range strings.FieldsSeq(words) {
		env = append(env, "SLURM_"+word)
	}
	return env
}

func TestShare(t *testing.T) {
	const (
		one     = "JOB_NODELIST=a JOB_NUM_NODES=1 JOB_CPUS_PER_NODE=8 "
		two     = "JOB_NODELIST=a,b JOB_NUM_NODES=2 JOB_CPUS_PER_NODE=8(x2) "
		unbound = " CPU_BIND=none"
		all     = " GPUS_PER_SOCKET=1"
	)
	for name, tt := range map[string]struct {
		env, gres, nodes, options string
		want                      string
		gpusDue                   int
	}{
		"no GPUs":       {one, "", "a", "", unbound, 0},
		"by node":       {two + "GPUS_ON_NODE=4", "gres/gpu:4", "a b", "", unbound, 4},
		"one node":      {one + "GPUS_ON_NODE=4", "gres:gpu:a100:4", "a", "", "--cpus-per-task=8" + all + unbound, 4},
		"one of two":    {two + "GPUS_ON_NODE=4", "gres/gpu:4", "b", "", "--cpus-per-task=8" + all + unbound, 4},
		"one GPU":       {one + "GPUS_ON_NODE=1", "gres:gpu", "a", "", "--cpus-per-task=8" + unbound, 1},
		"exclusive":     {one + "GPUS_ON_NODE=8", "gres/gpu:2", "a", "", "--cpus-per-task=8" + unbound, 2},
		"shards":        {one + "GPUS_ON_NODE=2", "gres/shard:6", "a", "", unbound, 0},
		"no answer":     {one + "GPUS_ON_NODE=4", "", "a", "", "--cpus-per-task=8" + all + unbound, 0},
		"other devices": {one + "GPUS_ON_NODE=2", "gres/gpu:2,gres/nic:1", "a", "", "--cpus-per-task=8" + all + " GRES=nic:1" + unbound, 2},
		"by task": {two + "GPUS_ON_NODE=4 GPUS_PER_TASK=a100:2 TASKS_PER_NODE=2(x2)", "N/A|N/A|gres:gpu:a100:2", "a b", "",
			"--gpus-per-node=a100:4" + unbound, 4},
		"by task, on recent Slurm": {two + "GPUS_ON_NODE=4 TRES_PER_TASK=cpu=2,gres/gpu=1 TASKS_PER_NODE=4(x2)",
			"N/A|N/A|cpu=2,gres/gpu=1", "a b", "", "--gpus-per-node=4" + unbound, 4},
		"uneven tasks":    {two + "GPUS_ON_NODE=2 GPUS_PER_TASK=1 TASKS_PER_NODE=2,1", "N/A|N/A|gres:gpu:1", "a b", "", all + unbound, 2},
		"a total":         {two + "GPUS_ON_NODE=5 GPUS=7", "N/A|gres/gpu:7", "a b", "", all + unbound, 5},
		"the user's GPUs": {one + "GPUS_ON_NODE=4", "gres/gpu:4", "a", "--gres=gpu:1", "--cpus-per-task=8" + unbound, 0},
		"the user's CPUs": {one + "GPUS_ON_NODE=4", "gres/gpu:4", "a", "-c2", all, 4},
		"bound to cores":  {two, "", "a b", "--cpu-bind=cores", "--cpus-per-task=8", 0},
		"a hint":          {one + "GPUS_ON_NODE=1", "gres/gpu:1", "a", "--hint=nomultithread", "", 1},
		"the job's hint": {one + "GPUS_ON_NODE=1 HINT=nomultithread", "gres/gpu:1", "a", "",
			"--cpus-per-task=8 --threads-per-core=1" + unbound, 1},
		"an image": {two + "GPUS_ON_NODE=1", "gres/gpu:1", "a b", "--container-image=x",
			unbound + " NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility,video,graphics", 1},
		"an image without GPUs": {two, "", "a b", "--container-image=x", unbound, 0},
	} {
		nodes := strings.Fields(tt.nodes)
		j := job{env: slurmVariables(tt.env), gres: slurm.Gres(tt.gres)}
		s := request{job: j, nodes: nodes, tasks: len(nodes), options: strings.Fields(tt.options)}.share()
		got := strings.ReplaceAll(strings.Join(slices.Concat(s.options, s.variables), " "), "SLURM_", "")
		if got != strings.TrimSpace(tt.want) || s.due.GPUs != tt.gpusDue {
			t.Errorf("%s: got %q, with %d GPUs due; want %q, and %d", name, got, s.due.GPUs, tt.want, tt.gpusDue)
		}
	}
}

func TestShortfalls(t *testing.T) {
	for name, tt := range map[string]struct {
		due        due
		env        string
		gpus, cpus string
	}{
		"all is there":           {due{CPUs: 4, GPUs: 2}, "SLURM_GPUS_ON_NODE=2 CUDA_VISIBLE_DEVICES=0,1", "", ""},
		"Slurm gave fewer":       {due{GPUs: 4}, "SLURM_GPUS_ON_NODE=2 CUDA_VISIBLE_DEVICES=0,1", "2 of the 4", ""},
		"a prolog hid some":      {due{GPUs: 2}, "SLURM_GPUS_ON_NODE=2 CUDA_VISIBLE_DEVICES=0", "1 of the 2", ""},
		"none":                   {due{GPUs: 2}, "", "0 of the 2", ""},
		"another vendor's":       {due{GPUs: 2}, "SLURM_GPUS_ON_NODE=2 ZE_AFFINITY_MASK=0,1", "", ""},
		"known for another node": {due{GPUs: 5, Node: "a"}, "SLURMD_NODENAME=b SLURM_GPUS_ON_NODE=2", "", ""},
		"bound":                  {due{CPUs: 8}, "", "", "only 4"},
	} {
		gpus, cpus := shortfalls(append(strings.Fields(tt.env), tt.due.entry()), 4)
		for _, pair := range [][2]string{{gpus, tt.gpus}, {cpus, tt.cpus}} {
			if (pair[0] == "") != (pair[1] == "") || !strings.Contains(pair[0], pair[1]) {
				t.Errorf("%s: got %q, want %q", name, pair[0], pair[1])
			}
		}
	}
}

func TestAWorkersVariables(t *testing.T) {
	// The job has a spare, c, and its batch node is b.
	job := append(slurmVariables("JOB_ID=7 JOB_NAME=mine JOB_NODELIST=a,b,c JOB_NUM_NODES=3 JOB_CPUS_PER_NODE=4,8(x2) "+
		"NODEID=0 MEM_PER_NODE=9 CPU_BIND=outer"), "PMI_RANK=0", "PMIX_MCA_gds=hash")
	nodes := []string{"b", "a"}
	s := share{variables: slurmVariables("GPUS_PER_SOCKET=1"), leftovers: []string{"SLURM_GPUS_PER_SOCKET"}}
	agent := slices.Concat(slurm.StepEnvironment(job), s.environment(append(carry(job, nodes), rankOrder(job, nodes)...)),
		slurmVariables("JOB_NAME=dispatch STEP_NODELIST=a,b NODEID=1"), []string{"PMI_FD=9"})
	got := map[string]string{}
	task := &launcher.Task{Rank: 1, World: 3, LocalRank: 1, LocalWorld: 2, Layout: []int{2, 1}}
	for _, entry := range (Scheduler{}).WorkerEnvironment(agent, task) {
		name, value, _ := strings.Cut(entry, "=")
		got[strings.TrimPrefix(name, "SLURM_")] = value
	}
	want := map[string]string{
		"JOB_ID": "7", "JOB_NAME": "mine", "JOB_NODELIST": "a,b", "JOB_NUM_NODES": "2", "JOB_CPUS_PER_NODE": "4,8",
		"MEM_PER_NODE": "9", "STEP_NODELIST": "b,a", "NODEID": "0", "PROCID": "1", "LOCALID": "1", "GTIDS": "0,1",
		"NTASKS": "3", "NPROCS": "3", "STEP_NUM_TASKS": "3", "NTASKS_PER_NODE": "2", "TASKS_PER_NODE": "2,1",
		"STEP_TASKS_PER_NODE": "2,1", "DISTRIBUTION": "block", "PMIX_MCA_gds": "hash",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestMountInImage(t *testing.T) {
	for options, want := range map[string]string{
		"--network=x":         "--network=x",
		"--container-image=i": "--container-image=i --container-mounts=/home/bin:/home/bin",
		"--container-mounts=/data --container-image=i":       "--container-image=i --container-mounts=/data,/home/bin:/home/bin",
		"--container-image=i --container-mounts=/home:/home": "--container-image=i --container-mounts=/home:/home",
		"--container-image=i --container-mounts=/home:/h":    "--container-image=i --container-mounts=/home:/h,/home/bin:/home/bin",
	} {
		if got := strings.Join(mountInImage(strings.Fields(options), "/home/bin", ""), " "); got != want {
			t.Errorf("%s: got %s", options, got)
		}
	}
}
