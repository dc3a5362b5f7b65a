package shrink

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"dispatch-slurm/launcher/proc"
)

// Measure prints how much memory the job that this process runs in uses on this node.
func Measure(out io.Writer) error {
	job, node := os.Getenv("SLURM_JOB_ID"), os.Getenv("SLURMD_NODENAME")
	if job == "" || node == "" {
		return errors.New("this command is for 'dispatch shrink' to run on a job's nodes")
	}
	pids := proc.Mark{Variable: "SLURM_JOB_ID", Value: job}.PIDs()
	_, err := fmt.Fprintln(out, MeasureCommand, node, memoryOf("/proc", pids))
	return err
}

// memoryOf adds up the processes' proportional set sizes, which counts shared pages once.
func memoryOf(procfs string, pids []int) (total int64) {
	for _, pid := range pids {
		read := func(name string) string {
			data, _ := os.ReadFile(filepath.Join(procfs, strconv.Itoa(pid), name)) // it may have just ended
			return string(data)
		}
		size := field(read("smaps_rollup"), "Pss:")
		if size == "" {
			size = field(read("status"), "VmRSS:")
		}
		kilobytes, _ := strconv.ParseInt(size, 10, 64)
		total += kilobytes << 10
	}
	return total
}

// field returns the word after a label at the start of a line.
func field(text, label string) string {
	_, rest, _ := strings.Cut("\n"+text, "\n"+label)
	if words := strings.Fields(rest); len(words) > 0 {
		return words[0]
	}
	return ""
}
