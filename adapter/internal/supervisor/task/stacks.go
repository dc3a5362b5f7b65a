package task

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/survey"
	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/adapter/internal/supervisor/event"
	"dispatch-slurm/adapter/internal/terminal"
	"dispatch-slurm/launcher/link"
	"dispatch-slurm/launcher/stacks"
)

// offerStacks lets the attempt's Pythons give their stacks, unless the job says no.
func (b *base) offerStacks() {
	// Each job has a folder of its own, so that its files have one writer.
	dir := filepath.Join(b.Dir, "python")
	if choice, _ := b.Session.Lookup("DISPATCH_STACKS"); choice == "off" || strings.Contains(dir, ":") {
		return
	}
	// Without the hook a stall still shows each process's state.
	if err, answered := onDisk(func() error { return stacks.Install(dir) }); err != nil || !answered {
		return
	}
	own, _ := b.Session.Lookup("PYTHONPATH")
	b.Session = b.Session.With("PYTHONPATH=" + stacks.Path(dir, own))
}

// offerFlightRecorder has PyTorch keep its last collectives, and dump them into the attempt's folder when NCCL times out.
// Each setting has an old name and a new one, and a job that gives either keeps its own.
func (b *base) offerFlightRecorder() {
	isSet := func(name string) bool {
		_, set := b.Session.Lookup(name)
		return set
	}
	// With the old name of the size, every rank of a recent PyTorch would print a warning.
	if !isSet("TORCH_FR_BUFFER_SIZE") && !isSet("TORCH_NCCL_TRACE_BUFFER_SIZE") {
		b.Session = b.Session.With("TORCH_FR_BUFFER_SIZE=2000")
	}
	if !isSet("TORCH_FR_DUMP_TEMP_FILE") && !isSet("TORCH_NCCL_DEBUG_INFO_TEMP_FILE") {
		prefix := filepath.Join(b.dir, record.FlightRecorderPrefix)
		b.Session = b.Session.With("TORCH_NCCL_DEBUG_INFO_TEMP_FILE="+prefix, "TORCH_FR_DUMP_TEMP_FILE="+prefix)
	}
}

func (b *base) TakeStacks(saves []link.Checkpoint) (taken event.StacksTaken) {
	nodes := b.attempt.Brief.Nodes
	step := func(ctx context.Context, options []string, argv ...string) *exec.Cmd {
		return slurm.OnEach(ctx, nodes, os.Environ(), append(options, slurm.WithoutFabric(os.Environ())...), argv...)
	}
	if taken.Look, taken.Err = survey.Take(b.ctx, step, b.Binary, b.attempt.ID, nodes); taken.Err == nil {
		var page terminal.Page
		page.Line(terminal.Span{Text: "taken at " + taken.Look.Time.Format(time.DateTime)})
		survey.Show(&page, taken.Look, true)
		// The record's message has the gist.
		_, _ = onDisk(func() error { return record.Replace(filepath.Join(b.dir, "stacks-all.txt"), []byte(page.String())) })
	}
	slices.Reverse(saves)
	taken.HasSave, _ = onDisk(func() bool { return slices.ContainsFunc(saves, isUnchanged) })
	return taken
}

// isUnchanged reports whether a save is still there, and has not been written to since it was found complete. A program
// that overwrites its only save may have stopped halfway.
func isUnchanged(save link.Checkpoint) bool {
	path, err := filepath.EvalSymlinks(save.Path)
	if err != nil {
		return false
	}
	return filepath.WalkDir(path, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err == nil && info.ModTime().After(save.Time) {
			return errors.New("changed")
		}
		return err
	}) == nil
}

func (u unstartable) TakeStacks([]link.Checkpoint) event.StacksTaken {
	return event.StacksTaken{Err: u.err}
}
