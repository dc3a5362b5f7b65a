// Package record keeps runs as plain files under DISPATCH_HOME:
//
//	bin/HASH/dispatch                           the binary that jobs run
//	runs/RUN/run.json, STAGE.sbatch             what was submitted; never changed
//	runs/RUN/round-N/round.json                 the sbatch calls of submit (round 1) and of each retry
//	runs/RUN/round-N/cancel[.STAGE[.INDEX]]     markers of dispatch cancel
//	runs/RUN/round-N/observed.json              endings that Slurm reported, and will forget
//	runs/RUN/units/STAGE.INDEX/job-R.N/         the unit's Nth Slurm job of round R: job.json, watch.json
//	runs/RUN/units/STAGE.INDEX/attempt-N/       logs and usage samples
//	runs/RUN/removing.json                      a dispatch clean that has yet to finish
//	shells/ID/                                  the folder that a dispatch shell has in place of a run's
//
// The folder is on NFS or Lustre. So a file has one writer, who writes and then renames; a claim is a
// mkdir; and readers list a folder before they conclude that a file is missing, which makes the client
// ask the server.
package record

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"dispatch-slurm/adapter/internal/slurm"
)

// Home is the absolute path of DISPATCH_HOME.
type Home string

// DefaultHome returns $DISPATCH_HOME, or ~/.dispatch. It creates nothing.
func DefaultHome() (Home, error) {
	dir := os.Getenv("DISPATCH_HOME")
	if dir == "" {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("cannot find a place for run records: %w; set DISPATCH_HOME", err)
		}
		dir = filepath.Join(home, ".dispatch")
	}
	dir, err := filepath.Abs(dir)
	return Home(dir), err
}

// Path names a file under the home.
func (h Home) Path(elements ...string) string {
	return filepath.Join(append([]string{string(h)}, elements...)...)
}

// Full reports that the home's file system has next to no room left.
func (h Home) Full() bool {
	var stat syscall.Statfs_t
	return syscall.Statfs(string(h), &stat) == nil && stat.Blocks > 0 && stat.Bavail*uint64(stat.Bsize) < 1<<20
}

// openOwnBinary also returns the name of the folder that a copy of it has.
func openOwnBinary() (source *os.File, size int64, name string, err error) {
	if source, err = os.Open("/proc/self/exe"); err != nil {
		path, _ := os.Executable()
		source, err = os.Open(path)
	}
	hash := sha256.New()
	if err == nil {
		size, err = io.Copy(hash, source)
	}
	if err != nil {
		source.Close()
		return nil, 0, "", fmt.Errorf("cannot read dispatch's own binary: %w", err)
	}
	return source, size, hex.EncodeToString(hash.Sum(nil))[:16], nil
}

// CheckBinary fails if the run's copy of dispatch is gone.
func (r *Run) CheckBinary() error {
	if _, err := os.Stat(r.Binary); err != nil {
		return fmt.Errorf("the run's copy of dispatch is gone: %w; submit the job file again", err)
	}
	return nil
}

// IsThisProgram reports whether a path from InstallBinary is the running program, or a copy of it.
func IsThisProgram(binary string) (bool, error) {
	source, _, name, err := openOwnBinary()
	if err != nil {
		return false, err
	}
	defer source.Close()
	own, _ := source.Stat()
	other, _ := os.Stat(binary)
	return name == filepath.Base(filepath.Dir(binary)) || os.SameFile(own, other), nil
}

// InstallBinary keeps a copy of the running program, with a launch beside it, and returns its path.
func (h Home) InstallBinary() (string, error) {
	source, size, name, err := openOwnBinary()
	if err != nil {
		return "", err
	}
	defer source.Close()
	dir := h.Path("bin", name)
	binary := filepath.Join(dir, "dispatch")
	if info, statErr := os.Stat(binary); statErr != nil || info.Size() != size || info.Mode()&0o100 == 0 {
		if err = os.MkdirAll(dir, 0o700); err == nil {
			err = replaceFile(binary, io.NewSectionReader(source, 0, size), 0o700)
		}
	}
	if err == nil {
		if err = os.Symlink("dispatch", filepath.Join(dir, "launch")); errors.Is(err, fs.ErrExist) {
			err = nil
		}
	}
	if err == nil {
		// dispatch clean spares a copy that was asked for a moment ago.
		err = os.Chtimes(dir, time.Now(), time.Now())
	}
	if err != nil {
		return "", fmt.Errorf("cannot keep a copy of dispatch for the job: %w", err)
	}
	return binary, nil
}

// BinaryToken starts the token of a Slurm job that uses a copy of dispatch and belongs to no run.
func BinaryToken(binary string) string {
	return slurm.TokenStart + "binary:" + filepath.Base(filepath.Dir(binary)) + ":"
}
