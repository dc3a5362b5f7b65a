// Package usage records how much CPU, memory and GPU a set of processes uses on one node, in a file
// whose size does not depend on how long they run.
package usage

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"
)

const version = 1

// File is one node's usage during one attempt.
type File struct {
	Version int       `json:"version"`
	Node    string    `json:"node"`
	Start   time.Time `json:"start"`
	// End is the time of the last sample. Final says that the recorder was stopped, and did not die.
	End   time.Time `json:"end"`
	Final bool      `json:"final"`
	// CPUs is the number that the recording process was allowed to run on.
	CPUs int `json:"cpus"`
	// CPUSeconds is the user and system time of all the processes.
	CPUSeconds float64 `json:"cpuSeconds"`
	// PeakMemory is in bytes: the highest sampled sum of resident memory, or one process's own peak
	// between samples if that is higher. Pages that processes share count once for each.
	PeakMemory int64   `json:"peakMemory"`
	Points     []Point `json:"points"`
	GPUs       []GPU   `json:"gpus,omitempty"`
}

// Span is the stretch of time that a point sums up.
type Span struct {
	// At is its end, in seconds since the file's Start.
	At      float64 `json:"at"`
	Seconds float64 `json:"seconds"`
}

// Stat sums up the samples in a span. Weigh a Mean by the span's Seconds.
type Stat struct {
	Mean float64 `json:"mean"`
	Max  float64 `json:"max"`
}

// Point is the processes' usage during a span.
type Point struct {
	Span
	CPU    Stat `json:"cpu"`    // cores
	Memory Stat `json:"memory"` // resident bytes
}

// GPU is the usage of one GPU or MIG device, by whatever process.
type GPU struct {
	UUID        string     `json:"uuid"`
	Name        string     `json:"name"`
	MemoryTotal int64      `json:"memoryTotal,omitempty"` // bytes
	Points      []GPUPoint `json:"points"`
}

// GPUPoint is a GPU's usage during a span. What the device does not report is nil.
type GPUPoint struct {
	Span
	Utilization *Stat `json:"utilization"` // percent
	Memory      *Stat `json:"memory"`      // bytes
	Power       *Stat `json:"power"`       // watts
	Temperature *Stat `json:"temperature"` // degrees Celsius
}

// GPUSample is one reading of a GPU, in GPUPoint's units. What the device does not report is nil.
type GPUSample struct {
	UUID        string   `json:"uuid"`
	Name        string   `json:"name"`
	MemoryTotal int64    `json:"memoryTotal"`
	Utilization *float64 `json:"utilization"`
	Memory      *float64 `json:"memory"`
	Power       *float64 `json:"power"`
	Temperature *float64 `json:"temperature"`
}

// Path returns the name of a node's file in an attempt's folder. With "*" for node it is a glob.
func Path(dir, node string) string { return filepath.Join(dir, "usage-"+node+".json") }

// Read reads a file that a Recorder wrote.
func Read(path string) (*File, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var file File
	err = json.Unmarshal(text, &file)
	switch {
	case file.Version > version:
		return nil, fmt.Errorf("cannot read %s: its version is %d, which needs a newer dispatch", path, file.Version)
	case err != nil:
		return nil, fmt.Errorf("cannot read %s: %w", path, err)
	case file.Version != version:
		return nil, fmt.Errorf("cannot read %s: it is not a usage file", path)
	}
	return &file, nil
}

func write(path string, file *File) error {
	text, err := json.Marshal(file)
	if err != nil {
		return err
	}
	pending, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)))
	if err != nil {
		return err
	}
	defer func() { _ = pending.Cleanup() }() // after the rename there is nothing to remove
	// The file is not synced, since a restart waits for the last write, and samples are not worth that.
	_, err = pending.Write(append(text, '\n'))
	if err = cmp.Or(err, pending.Close()); err != nil {
		return err
	}
	return os.Rename(pending.Name(), path)
}
