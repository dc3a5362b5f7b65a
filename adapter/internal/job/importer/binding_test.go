package importer

import "testing"

// In train.srun these would bind all of a node's workers as one task, or make them one MPI rank.
func TestOptionsForSrunsTasksAreDropped(t *testing.T) {
	for _, option := range []string{"--cpu-bind=cores", "--hint=nomultithread", "--mem-bind=local", "--gpu-bind=single:1", "--mpi=pmix"} {
		script := "#!/bin/bash\n#SBATCH -N1 -c2\nsrun --cpus-per-task=2 --network=depth=2 " + option + " torchrun train.py\n"
		check(t, script, "dropped: srun's "+option, "!"+option, "--network=depth=2")
	}
}
