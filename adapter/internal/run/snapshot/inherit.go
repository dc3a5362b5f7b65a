package snapshot

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Inherit gives the copy what jobs have written into another copy of the same workdir, so that a program finds its
// outputs where it left them. Where both have a file, the newer stays. Files are shared by hard links.
func (c *Copy) Inherit(other *Copy) error {
	var failure error
	err := filepath.WalkDir(other.tree(), func(path string, e fs.DirEntry, err error) error {
		switch {
		case errors.Is(err, fs.ErrNotExist): // a job that still runs there has removed it
		case err != nil:
			return err
		case e.IsDir() && omitted(e.Name()):
			return fs.SkipDir
		case !within(c.Top, other.Original(path)):
		default:
			if err := c.inherit(other, path, e); errors.Is(err, fs.SkipDir) {
				return err
			} else if !errors.Is(err, fs.ErrNotExist) {
				failure = cmp.Or(failure, err)
			}
		}
		return nil
	})
	return cmp.Or(err, failure)
}

func (c *Copy) inherit(other *Copy, path string, e fs.DirEntry) error {
	name, target := strings.TrimPrefix(path, other.tree()), c.copyOf(other.Original(path))
	theirs, err := e.Info()
	if err != nil {
		return err
	}
	ours, missing := os.Lstat(target)
	switch {
	case e.IsDir() && missing == nil && !ours.IsDir():
		return fs.SkipDir // it leads to workdir, which has been given these files
	case e.IsDir():
		if entries, _ := os.ReadDir(path); len(entries) == 0 {
			return os.MkdirAll(target, 0o777)
		}
	case e.Type()&fs.ModeSymlink != 0:
		if made, _, _ := other.newLink(path); made != "" && missing != nil {
			link, err := os.Readlink(path)
			return cmp.Or(err, os.MkdirAll(filepath.Dir(target), 0o777), os.Symlink(link, target))
		}
	case !e.Type().IsRegular() || other.Files[name] == stampOf(theirs):
	case exists(c.inherited(name, theirs)): // the job may have removed it since
	case missing != nil || ours.Mode().IsRegular() && theirs.ModTime().After(ours.ModTime()):
		draft := draftBeside(target)
		defer os.Remove(draft)
		if err := cmp.Or(os.MkdirAll(filepath.Dir(target), 0o777), os.Link(path, draft), os.Rename(draft, target)); err != nil {
			return err
		}
		return cmp.Or(os.MkdirAll(c.receipts(), 0o700), os.WriteFile(c.inherited(name, theirs), nil, 0o600))
	}
	return nil
}

// inherited names the empty file that says that the copy has been given a version of a file.
func (c *Copy) inherited(name string, info fs.FileInfo) string {
	return c.version(name, info) + ".inherited"
}

// Revision tells one state of a folder's tracked files from another: its commit, and a sum of the changes since, or ""
// if there are none. The commit is "" outside a repository.
func Revision(ctx context.Context, dir string) (commit, changes string) {
	commit, err := git(ctx, dir, "rev-parse", "--verify", "--quiet", "HEAD")
	if err != nil {
		return "", ""
	}
	diff, err := git(ctx, dir, "diff", "--no-ext-diff", "--no-textconv", "--no-color", "HEAD", "--", ".")
	if err != nil {
		return "", ""
	} else if diff != "" {
		changes = fmt.Sprintf("%.8x", sha256.Sum256([]byte(diff)))
	}
	return strings.TrimSpace(commit), changes
}
