package clean

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/adapter/internal/slurm"
)

// freshBinary is how long after its last use by a submit a binary stays, whose run may not be listed yet.
const freshBinary = time.Hour

func (r *Result) removeBinaries(view *status.View, home record.Home, staying []*status.Run) error {
	needed := map[string]bool{}
	for _, run := range staying {
		if run.Record == nil {
			return nil // it may need any of them
		}
		needed[filepath.Base(filepath.Dir(run.Record.Binary))] = true
	}
	names, err := record.Names(home.Path("bin"))
	if err != nil {
		return err
	}
	slices.Sort(names)
	for _, name := range names {
		dir := home.Path("bin", name)
		binary := filepath.Join(dir, "dispatch")
		info, err := os.Stat(binary)
		if needed[name] || err != nil || !isCopy(dir) || fresh(dir) {
			continue
		}
		jobs, err := view.Jobs("")
		if err != nil {
			return exit.With(exit.Unavailable, fmt.Errorf("no copy of dispatch was removed: %w", err))
		}
		if slices.ContainsFunc(slices.Collect(maps.Values(jobs)), func(job slurm.Job) bool {
			return !job.Ended() && strings.HasPrefix(job.Token(), record.BinaryToken(binary))
		}) {
			continue
		}
		if !r.DryRun {
			if gone, err := removeBinary(dir); err != nil {
				return err
			} else if !gone {
				continue
			}
		}
		r.Binaries, r.Bytes = append(r.Binaries, binary), r.Bytes+info.Size()
	}
	return nil
}

// isCopy reports a folder that submit made, with nothing else in it. DISPATCH_HOME may be a place whose bin
// has other things, such as an unpacked release.
func isCopy(dir string) bool {
	hash := strings.Repeat("[0-9a-f]", 16)
	if info, err := os.Lstat(dir); err != nil || !info.IsDir() || !matches([]string{hash, hash + ".*.removed"}, filepath.Base(dir)) {
		return false
	}
	names, err := record.Names(dir)
	return err == nil && !slices.ContainsFunc(names, func(name string) bool { return !matches([]string{"dispatch", "launch", ".dispatch.*"}, name) })
}

func fresh(dir string) bool {
	info, err := os.Stat(dir)
	return err != nil || time.Since(info.ModTime()) < freshBinary
}

// removeBinary takes the folder out of reach first. A submit has then either touched it, which brings it
// back, or makes a new one.
func removeBinary(dir string) (bool, error) {
	aside := fmt.Sprintf("%s.%d.removed", dir, os.Getpid())
	if err := os.Rename(dir, aside); errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	if fresh(aside) {
		if err := os.Rename(aside, dir); !errors.Is(err, fs.ErrExist) {
			return false, err
		}
	}
	return true, os.RemoveAll(aside)
}
