package record

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// summed is how many bytes before End identify a job's output. They include the line that names its unit.
const summed = 1024

// Seal notes where the job's part ends, and what it ends with.
func (o *Output) Seal(end int64) {
	o.End = end
	o.Sum, _ = o.sum() // without it, the file is trusted
}

// Replaced reports that the file is there, and no longer holds the job's part.
func (o Output) Replaced() bool {
	if o.Sum == "" {
		return false
	}
	sum, err := o.sum()
	return errors.Is(err, io.EOF) || err == nil && sum != o.Sum
}

func (o Output) sum() (string, error) {
	if info, err := os.Stat(o.Path); err != nil || !info.Mode().IsRegular() || o.End <= o.Offset {
		return "", err
	}
	file, err := os.Open(o.Path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	tail := make([]byte, min(o.End-o.Offset, summed))
	if _, err := file.ReadAt(tail, o.End-int64(len(tail))); err != nil {
		return "", err
	}
	return fmt.Sprintf("%.8x", sha256.Sum256(tail)), nil
}

// OutputPattern names, within the run's folder, the file that Slurm opens for a submission unless the job names
// another. It is one file a unit, so that tail -f follows the unit through all of its Slurm jobs.
func (s Submission) OutputPattern() string {
	switch {
	case !s.Array && s.Stage == "":
		return "output.log"
	case !s.Array:
		return s.Stage + ".log"
	case s.Offset == 0:
		return filepath.Join("output", FileName(s.Stage)+"-%a.log")
	}
	return filepath.Join("output", fmt.Sprintf("%s-%d+%%a.log", FileName(s.Stage), s.Offset))
}

// DefaultOutput returns the path that OutputPattern stands for at one point of a submission.
func (r *Run) DefaultOutput(submission Submission, index int) string {
	return filepath.Join(r.Dir, strings.Replace(submission.OutputPattern(), "%a", strconv.Itoa(index-submission.Offset), 1))
}

// StepLog returns the path of a step's log.
func StepLog(attemptDir, name string) string { return filepath.Join(attemptDir, "step-"+name+".log") }
