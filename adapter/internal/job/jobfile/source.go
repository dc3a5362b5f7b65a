package jobfile

import (
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"dispatch-slurm/adapter/internal/job/plan"
)

// Reload reads a job again as it was read before, and then applies more --set values.
func Reload(source plan.Source, sets []string) (*plan.Job, error) {
	l := newLoader(source.File)
	l.options = Options{Profile: source.Profile, Sets: slices.Concat(source.Sets, sets), Args: source.Arguments(), Sent: source.Sent}
	l.config = source.Config
	maps.Copy(l.kept, source.Files)
	maps.Copy(l.listed, source.Listed)
	return l.loadData(source.File, source.Files[source.File])
}

// readSettings reads a file whose content is part of the job, and keeps it for the job's source.
func (l *loader) readSettings(name string) ([]byte, error) {
	if name == "" { // there are no profiles
		return nil, fs.ErrNotExist
	}
	path, err := filepath.Abs(name)
	if err != nil {
		return nil, err
	}
	data, known := l.kept[path]
	switch {
	case known && data == nil:
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
	case known:
		return data, nil
	}
	if data, err = l.readFile(name); err == nil {
		l.kept[path] = append([]byte{}, data...)
	} else if errors.Is(err, fs.ErrNotExist) {
		l.kept[path] = nil
	}
	return data, err
}

// source describes what has been read, given the job file's own text.
func (l *loader) source(data []byte) plan.Source {
	l.kept[l.job.File] = data
	source := plan.Source{File: l.job.File, Config: l.config, Files: l.kept, Listed: l.listed, Profile: l.options.Profile, Sets: l.options.Sets}
	source.Sent = l.options.Sent
	for _, arg := range l.options.Args {
		source.Args = append(source.Args, []byte(arg))
	}
	return source
}
