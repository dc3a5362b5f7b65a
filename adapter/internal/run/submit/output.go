package submit

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/slurm"
)

// missingOutputFolders lists, parents first, the folders that must be made for the user's output and
// error. It refuses a file that Slurm could not open, since such a job fails without a word.
func missingOutputFolders(run *record.Run, config slurm.Config) ([]string, error) {
	var missing []string
	for _, stage := range run.Stages {
		name, _ := stage.Options.Get("job-name")
		for _, key := range []string{"output", "error"} {
			pattern, ok := stage.Options.Get(key)
			if !ok {
				continue
			}
			path, known := expandPattern(pattern, name)
			if info, err := os.Stat(path); known && err == nil && info.IsDir() {
				return nil, exit.Usagef("%s is the folder %s; name a file in it", key, path)
			}
			if !known {
				path, known = expandPattern(filepath.Dir(pattern), name)
				path = filepath.Join(path, "%")
			}
			if !known {
				if config.Version != "" && config.Version < "23.02" {
					return nil, exit.Usagef("the folder in %s %q has a name only once the job starts, and Slurm %s does not make it; use {{unit}} or {{env.SLURM_JOB_ID}} in place of the %% pattern", key, pattern, config.Version)
				}
				continue
			}
			folders, err := missingParents(path)
			if err != nil {
				return nil, exit.Usagef("cannot use %s for %s: %v", pattern, key, err)
			}
			missing = append(missing, folders...)
		}
	}
	slices.Sort(missing)
	return slices.Compact(missing), nil
}

// expandPattern fills in those of Slurm's % patterns that are known at submit, and reports whether that is all.
func expandPattern(pattern, jobName string) (string, bool) {
	if strings.Contains(strings.NewReplacer("%%", "", "%x", "", "%u", "").Replace(pattern), "%") {
		return "", false
	}
	name := cmp.Or(os.Getenv("USER"), os.Getenv("LOGNAME"))
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	return strings.NewReplacer("%%", "%", "%x", jobName, "%u", name).Replace(pattern), true
}

// missingParents lists the folders above a file that do not exist. It fails if the file could not be written even with them.
func missingParents(file string) (missing []string, err error) {
	for path := file; ; path = filepath.Dir(path) {
		if err := unix.Access(path, unix.W_OK); err == nil {
			return missing, nil
		} else if !errors.Is(err, fs.ErrNotExist) || path == filepath.Dir(path) {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		if path != file {
			missing = append(missing, path)
		}
	}
}

// makeOutputFolders makes the folders that Slurm will write to, which it does not do itself before 23.02.
// It returns those that it made outside the run's own, parents first.
func makeOutputFolders(run *record.Run, config slurm.Config) (made []string, err error) {
	if slices.ContainsFunc(run.Stages, func(stage record.Stage) bool { return len(stage.Sweep) > 0 }) {
		if err := os.MkdirAll(filepath.Join(run.Dir, "output"), 0o700); err != nil {
			return nil, err
		}
	}
	missing, err := missingOutputFolders(run, config)
	for i, dir := range missing {
		if err := os.MkdirAll(dir, 0o777); err != nil {
			return missing[:i], exit.Usagef("cannot make the folder for the job's output: %v", err)
		}
	}
	return missing, err
}
