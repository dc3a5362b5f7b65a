package shrink

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"dispatch-slurm/adapter/internal/run/record"
)

// Measure prints how much memory the job that this process runs in uses on this node.
func Measure(out io.Writer) error {
	job, node := os.Getenv("SLURM_JOB_ID"), os.Getenv("SLURMD_NODENAME")
	if job == "" || node == "" {
		return errors.New("this command is for 'dispatch shrink' to run on a job's nodes")
	}
	bytes, err := jobMemory("/proc", job, node)
	if err == nil {
		_, err = fmt.Fprintln(out, MeasureCommand, node, bytes)
	}
	return err
}

// jobMemory adds up the proportional set sizes of a job's processes, which counts shared pages once. A
// process is the job's if its environment says so, or its parent is.
func jobMemory(proc, job, node string) (int64, error) {
	names, err := record.Names(proc)
	if err != nil {
		return 0, err
	}
	read := func(pid, name string) string {
		data, _ := os.ReadFile(filepath.Join(proc, pid, name)) // another user's, or one that has just ended
		return string(data)
	}
	children, members := map[string][]string{}, []string{}
	for _, pid := range names {
		if _, err := strconv.Atoi(pid); err != nil {
			continue
		}
		parent := field(read(pid, "status"), "PPid:")
		children[parent] = append(children[parent], pid)
		if env := strings.Split(read(pid, "environ"), "\x00"); slices.Contains(env, "SLURM_JOB_ID="+job) && slices.Contains(env, "SLURMD_NODENAME="+node) {
			members = append(members, pid)
		}
	}
	var total int64
	counted := map[string]bool{}
	for i := 0; i < len(members); i++ {
		if pid := members[i]; !counted[pid] {
			counted[pid], members = true, append(members, children[pid]...)
			size := field(read(pid, "smaps_rollup"), "Pss:")
			if size == "" {
				size = field(read(pid, "status"), "VmRSS:")
			}
			kilobytes, _ := strconv.ParseInt(size, 10, 64)
			total += kilobytes << 10
		}
	}
	return total, nil
}

// field returns the word after a label at the start of a line.
func field(text, label string) string {
	_, rest, _ := strings.Cut("\n"+text, "\n"+label)
	if words := strings.Fields(rest); len(words) > 0 {
		return words[0]
	}
	return ""
}
