package snapshot

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"dispatch-slurm/adapter/internal/run/record"
)

// growing is how long after its last change a file may still be being written, with room for clocks that differ.
const growing = 10 * time.Minute

// receipt remembers a file that was returned: Ours is how the copy's was, and Theirs what workdir got.
// For a symbolic link, Link is the target that workdir got.
type receipt struct {
	record.Versioned
	Ours   stamp  `json:"ours"`
	Theirs stamp  `json:"theirs"`
	Link   string `json:"link,omitempty"`
}

// Return gives workdir the files that jobs have made or changed in the copy, which keeps them for later
// jobs. It never overwrites a file that has changed in workdir since submit. It returns the number of
// files that it took there, and an error for each that is still in the copy alone.
//
// Several units may call it at once, while others write.
func (c *Copy) Return() (returned int, stranded []error) {
	c.noteWalk(len(c.Files))
	var mutex sync.Mutex
	settle := func(path string, moved bool, err error) {
		mutex.Lock()
		defer mutex.Unlock()
		if moved {
			returned++
		}
		if err != nil && exists(path) {
			stranded = append(stranded, fmt.Errorf("%s: %w", path, err))
		}
	}
	var files []string
	entries := 0
	_ = filepath.WalkDir(c.tree(), func(path string, e fs.DirEntry, err error) error {
		switch entries++; {
		case err != nil:
		case e.IsDir() && e.Name() == "__pycache__":
			return fs.SkipDir
		case e.Name() == ".git":
			err = c.claimRepository(path)
		}
		switch {
		case err != nil:
		case e.Type().IsRegular(), e.Type()&fs.ModeSymlink != 0 && c.fill(path):
			files = append(files, path)
		case e.Type()&fs.ModeSymlink != 0:
			err = c.returnLink(path)
		}
		if settle(path, false, err); err != nil && e != nil && e.IsDir() {
			return fs.SkipDir
		}
		return nil
	})
	c.noteWalk(entries)
	var group errgroup.Group
	group.SetLimit(copiers)
	for _, path := range files {
		group.Go(func() error {
			moved, err := c.returnFile(path)
			settle(path, moved, err)
			return nil
		})
	}
	_ = group.Wait()
	slices.SortFunc(stranded, func(a, b error) int { return strings.Compare(a.Error(), b.Error()) })
	return returned, stranded
}

// newLink returns the target that workdir should have for a link, or "" if the job has not made it.
func (c *Copy) newLink(path string) (target string, last receipt, err error) {
	name := strings.TrimPrefix(path, c.tree())
	if target, err = os.Readlink(path); err != nil || target == c.Original(path) || c.Links[name].Ours == target {
		return "", last, err
	}
	_ = record.Read(c.receipt(name), &last) // there is none until it is returned
	return c.Original(target), last, nil
}

// returnLink takes along a link that the job has made to its own output, such as best -> epoch-3.
func (c *Copy) returnLink(path string) error {
	name, original := strings.TrimPrefix(path, c.tree()), c.Original(path)
	target, last, err := c.newLink(path)
	if ours, _ := os.Readlink(path); target != "" && c.displaced(ours) {
		return fmt.Errorf("the job moved only the snapshot's link to %s, which has stayed where it was", ours)
	} else if target == "" || target == last.Link {
		return err
	} else if err := c.circular(original); err != nil {
		return err
	}
	theirs, err := os.Readlink(original)
	switch {
	case theirs == target:
	case errors.Is(err, fs.ErrNotExist), err == nil && (theirs == last.Link || theirs == c.Links[name].Theirs):
		draft := draftBeside(original)
		defer os.Remove(draft)
		if err := cmp.Or(os.MkdirAll(filepath.Dir(original), 0o777), os.Symlink(target, draft), os.Rename(draft, original)); err != nil {
			return err
		}
	default:
		return c.clash(name)
	}
	_ = c.keep(name, &receipt{Link: target}) // the link itself is safe
	return nil
}

func (c *Copy) keep(name string, r *receipt) error {
	return cmp.Or(os.MkdirAll(c.receipts(), 0o700), record.Write(c.receipt(name), r))
}

// returnFile looks again after each thing that it has done, since it may have undone a unit that returned a
// later version. It gives up on a file that goes on changing, whose writer has yet to return it.
func (c *Copy) returnFile(path string) (moved bool, err error) {
	name, original := strings.TrimPrefix(path, c.tree()), c.Original(path)
	taken, listed := c.Files[name]
	for look := range 20 {
		again := look > 0
		ours, err := os.Stat(path)
		if err != nil || listed && taken == stampOf(ours) {
			return moved, err
		}
		var last receipt
		delivered := record.Read(c.receipt(name), &last) == nil && last.Ours == stampOf(ours)
		if delivered && !again {
			return false, nil // what has become of it in workdir is the user's affair
		}
		if err := c.circular(original); err != nil {
			return moved, err
		}
		theirs, err := os.Lstat(original)
		if err == nil && last.Link != "" {
			if target, _ := os.Readlink(original); target == last.Link {
				err = fs.ErrNotExist // an earlier job's link, in whose place there is a file now
			}
		}
		switch {
		case err == nil && delivered && stampOf(theirs) == last.Theirs:
			return moved, nil
		case err == nil && stampOf(theirs) == stampOf(ours):
		case err == nil && (!theirs.Mode().IsRegular() || stampOf(theirs) != last.Theirs && stampOf(theirs) != taken && !exists(c.version(name, theirs))):
			return moved, c.clash(name)
		case err == nil || errors.Is(err, fs.ErrNotExist):
			if err == nil && c.Linked[name] && stampOf(theirs) == taken {
				if err := c.setAside(name, original); err != nil {
					return moved, err
				}
			}
			theirs, err = replace(path, original, func(draft fs.FileInfo) bool {
				if now, err := os.Stat(path); again && (err != nil || stampOf(now) != stampOf(ours)) {
					return false
				}
				if time.Since(ours.ModTime()) < growing && os.MkdirAll(c.receipts(), 0o700) == nil {
					_ = os.WriteFile(c.version(name, draft), nil, 0o600) // without it, the worst is a warning
				}
				return true
			})
			if theirs == nil || err != nil {
				return moved, err
			}
			moved = true
		default:
			return moved, err
		}
		if c.keep(name, &receipt{Ours: stampOf(ours), Theirs: stampOf(theirs)}) != nil {
			return moved, nil // the file itself is safe
		}
	}
	return moved, nil
}

// version names the empty file that says that a unit, and not the user, has put this into workdir. It is
// made beforehand, for files that may be growing: receipts of units that return those at once overwrite each other.
func (c *Copy) version(name string, info fs.FileInfo) string {
	return fmt.Sprintf("%s.%d.%d", c.receipt(name), info.Size(), info.ModTime().UnixNano())
}

func (c *Copy) receipts() string { return filepath.Join(c.dir, "returned") }

func (c *Copy) receipt(name string) string {
	return filepath.Join(c.receipts(), fmt.Sprintf("%x", sha256.Sum256([]byte(name))))
}

// Disposable reports whether a path is the snapshot's, and holds nothing that a job wrote and workdir
// does not have now. A folder is, whatever it holds.
func (c *Copy) Disposable(path string, info fs.FileInfo) bool {
	if !within(c.tree(), path) {
		return path == c.dir || path == c.manifest() || within(c.receipts(), path) || within(c.shifts(), path)
	}
	if info.Mode()&fs.ModeSymlink != 0 {
		target, _, _ := c.newLink(path)
		if target == "" {
			return true
		}
		theirs, _ := os.Readlink(c.Original(path))
		return theirs == target && c.circular(c.Original(path)) == nil
	}
	if !info.Mode().IsRegular() || filepath.Base(filepath.Dir(path)) == "__pycache__" {
		return true
	}
	name := strings.TrimPrefix(path, c.tree())
	if c.Files[name] == stampOf(info) {
		return true
	}
	var last receipt
	theirs, err := os.Lstat(c.Original(path))
	return err == nil && record.Read(c.receipt(name), &last) == nil && last.Ours == stampOf(info) && last.Theirs == stampOf(theirs) &&
		c.circular(c.Original(path)) == nil
}

// replace puts a file's content at another path in one step. It returns nil if wanted, which sees the draft, says no.
func replace(from, to string, wanted func(draft fs.FileInfo) bool) (fs.FileInfo, error) {
	if err := os.MkdirAll(filepath.Dir(to), 0o777); err != nil {
		return nil, err
	}
	draft := draftBeside(to)
	defer os.Remove(draft)
	info, err := CopyFile(from, draft)
	if err != nil || !wanted(info) {
		return nil, err
	}
	return info, os.Rename(draft, to)
}

// draftBeside names a draft for path. renameio would add up to 20 bytes to the file's own name, and a
// user's output may have a name that leaves no room for them.
func draftBeside(path string) string {
	return filepath.Join(filepath.Dir(path), ".dispatch-"+rand.Text())
}
