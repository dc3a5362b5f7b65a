package snapshot

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"dispatch-slurm/adapter/internal/run/record"
)

// This file is for code that a laptop sends to a cluster. It is listed there by the rules of a snapshot, and a snapshot
// of the folder that receives it copies just that code, and links to all else.

// sentName is the record in a folder that receives code.
const sentName = ".dispatch-sent.json"

// File describes a file, a folder or a symbolic link.
type File struct {
	// Name is its path within workdir.
	Name string      `json:"name"`
	Mode fs.FileMode `json:"mode"`
	Size int64       `json:"size,omitempty"`
	// Time is that of its last write, and Changed that of its last change of any kind, in nanoseconds. A folder has neither.
	Time    int64  `json:"time,omitempty"`
	Changed int64  `json:"changed,omitempty"`
	Link    string `json:"link,omitempty"`
}

// Describe looks at a name in dir, and does not follow it if it is a link.
func Describe(dir, name string) (f File, err error) {
	path := filepath.Join(dir, name)
	var stat unix.Stat_t // the same on Linux and macOS, unlike what os.Lstat has
	if err := unix.Lstat(path, &stat); err != nil {
		return f, &fs.PathError{Op: "lstat", Path: path, Err: err}
	}
	f = File{Name: name, Mode: fs.FileMode(stat.Mode).Perm(), Time: stat.Mtim.Nano(), Changed: stat.Ctim.Nano()}
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		f.Size = stat.Size
	case unix.S_IFDIR:
		f = File{Name: name, Mode: fs.ModeDir}
	case unix.S_IFLNK:
		f.Mode = fs.ModeSymlink
		f.Link, err = os.Readlink(path)
	default:
		f.Mode = fs.ModeIrregular
	}
	return f, err
}

// Sent is what a folder has received.
type Sent struct {
	record.Versioned
	Commit string `json:"commit,omitempty"`
	Dirty  bool   `json:"dirty,omitempty"`
	// Files are as they were on the laptop.
	Files []File `json:"files"`
	// Arriving is written down before a transfer, since that may be cut short.
	Arriving []File `json:"arriving,omitempty"`
}

// ReadSent fails with fs.ErrNotExist for a folder that has received nothing.
func ReadSent(dir string) (*Sent, error) {
	sent := &Sent{}
	return sent, record.Read(filepath.Join(dir, sentName), sent)
}

// Save writes the record into dir.
func (s *Sent) Save(dir string) error { return record.Write(filepath.Join(dir, sentName), s) }

func (s *Sent) filter(dir string) filter {
	listed := make(map[string]bool, len(s.Files))
	for _, f := range slices.Concat(s.Files, s.Arriving) {
		listed[filepath.Join(dir, f.Name)] = true
	}
	return filter{listed: listed}
}

// IsEnvironment reports a virtual environment or one of conda's. It has its own path written into it, so it cannot be copied.
func IsEnvironment(dir string) bool {
	return exists(filepath.Join(dir, "pyvenv.cfg")) || exists(filepath.Join(dir, "conda-meta"))
}

// Sources returns what another machine needs of workdir, with folders before what they hold.
func (l *Listing) Sources() []File {
	var files []File
	for _, e := range slices.Concat(l.entries, l.hollow) {
		if e.ignored || e.info.IsDir() && e.link != "" && IsEnvironment(e.path) {
			continue
		}
		f, err := Describe(l.workdir, strings.TrimPrefix(e.path, l.workdir+"/"))
		if err != nil || f.Mode == fs.ModeIrregular {
			continue
		}
		if f.Link != "" && e.link != e.path {
			f.Link = e.link // it leads into workdir
		}
		files = append(files, f)
	}
	slices.SortFunc(files, func(a, b File) int { return strings.Compare(a.Name, b.Name) })
	return files
}

// Written returns the paths of the files that jobs have made or changed in the copy of workdir, by their names in it.
func (c *Copy) Written() map[string]string {
	written := map[string]string{}
	_ = filepath.WalkDir(c.Dir(), func(path string, e fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case e.IsDir() && (omitted(e.Name()) || IsEnvironment(path)):
			return fs.SkipDir
		case e.Type().IsRegular():
			if info, err := e.Info(); err == nil && c.Files[strings.TrimPrefix(path, c.tree())] != stampOf(info) {
				written[strings.TrimPrefix(path, c.Dir()+"/")] = path
			}
		}
		return nil
	})
	return written
}
