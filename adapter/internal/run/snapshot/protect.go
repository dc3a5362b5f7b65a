package snapshot

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// This file keeps Return from costing workdir anything. A job that moves or removes an ignored file or
// folder acts on a link, while it believes that the data has gone along.

// displaced reports that a link's target is an original whose own link the job has replaced by something else.
func (c *Copy) displaced(target string) bool {
	if !within(c.Top, target) || !c.Linked[strings.TrimPrefix(target, c.Top)] {
		return false
	}
	now, _ := os.Readlink(c.copyOf(target))
	return now != target && exists(c.copyOf(target))
}

// fill finishes "mv model.pt model.old; save model.pt": it puts the file in place of the link that was moved,
// before the original is overwritten. It reports whether path is a file now.
func (c *Copy) fill(path string) bool {
	target, _ := os.Readlink(path)
	if !c.displaced(target) {
		return false
	}
	taken := c.Files[strings.TrimPrefix(target, c.Top)]
	successor, err1 := os.Lstat(c.copyOf(target))
	original, err2 := os.Lstat(target)
	if err1 == nil && err2 == nil && successor.Mode().IsRegular() && original.Mode().IsRegular() && stampOf(original) == taken {
		// Another unit may be doing the same, and be ahead. If this fails, the link is reported.
		_, _ = replace(target, path, func(draft fs.FileInfo) bool {
			now, _ := os.Readlink(path)
			return now == target && stampOf(draft) == taken
		})
	}
	info, err := os.Lstat(path)
	return err == nil && info.Mode().IsRegular()
}

// Replaced is the folder that holds what workdir had in place of a returned file, where the copy had only a link to that.
func (c *Copy) Replaced() string { return filepath.Join(c.dir, "replaced") }

// setAside keeps an original that is about to be overwritten. Nothing tells a link that the job has
// removed from one that it has moved out of the copy as a backup.
func (c *Copy) setAside(name, original string) error {
	kept := filepath.Join(c.Replaced(), name)
	if exists(kept) {
		return nil
	}
	err := os.MkdirAll(filepath.Dir(kept), 0o700)
	if err == nil && os.Link(original, kept) != nil && !exists(kept) {
		_, err = replace(original, kept, func(fs.FileInfo) bool { return !exists(kept) })
	}
	if err != nil {
		return fmt.Errorf("cannot keep the earlier %s: %w", original, err)
	}
	return nil
}

// clash says why workdir's file is in the way.
func (c *Copy) clash(name string) error {
	original := filepath.Join(c.Top, name)
	if _, listed := c.Files[name]; !listed && !exists(c.receipt(name)) {
		for link := original; within(c.Top, link) && link != c.Top; link = filepath.Dir(link) {
			if c.Linked[strings.TrimPrefix(link, c.Top)] {
				return fmt.Errorf("%s is not the job's version: the job removed or moved only the snapshot's link to %s", original, link)
			}
		}
	}
	return fmt.Errorf("%s has changed since the snapshot was taken", original)
}

// circular fails if a link in workdir makes a path there another name for something in the copy.
func (c *Copy) circular(original string) error {
	if dir, err := filepath.EvalSymlinks(filepath.Dir(original)); err == nil && c.realTree != "" && within(c.realTree, dir) {
		return fmt.Errorf("%s leads into the snapshot through a link, and is no copy", original)
	}
	return nil
}

// claimRepository fails unless a .git in the copy can go to workdir whole. The files of two repositories must not mix.
func (c *Copy) claimRepository(path string) error {
	name, original := strings.TrimPrefix(path, c.tree()), c.Original(path)
	theirs := ""
	// Workdir may also be a folder within a repository, which a .git of its own would hide.
	for dir := filepath.Dir(original); theirs == ""; dir = filepath.Dir(dir) {
		if exists(filepath.Join(dir, ".git")) {
			theirs = dir
		} else if !within(dir, c.Workdir) || dir == "/" {
			break
		}
	}
	switch {
	case exists(c.receipt(name) + ".git"): // a unit of this run has put it there
		return nil
	case theirs != "":
		return errors.New("the job's repository is kept apart from the one in " + theirs)
	}
	if err := os.MkdirAll(c.receipts(), 0o700); err != nil {
		return err
	}
	return os.WriteFile(c.receipt(name)+".git", nil, 0o600)
}
