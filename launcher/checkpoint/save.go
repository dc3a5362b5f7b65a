package checkpoint

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"dispatch-slurm/launcher/link"
)

// A save is a file or folder that matches the pattern, as it was at one moment.
type save struct {
	name     string // relative to the root
	path     string
	step     int64
	numbered bool // the step is in the name
	guessed  bool // and no pattern of the user's says which number it is
	counted  bool // the name holds a count of saves, so it is written once, but only its time gives its place

	// Set by load.
	loaded   bool
	exists   bool
	folder   bool
	modified time.Time // of the file or folder itself
	touched  time.Time // of the newest of files
	files    []file    // sorted by name; a save that is one file has it under the name "."

	// Set by date.
	dated bool
	saved time.Time // zero unless a publication tells

	// Set by placeInTime.
	markerTime time.Time

	// Set by lightningContent.
	scan    sync.Once
	content content
	scanErr error
}

// A file is what is remembered of one file in a save.
type file struct {
	Name     string `json:"name"`
	Size     int64  `json:"size"`
	Modified int64  `json:"modified"` // Unix nanoseconds
}

// load lists the save's files, once.
func (s *save) load() error {
	if s.loaded {
		return nil
	}
	if err := s.list(); err != nil {
		return fmt.Errorf("cannot read checkpoint %s: %w", s.name, err)
	}
	s.loaded = true
	return nil
}

func (s *save) list() error {
	info, err := os.Stat(s.path)
	if absent(err) {
		return nil
	}
	if err != nil {
		return err
	}
	s.exists, s.folder, s.modified = true, info.IsDir(), info.ModTime()
	var names []string
	if s.folder {
		if names, err = regularFiles(s.path, "", nil); err != nil {
			return err
		}
		slices.Sort(names)
	} else if info.Mode().IsRegular() {
		names = []string{"."}
	}
	files := make([]file, len(names))
	err = each(len(names), func(i int) error {
		info, err := freshStat(filepath.Join(s.path, names[i]))
		if err == nil {
			// Records are JSON, which cannot hold every name.
			files[i] = file{strings.ToValidUTF8(names[i], "\uFFFD"), info.Size(), info.ModTime().UnixNano()}
		}
		if absent(err) {
			return nil
		}
		return err
	})
	s.files = slices.DeleteFunc(files, func(f file) bool { return f.Name == "" })
	if len(s.files) > 0 {
		s.touched = newestOf(s.files)
	}
	return err
}

// outline returns the save with the names of its files alone, at the cost of one listing for each folder.
func (s *save) outline() (*save, error) {
	names, err := regularFiles(s.path, "", nil)
	slices.Sort(names)
	outline := s.again()
	outline.folder = true
	for _, name := range names {
		outline.files = append(outline.files, file{Name: strings.ToValidUTF8(name, "\uFFFD")})
	}
	return outline, err
}

// regularFiles appends the files below top/folder to names. It follows links to files only.
func regularFiles(top, folder string, names []string) ([]string, error) {
	entries, err := os.ReadDir(filepath.Join(top, folder))
	if err != nil && !absent(err) {
		return nil, err
	}
	for _, entry := range entries {
		name := path.Join(folder, entry.Name())
		switch kind := entry.Type(); {
		case strings.HasPrefix(entry.Name(), ".nfs"): // deleted, but still open somewhere
		case kind.IsRegular():
			names = append(names, name)
		case kind.IsDir():
			if names, err = regularFiles(top, name, names); err != nil {
				return nil, err
			}
		case kind&fs.ModeSymlink != 0:
			info, err := os.Stat(filepath.Join(top, name))
			if err != nil && !absent(err) {
				return nil, err
			}
			if err == nil && info.Mode().IsRegular() {
				names = append(names, name)
			}
		}
	}
	return names, nil
}

// freshStat opens the file, because NFS answers a plain stat from a cache that can be a minute old.
func freshStat(name string) (fs.FileInfo, error) {
	f, err := os.Open(name)
	if errors.Is(err, fs.ErrPermission) {
		return os.Stat(name)
	}
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return f.Stat()
}

// each calls do for 0 to n-1, several at a time to hide a network file system's latency. It returns
// the first error by index, preferring one that is not a flaw.
func each(n int, do func(i int) error) error {
	errs := make([]error, n)
	var next atomic.Int64
	work := func() {
		for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
			errs[i] = do(i)
		}
	}
	var group sync.WaitGroup
	for range min(n/16, 15) {
		group.Go(work)
	}
	work()
	group.Wait()
	for _, err := range errs {
		if err != nil && !isFlaw(err) {
			return err
		}
	}
	return cmp.Or(errs...)
}

// again returns the same save, not yet looked at.
func (s *save) again() *save {
	return &save{name: s.name, path: s.path, step: s.step, numbered: s.numbered, guessed: s.guessed, counted: s.counted}
}

func lookup(files []file, name string) (file, bool) {
	i, ok := slices.BinarySearchFunc(files, name, func(f file, name string) int { return strings.Compare(f.Name, name) })
	if !ok {
		return file{}, false
	}
	return files[i], true
}

func (s *save) names() []string {
	names := make([]string, len(s.files))
	for i, f := range s.files {
		names[i] = f.Name
	}
	return names
}

func (s *save) size() (bytes int64) {
	for _, f := range s.files {
		bytes += f.Size
	}
	return bytes
}

// writtenOnce reports whether the program gives its next save another name.
func (s *save) writtenOnce() bool { return s.numbered || s.counted }

// has reports whether any of the files is there.
func (s *save) has(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		_, ok := lookup(s.files, name)
		return ok
	})
}

// matching returns the files whose names match a path.Match pattern.
func (s *save) matching(glob string) []file {
	var found []file
	for _, f := range s.files {
		if ok, _ := path.Match(glob, f.Name); ok {
			found = append(found, f)
		}
	}
	return found
}

// keeps reports whether the named file is in the save just as it is in earlier.
func (s *save) keeps(earlier []file, name string) bool {
	then, was := lookup(earlier, name)
	now, is := lookup(s.files, name)
	return was && is && then == now
}

func (s *save) newest() time.Time {
	return cmp.Or(s.touched, s.modified)
}

func newestOf(files []file) time.Time {
	return time.Unix(0, slices.MaxFunc(files, byModified).Modified)
}

// time is when the save was written. Files that were added after it was published do not count.
func (s *save) time() time.Time { return cmp.Or(s.saved, s.newest()) }

// begun is the earliest time that the save is known to have existed.
func (s *save) begun() time.Time {
	if len(s.files) == 0 {
		return s.modified
	}
	return time.Unix(0, min(slices.MinFunc(s.files, byModified).Modified, s.modified.UnixNano()))
}

func byModified(a, b file) int { return cmp.Compare(a.Modified, b.Modified) }

func (s *save) checkpoint() link.Checkpoint {
	return link.Checkpoint{Path: s.path, Step: s.step, Time: s.time().UTC()}
}

// clockSlack allows for nodes whose clocks differ, and for file systems that keep whole seconds.
const clockSlack = time.Second

// notOverwritten returns a flaw if one of data is newer than the marker, which was written last and
// so must be left from an earlier save. A copy that did not keep the times looks the same.
//
// On Lustre and GPFS a file's time comes from its writer's clock, which may be ahead. So time is not
// held against a file that is just as it was when this very marker was seen to appear, or was published.
func (s *save) notOverwritten(marker string, data []file, e *evidence) error {
	last, _ := lookup(s.files, marker)
	for _, f := range data {
		witnessed := func(earlier []file) bool { return s.keeps(earlier, marker) && s.keeps(earlier, f.Name) }
		if f.Modified > last.Modified+int64(clockSlack) && !witnessed(e.marked) && !witnessed(e.published) {
			return flawf("%s is newer than %s, so the save was being overwritten%s", f.Name, marker, vouchHint)
		}
	}
	return nil
}

const vouchHint = " (if it is whole, run 'launch publish commit' on it)"
