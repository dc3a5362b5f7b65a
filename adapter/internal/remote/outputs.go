package remote

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/roots"
	"dispatch-slurm/adapter/internal/run/snapshot"
	"dispatch-slurm/adapter/internal/run/status"
)

// This file is the cluster's side of pull.

// clockSlack allows for a file server whose clock is behind the login node's.
const clockSlack = 2 * time.Second

// An output is a file or link on the cluster, under the name that it is to have on the laptop.
type output struct {
	snapshot.File
	// Code says that the laptop has sent a file of this name.
	Code bool
	path string
}

// A finder collects a run's outputs.
type finder struct {
	run     *record.Run
	workdir string
	sent    map[string]*snapshot.File
	// written holds the paths of what the run has written into its snapshots, by their names. Workdir gets those only later.
	written map[string]string
	found   map[string]output
	notef   func(string, ...any)
}

func newFinder(run *record.Run, notef func(string, ...any)) *finder {
	f := &finder{run: run, workdir: run.Stages[0].Workdir, sent: map[string]*snapshot.File{}, notef: notef}
	f.written, f.found = map[string]string{}, map[string]output{}
	if real, err := filepath.EvalSymlinks(f.workdir); err == nil {
		f.workdir = real
	}
	if sent, err := snapshot.ReadSent(f.workdir); err == nil {
		f.sent = (&mirror{dir: f.workdir, sent: sent}).known()
	}
	changes, _ := run.Changes() // without them, workdir has the rest once the job ends
	for _, taken := range run.Snapshots(changes) {
		if copied, err := snapshot.Open(run.SnapshotFolder(&taken)); err == nil {
			maps.Copy(f.written, copied.Written())
		}
	}
	return f
}

// add takes the file at path as name, in place of any that has been found before.
func (f *finder) add(name, path string, wanted func(snapshot.File) bool) {
	file, err := snapshot.Describe(filepath.Dir(path), filepath.Base(path))
	if file.Name = name; err == nil && (file.Mode.IsRegular() || file.Link != "") && wanted(file) {
		f.found[name] = output{File: file, Code: f.sent[name] != nil, path: path}
	}
}

func everything(snapshot.File) bool { return true }

// walk adds what is under top as name, less the folders that skip picks.
func (f *finder) walk(name, top string, skip func(dir string) bool, wanted func(snapshot.File) bool) error {
	return filepath.WalkDir(top, func(path string, e fs.DirEntry, err error) error {
		switch {
		case errors.Is(err, fs.ErrNotExist): // a job has removed it
		case err != nil:
			return err
		case e.IsDir() && path != top && (e.Name() == ".git" || e.Name() == "__pycache__" || skip(path)):
			return fs.SkipDir
		case !e.IsDir() && e.Name() != ".git" && !strings.HasPrefix(e.Name(), draftPrefix):
			f.add(filepath.Join(name, strings.TrimPrefix(path, top)), path, wanted)
		}
		return nil
	})
}

// findRecent adds what has been written since the run was submitted, but for code, checkpoints and environments.
func (f *finder) findRecent() error {
	checkpoints := roots.All(f.run.Home())
	var left []string
	err := f.walk(".", f.workdir, func(dir string) bool {
		if slices.Contains(checkpoints, dir) {
			left = append(left, strings.TrimPrefix(dir, f.workdir+"/"))
			return true
		}
		return dir == string(f.run.Home()) || snapshot.IsEnvironment(dir)
	}, func(file snapshot.File) bool {
		return file.Changed >= f.run.Created.Add(-clockSlack).UnixNano() && !isCopyOf(&file, f.sent[file.Name])
	})
	for name, path := range f.written {
		f.add(name, path, everything)
	}
	if len(left) > 0 {
		f.notef("checkpoints are pulled only by name: %s", some(left))
	}
	return err
}

// nameOnLaptop keeps a path that is within workdir, and otherwise its last part.
func nameOnLaptop(path string) string {
	if filepath.IsLocal(path) {
		return filepath.Clean(path)
	}
	return filepath.Base(filepath.Join("/", path))
}

// findNamed adds all that is at or under a path.
func (f *finder) findNamed(path string) error {
	name, top := nameOnLaptop(path), path
	if name == "/" {
		return exit.Usagef("%s has no name to pull it under; name what is in it", path)
	} else if !filepath.IsAbs(path) {
		top = filepath.Join(f.workdir, path)
	}
	real, err := filepath.EvalSymlinks(top)
	if err == nil {
		if err := f.walk(name, real, func(string) bool { return false }, everything); err != nil {
			return err
		}
	}
	for written, at := range f.written {
		if filepath.IsLocal(path) && under(name, written) {
			f.add(written, at, everything)
			err = nil
		}
	}
	if errors.Is(err, os.ErrNotExist) {
		return exit.Usagef("%s has no %s; paths are relative to its workdir, %s", f.run.ID, path, f.workdir)
	}
	return err
}

func under(dir, name string) bool {
	return dir == "." || name == dir || strings.HasPrefix(name, dir+"/")
}

func (f *finder) find(paths []string) (outputs []output, err error) {
	if len(paths) == 0 {
		err = f.findRecent()
	}
	for _, path := range paths {
		err = errors.Join(err, f.findNamed(path))
	}
	for _, name := range slices.Sorted(maps.Keys(f.found)) {
		outputs = append(outputs, f.found[name])
	}
	return outputs, err
}

func (r *relay) sendOutputs(name string, paths []string) error {
	run, err := status.Find(r.home, name)
	if err != nil {
		return err
	}
	outputs, err := newFinder(run, r.notef).find(paths)
	if err != nil {
		return err
	}
	if err := r.send(message{Kind: answer, Run: run.ID, Text: run.Project, Files: outputs}); err != nil {
		return err
	}
	m, err := r.receive()
	if err != nil {
		return err
	}
	var sources []string
	for _, i := range m.Wanted {
		sources = append(sources, outputs[i].path)
	}
	return sendFiles(r.wire, sources, io.Discard)
}
