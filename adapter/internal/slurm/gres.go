package slurm

import (
	"context"
	"strconv"
	"strings"
)

// Gres is a job's request for GPUs and other generic resources, as squeue prints it.
type Gres string

// Gres asks the controller what a job requested. number is its SLURM_JOB_ID.
func (c Client) Gres(ctx context.Context, number string) (Gres, error) {
	const format = "tres-per-node:|,tres-per-job:|,tres-per-task:|,tres-per-socket:|"
	out, err := c.run(ctx, "squeue", "-h", "-j", number, "-O", format)
	// An array's number gives a line for each element, and they ask for the same.
	first, _, _ := strings.Cut(strings.TrimSpace(out), "\n")
	return Gres(first), err
}

// HasGPUs reports whether the job asked for GPUs in any way.
func (g Gres) HasGPUs() bool {
	return countGPUs(generic(strings.ReplaceAll(string(g), "|", ","))) > 0
}

// GPUsPerNode returns how many GPUs the job asked for on each node, or 0 if it counted them otherwise.
func (g Gres) GPUsPerNode() int { return countGPUs(g.perNode()) }

// Others returns what the job asked for on each node beside GPUs, as items of --gres.
func (g Gres) Others() []string {
	var others []string
	for _, item := range g.perNode() {
		if !isGPU(item) {
			others = append(others, item)
		}
	}
	return others
}

func (g Gres) perNode() []string {
	list, _, _ := strings.Cut(string(g), "|")
	return generic(list)
}

// generic turns a list such as cpu=8,gres/gpu:a100=1 or gres:gpu:a100:1 into items of --gres: gpu:a100:1.
func generic(list string) []string {
	var items []string
	for entry := range strings.SplitSeq(list, ",") {
		entry = strings.NewReplacer("gres/", "gres:", "=", ":").Replace(entry)
		if item, ok := strings.CutPrefix(entry, "gres:"); ok {
			items = append(items, item)
		}
	}
	return items
}

func isGPU(item string) bool { return item == "gpu" || strings.HasPrefix(item, "gpu:") }

func countGPUs(items []string) int {
	total := 0
	for _, item := range items {
		count, err := strconv.Atoi(item[strings.LastIndexByte(item, ':')+1:])
		if err != nil {
			count = 1 // as in gpu, or gpu:a100
		}
		if isGPU(item) {
			total += count
		}
	}
	return total
}

// AllGPUs returns the variables that give a step all of the job's GPUs on each of its nodes, however many.
//
// A step that counts its GPUs cannot have different numbers on different nodes. If it overlaps others on one
// node, Slurm before 26.05.3 may also give it the same GPU twice. A step that counts them by socket is spared
// both: Slurm has no such count for steps, and gives it all. srun warns of the option, and takes the variable
// in silence, since every step of a job with --gpus-per-socket inherits it.
func (g Gres) AllGPUs() []string {
	return append([]string{"SLURM_GPUS_PER_SOCKET=1"}, g.KeepOthers()...)
}

// KeepOthers returns the variables for a step that names its GPUs, and so inherits no other generic resource.
func (g Gres) KeepOthers() []string {
	if others := g.Others(); len(others) > 0 {
		return []string{"SLURM_GRES=" + strings.Join(others, ",")}
	}
	return nil
}
