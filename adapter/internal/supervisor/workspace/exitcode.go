package workspace

import "dispatch-slurm/adapter/internal/slurm/allocation"

// firstFailure returns the exit code of the task that failed first, or srun's own if the lines name none.
// srun exits with the highest code of all, which is that of the tasks that it then killed.
func firstFailure(lines []string, srunCode int) int {
	for _, line := range lines {
		if notice, _ := allocation.ReadNotice(line); notice.Failed && notice.Code != 0 {
			return notice.Code
		}
	}
	return srunCode
}
