package allocation

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"dispatch-slurm/adapter/internal/slurm"
)

const dueVariable = "DISPATCH_STEP_DUE"

// due is the least that each task of a step must find. Zero stands for a number that is not known.
type due struct {
	CPUs, GPUs int
	// Node is set if GPUs holds for that node alone.
	Node string `json:",omitempty"`
}

func (d due) entry() string {
	text, _ := json.Marshal(d)
	return dueVariable + "=" + string(text)
}

// shortfalls says how a task with this environment, which may run on so many CPUs, has less than is due.
func shortfalls(env []string, usableCPUs int) (gpus, cpus string) {
	var d due
	if json.Unmarshal([]byte(slurm.Getenv(env, dueVariable)), &d) != nil {
		return "", ""
	}
	if found := countGPUs(env); found < d.GPUs && (d.Node == "" || d.Node == slurm.Getenv(env, "SLURMD_NODENAME")) {
		gpus = fmt.Sprintf("the step got %d of the %d GPUs that the job has on this node", found, d.GPUs)
	}
	if usableCPUs < d.CPUs {
		cpus = fmt.Sprintf("the step may use only %d of the job's CPUs on this node, and should have at least %d", usableCPUs, d.CPUs)
	}
	return gpus, cpus
}

// countGPUs takes Slurm's count, unless a task prolog or a container has since hidden some of them.
func countGPUs(env []string) int {
	count, err := strconv.Atoi(slurm.Getenv(env, "SLURM_GPUS_ON_NODE"))
	for _, name := range []string{"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"} {
		list := slurm.Getenv(env, name)
		if visible := strings.Count(list, ",") + 1; list != "" && list != "all" && (err != nil || visible < count) {
			return visible
		}
	}
	return count
}
