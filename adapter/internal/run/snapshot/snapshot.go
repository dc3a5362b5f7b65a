// Package snapshot copies a job's workdir at submit, so that later edits do not reach the job.
//
// The job runs in the copy. What is not copied is there as a symbolic link to the original: ignored
// files, folders with nothing to copy, checkpoint roots, and the neighbours that ../NAME reaches. What
// the job writes anywhere else lands in the copy, and Return takes it to the same path in workdir.
package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"dispatch-slurm/adapter/internal/run/record"
)

const (
	// levels is how many folders above workdir the copy stands in for, unless they are crowded.
	levels  = 2
	crowded = 2000
	// copiers hide the latency of a network file system.
	copiers = 8
)

// Copy is a run's snapshot.
type Copy struct {
	record.Versioned
	// Workdir is the original, and Top the folder above it for which the tree stands. Neither has a symbolic link in it.
	Workdir string `json:"workdir"`
	Top     string `json:"top"`
	// Files holds workdir's files as they were, by their paths in the tree.
	Files map[string]stamp `json:"files"`
	// Links holds workdir's own symbolic links in the same way.
	Links map[string]linkTargets `json:"links,omitempty"`
	// Linked holds the paths that the copy has as links to their originals.
	Linked map[string]bool `json:"linked,omitempty"`

	// dir is the snapshot's folder, and realTree the tree's path without symbolic links.
	dir, realTree string
}

// linkTargets are those of a link in the copy, and of its original.
type linkTargets struct {
	Ours   string `json:"ours"`
	Theirs string `json:"theirs"`
}

// stamp tells one version of a file from another.
type stamp struct {
	Size int64 `json:"size"`
	Time int64 `json:"time"`
}

func stampOf(info fs.FileInfo) stamp { return stamp{info.Size(), info.ModTime().UnixNano()} }

// Open reads the snapshot of the run in runDir.
func Open(runDir string) (*Copy, error) {
	c := in(runDir)
	c.realTree, _ = filepath.EvalSymlinks(c.tree())
	return c, record.Read(c.manifest(), c)
}

func in(runDir string) *Copy { return &Copy{dir: filepath.Join(runDir, "snapshot")} }

func (c *Copy) manifest() string { return filepath.Join(c.dir, "files.json") }

func (c *Copy) tree() string { return filepath.Join(c.dir, "tree") }

// Dir is the copy of workdir.
func (c *Copy) Dir() string { return c.copyOf(c.Workdir) }

func (c *Copy) copyOf(original string) string {
	return filepath.Join(c.tree(), strings.TrimPrefix(original, c.Top))
}

// Original returns what a path in the copy stands for. Any other path stands for itself.
func (c *Copy) Original(path string) string {
	for _, tree := range []string{c.tree(), c.realTree} {
		if tree != "" && within(tree, path) {
			return filepath.Join(c.Top, strings.TrimPrefix(path, tree))
		}
	}
	return path
}

// Take makes the copy in runDir, and reports the bytes that are done as it goes.
func (l *Listing) Take(ctx context.Context, runDir string, progress func(bytes int64)) (*Copy, error) {
	c := in(runDir)
	c.Workdir, c.Top, c.Files, c.Links = l.workdir, l.workdir, map[string]stamp{}, map[string]linkTargets{}
	c.Linked = map[string]bool{}
	neighbours := c.climb()
	if err := os.MkdirAll(c.Dir(), 0o700); err != nil {
		return nil, err
	}
	var files []string
	for _, e := range append(neighbours, l.entries...) {
		var err error
		switch {
		case e.link != "":
			if e.link == e.path {
				c.Linked[strings.TrimPrefix(e.path, c.Top)] = true
			}
			// A program that writes and then renames replaces the link, and means to replace the original.
			if err = os.Symlink(e.link, c.copyOf(e.path)); e.info != nil && !e.info.IsDir() {
				name := strings.TrimPrefix(e.path, c.Top)
				c.Files[name] = stampOf(e.info)
				if theirs, err := os.Readlink(e.path); err == nil {
					c.Links[name] = linkTargets{e.link, theirs}
				}
			}
		case e.info.IsDir():
			err = os.Mkdir(c.copyOf(e.path), e.info.Mode().Perm()|0o700)
		default:
			files = append(files, e.path)
		}
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
	}
	if err := c.copyFiles(ctx, files, progress); err != nil {
		return nil, err
	}
	return c, record.Write(c.manifest(), c)
}

// climb raises Top, and returns links to what it then holds beside the way to workdir.
func (c *Copy) climb() []entry {
	var links []entry
	for range levels {
		parent := filepath.Dir(c.Top)
		names, err := record.Names(parent)
		if err != nil || len(names) > crowded || parent == "/" {
			break
		}
		for _, name := range names {
			if path := filepath.Join(parent, name); path != c.Top && !omitted(name) {
				links = append(links, entry{path: path, link: path})
			}
		}
		c.Top = parent
	}
	return links
}

func (c *Copy) copyFiles(ctx context.Context, files []string, progress func(int64)) error {
	group, failed := errgroup.WithContext(ctx)
	group.SetLimit(copiers)
	var mutex sync.Mutex
	var done int64
	for _, path := range files {
		if failed.Err() != nil {
			break
		}
		group.Go(func() error {
			info, err := CopyFile(path, c.copyOf(path))
			if errors.Is(err, fs.ErrNotExist) && !exists(path) {
				return nil // such as an editor's temporary file
			} else if err != nil {
				return err
			}
			mutex.Lock()
			defer mutex.Unlock()
			c.Files[strings.TrimPrefix(path, c.Top)] = stampOf(info)
			done += info.Size()
			progress(done)
			return nil
		})
	}
	return cmp.Or(group.Wait(), context.Cause(ctx))
}

// CopyFile makes a new file with the mode and time of another, and returns what it has become.
func CopyFile(from, to string) (fs.FileInfo, error) {
	source, err := os.Open(from)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	info, err := source.Stat()
	if err != nil {
		return nil, err
	}
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, info.Mode().Perm())
	if err != nil {
		return nil, err
	}
	_, err = io.Copy(target, source)
	if err = cmp.Or(err, target.Close(), os.Chtimes(to, time.Time{}, info.ModTime())); err != nil {
		return nil, err
	}
	return os.Stat(to)
}

// Share makes a folder outside the copy, and has path, which is its name as seen from the copy, lead there.
func (c *Copy) Share(path, original string) error {
	if original == path {
		return nil
	} else if c.Original(path) != original {
		return fmt.Errorf("the snapshot does not reach as far up as %s; write that as an absolute path", original)
	}
	if err := os.MkdirAll(original, 0o777); err != nil {
		return err
	}
	at := c.Top
	for name := range strings.SplitSeq(strings.TrimPrefix(original, c.Top+"/"), "/") {
		at = filepath.Join(at, name)
		if err := os.Symlink(at, c.copyOf(at)); err == nil {
			break
		} else if !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	here, err1 := os.Stat(path)
	there, err2 := os.Stat(original)
	if err := cmp.Or(err1, err2); err != nil {
		return err
	} else if !os.SameFile(here, there) {
		return fmt.Errorf("%s is part of the snapshot, so what the job saves there would stay in the copy; use a folder of its own, or list it in .gitignore", original)
	}
	return nil
}

// LinkMissing makes a folder under workdir reachable from workdir's copy, unless the copy has it. dir has no symbolic link in it.
func LinkMissing(copied, workdir, dir string) {
	at, err := filepath.EvalSymlinks(workdir)
	if err != nil || dir == at || !within(at, dir) {
		return
	}
	for name := range strings.SplitSeq(strings.TrimPrefix(dir, at+"/"), "/") {
		at, copied = filepath.Join(at, name), filepath.Join(copied, name)
		if !errors.Is(os.Symlink(at, copied), fs.ErrExist) {
			return
		}
	}
}
