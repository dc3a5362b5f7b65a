package cluster

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
)

// repositoryRoot is found once, in case a test changes its working directory.
var repositoryRoot = sync.OnceValues(func() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != "/"; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("cannot find go.mod above the working directory")
})

// build compiles the programs once per test process, and returns their folder. The folder is
// kept between runs, so that go build need not link a program that is up to date.
var build = sync.OnceValues(func() (string, error) {
	if inGuest() {
		return os.Getenv(guestPrograms), nil
	}
	root, err := repositoryRoot()
	if err != nil {
		return "", err
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	info, _ := debug.ReadBuildInfo()
	race := info != nil && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	dir := filepath.Join(cache, "dispatch-test", fmt.Sprintf("%.6x-race-%t", sha256.Sum256([]byte(root)), race))
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	unlock, err := lock(dir, syscall.LOCK_EX)
	if err != nil {
		return "", err
	}
	defer unlock()
	for _, args := range [][]string{
		{fmt.Sprintf("-race=%t", race), "./adapter/cmd/dispatch"},
		{"./fakeslurm/cmd/fakeslurm", "./testdata/cluster/standin"},
	} {
		cmd := exec.Command("go", append([]string{"build", "-buildvcs=false", "-o", dir + "/"}, args...)...)
		cmd.Dir = root
		if out, err := cmd.CombinedOutput(); err != nil {
			return "", fmt.Errorf("cannot build %v: %w\n%s", args, err, out)
		}
	}
	return dir, noteSources(root)
})

// noteSources looks at every source file. go test reuses a result until a file that the test
// looked at changes, and it cannot see what go build read.
func noteSources(root string) error {
	for _, top := range []string{"adapter", "launcher", "templates", "fakeslurm", "testdata/cluster"} {
		err := filepath.WalkDir(filepath.Join(root, top), func(path string, _ fs.DirEntry, err error) error {
			if err == nil && !strings.HasSuffix(path, "_test.go") {
				_, err = os.Stat(path)
			}
			return err
		})
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func lock(dir string, how int) (unlock func(), err error) {
	file, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), how); err != nil {
		file.Close()
		return nil, fmt.Errorf("cannot lock %s: %w", dir, err)
	}
	return func() { file.Close() }, nil
}

// install fills scratch/bin and scratch/payloads.
func install(scratch string) error {
	built, err := build()
	if err != nil {
		return err
	}
	unlock, err := lock(built, syscall.LOCK_SH)
	if err != nil {
		return err
	}
	defer unlock()
	bin := filepath.Join(scratch, "bin")
	if err := os.Mkdir(bin, 0o755); err != nil {
		return err
	}
	for _, name := range []string{"dispatch", "fakeslurm", "standin"} {
		from, to := filepath.Join(built, name), filepath.Join(bin, name)
		if os.Link(from, to) == nil {
			continue
		}
		// cp, because a file that this process had open for writing during a fork cannot be run.
		if out, err := exec.Command("cp", from, to).CombinedOutput(); err != nil {
			return fmt.Errorf("cannot copy %s: %w: %s", name, err, out)
		}
	}
	if err := os.Symlink("dispatch", filepath.Join(bin, "launch")); err != nil {
		return err
	}
	root, err := repositoryRoot()
	if err != nil {
		return err
	}
	return os.CopyFS(filepath.Join(scratch, "payloads"), os.DirFS(filepath.Join(root, "testdata", "payloads")))
}
