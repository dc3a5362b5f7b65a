// Package container says how to run a user's program in a container. It starts nothing.
package container

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/supervisor/shell"
	"dispatch-slurm/launcher/placeholder"
)

// Request is a container with what the job must find inside it.
type Request struct {
	plan.Container
	// Session gives the working folder and the variables, and Values the placeholders.
	Session shell.Session
	Values  placeholder.Values
	// Folders exist, and are mounted at their own paths.
	Folders []string
	// Variables names those of the job's env. They win over the image's.
	Variables []string
	// Binary is the job's dispatch, which has a launch beside it.
	Binary string
}

// Wrapping is what puts a program into the container.
type Wrapping struct {
	// Argv goes in front of the program's.
	Argv []string
	// Srun holds options of srun. If there are any, the program has to run under srun.
	Srun []string
	// Fetch, if set, is to be run once beforehand. It fills the cache, so that not every rank fetches the image.
	Fetch []string
}

type mount struct {
	outside, inside string
	readOnly        bool
}

// Wrap returns the wrapping for a request. Its errors are faults of the configuration.
func Wrap(request Request) (wrapping Wrapping, err error) {
	values := request.Session.Values(request.Values)
	if request.Image, err = values.Text(request.Image); err != nil {
		return wrapping, fmt.Errorf("container.image: %w", err)
	}
	if request.Args, err = values.Argv(request.Args); err != nil {
		return wrapping, fmt.Errorf("container.args: %w", err)
	}
	if request.Mounts, err = values.Argv(request.Mounts); err != nil {
		return wrapping, fmt.Errorf("container.mounts: %w", err)
	}
	if request.Runtime == "pyxis" {
		// A variable may hold a list as Pyxis takes it, and no path of Pyxis's can have a comma.
		request.Mounts = strings.FieldsFunc(strings.Join(request.Mounts, ","), func(r rune) bool { return r == ',' })
	}
	mounts, err := request.mounts()
	if err != nil {
		return wrapping, fmt.Errorf("container.mounts: %w", err)
	}
	if request.Runtime == "pyxis" {
		return pyxis(request, mounts)
	}
	return apptainer(request, mounts)
}

// mounts lists the job's folders and the user's, outer ones first so that none hides another.
func (r Request) mounts() ([]mount, error) {
	var mounts []mount
	for _, text := range r.Mounts {
		m, err := parseMount(text)
		if err != nil {
			return nil, err
		}
		m.outside, m.inside = filepath.Clean(r.Session.Abs(m.outside)), filepath.Clean(r.Session.Abs(m.inside))
		mounts = append(mounts, m)
	}
	var own []string
	for _, dir := range slices.Concat([]string{r.Session.Dir, filepath.Dir(r.Binary)}, r.Folders) {
		// Inside, a symbolic link leads nowhere unless its target is there too.
		own = append(own, filepath.Clean(dir))
		if target, err := filepath.EvalSymlinks(dir); err == nil {
			own = append(own, target)
		}
	}
	slices.Sort(own)
	for _, dir := range own {
		covered := func(m mount) bool {
			return m.inside == dir || m.inside == m.outside && !m.readOnly && strings.HasPrefix(dir, m.inside+"/")
		}
		if dir != "/" && !slices.ContainsFunc(mounts, covered) {
			mounts = append(mounts, mount{outside: dir, inside: dir})
		}
	}
	slices.SortStableFunc(mounts, func(a, b mount) int { return strings.Compare(a.inside, b.inside) })
	return mounts, nil
}

// CheckMount says what is wrong with an item of container.mounts.
func CheckMount(text string) error {
	_, err := parseMount(text)
	return err
}

func parseMount(text string) (mount, error) {
	parts := strings.Split(text, ":")
	var m mount
	if last := parts[len(parts)-1]; len(parts) > 1 && (last == "ro" || last == "rw") {
		m.readOnly, parts = last == "ro", parts[:len(parts)-1]
	}
	m.outside, m.inside = parts[0], parts[len(parts)-1]
	if len(parts) > 2 || m.outside == "" || len(parts) == 2 && !filepath.IsAbs(m.inside) && !strings.HasPrefix(m.inside, "{{") {
		return m, fmt.Errorf("%q is not a mount; write PATH or OUTSIDE:/INSIDE, with :ro after it for read-only", text)
	}
	return m, nil
}

// localImage returns the image's absolute path, if it is a file or a folder.
func (r Request) localImage() (string, bool) {
	path := r.Session.Abs(r.Image)
	_, err := os.Stat(path)
	return path, err == nil
}
