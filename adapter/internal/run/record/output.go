package record

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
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
