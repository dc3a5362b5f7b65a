package snapshot

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"dispatch-slurm/adapter/internal/terminal"
)

// mostFiles bounds a copy, since shared file systems count files as well as bytes.
const mostFiles = 100_000

// Listing is what a snapshot will hold.
type Listing struct {
	// Commit is empty outside a repository. Dirty says that the files differ from it.
	Commit string
	Dirty  bool
	Files  int
	Bytes  int64
	// Warning says why git was not used, where it should have been.
	Warning string

	workdir string
	entries []entry // folders before what they hold
	hollow  []entry // what is in the folders that are linked to for having nothing to copy
}

// entry is a folder, a file to copy, or a symbolic link to make.
type entry struct {
	path string // of the original
	info fs.FileInfo
	link string
	// ignored says that it is linked to because it is no source.
	ignored bool
}

// SizeError is a folder that is too large to copy.
type SizeError struct{ message string }

func (e *SizeError) Error() string { return e.message }

type lister struct {
	*Listing
	maxBytes int64
	shared   map[string]bool
	// sizes adds up the bytes by the entry of workdir that holds them.
	sizes map[string]int64
}

// List finds the files to copy, and writes nothing. Shared names paths that must be linked to instead.
func List(ctx context.Context, workdir string, maxBytes int64, shared []string) (*Listing, error) {
	workdir, err := filepath.EvalSymlinks(workdir)
	if err != nil {
		return nil, err
	}
	l := &lister{Listing: &Listing{workdir: workdir}, maxBytes: maxBytes, shared: map[string]bool{}, sizes: map[string]int64{}}
	for _, path := range shared {
		if real, err := filepath.EvalSymlinks(path); err == nil {
			l.shared[real] = true
		}
	}
	var f filter
	if sent, unsent := ReadSent(workdir); unsent == nil {
		f, l.Commit, l.Dirty = sent.filter(workdir), sent.Commit, sent.Dirty
	} else if f, err = gitFilter(ctx, workdir); err == nil {
		commit, _ := git(ctx, workdir, "rev-parse", "--verify", "--quiet", "HEAD")
		changes, err := git(ctx, workdir, "status", "--porcelain", "--untracked-files=normal", "--", ".")
		l.Commit = strings.TrimSpace(commit)
		l.Dirty = l.Commit != "" && (changes != "" || err != nil)
	} else if exists(filepath.Join(workdir, ".git")) {
		l.Warning = fmt.Sprintf("the snapshot records no commit, and follows the .gitignore files alone: %v", err)
	}
	if _, err = l.walk(ctx, workdir, f); err == nil && l.Bytes > maxBytes {
		err = l.tooLarge()
	}
	return l.Listing, err
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// omitted are neither copied nor linked. Beside the copy, a .git would name the wrong commit.
func omitted(name string) bool { return name == ".git" || name == "__pycache__" || name == sentName }

// walk lists a folder, and reports whether it holds anything to copy.
func (l *lister) walk(ctx context.Context, dir string, f filter) (copies bool, err error) {
	children, err := os.ReadDir(dir)
	if err = cmp.Or(ctx.Err(), err); err != nil {
		return false, err
	}
	f = f.within(dir)
	for _, child := range children {
		path := filepath.Join(dir, child.Name())
		info, err := child.Info()
		if err != nil || omitted(child.Name()) {
			continue
		}
		e, first := entry{path: path, info: info}, len(l.entries)
		l.entries = append(l.entries, e)
		switch {
		case l.shared[path] || f.ignores(path, child.IsDir()):
			e.link, e.ignored = path, true
		case child.IsDir():
			has, err := l.walkFolder(ctx, path, f)
			if err != nil {
				return false, err
			}
			if copies = copies || has; !has {
				l.hollow = append(l.hollow, l.entries[first+1:]...)
				e.link, l.entries = path, l.entries[:first+1]
			}
		case info.Mode().IsRegular():
			top, _, _ := strings.Cut(strings.TrimPrefix(path, l.workdir+"/"), "/")
			l.sizes[top] += info.Size()
			l.Bytes, l.Files, copies = l.Bytes+info.Size(), l.Files+1, true
			if l.Files > mostFiles {
				return false, l.tooLarge()
			}
		case info.Mode()&fs.ModeSymlink != 0:
			e.link, copies = l.linkTarget(path), true
		default:
			e.link = path
		}
		l.entries[first] = e
	}
	return copies, nil
}

func (l *lister) walkFolder(ctx context.Context, dir string, f filter) (copies bool, err error) {
	if IsEnvironment(dir) {
		return false, nil
	}
	if exists(filepath.Join(dir, ".git")) {
		f, _ = gitFilter(ctx, dir)
	}
	first, files, bytes := len(l.entries), l.Files, l.Bytes
	copies, err = l.walk(ctx, dir, f)
	// A repository keeps an empty folder for outputs by putting such a file in it.
	if err == nil && !slices.ContainsFunc(l.entries[first:], func(e entry) bool {
		return e.link != e.path && !slices.Contains([]string{".gitkeep", ".gitignore", ".keep"}, filepath.Base(e.path))
	}) {
		l.Files, l.Bytes = files, bytes
		return false, nil
	}
	return copies, err
}

// linkTarget keeps a link that leads into workdir within the copy. Any other leads where it did.
func (l *lister) linkTarget(path string) string {
	target, err := filepath.EvalSymlinks(path)
	if err != nil || !within(l.workdir, target) {
		return path
	}
	relative, _ := filepath.Rel(filepath.Dir(path), target)
	return relative
}

func within(dir, path string) bool {
	return path == dir || strings.HasPrefix(path, strings.TrimSuffix(dir, "/")+"/")
}

func (l *lister) tooLarge() error {
	names := slices.SortedFunc(maps.Keys(l.sizes), func(a, b string) int { return cmp.Or(cmp.Compare(l.sizes[b], l.sizes[a]), cmp.Compare(a, b)) })
	var largest []string
	for _, name := range names[:min(len(names), 3)] {
		largest = append(largest, fmt.Sprintf("%s (%s)", terminal.Clean(name), terminal.Bytes(float64(l.sizes[name]))))
	}
	if l.Files > mostFiles {
		return &SizeError{fmt.Sprintf("the snapshot of %s would hold more than %d files, among them %s; list data in .gitignore, which leaves it reachable",
			l.workdir, mostFiles, strings.Join(largest, ", "))}
	}
	return &SizeError{fmt.Sprintf("the snapshot of %s would take %s, and snapshot.maxSize is %s; the largest parts are %s; list data in .gitignore, which leaves it reachable, or raise the limit",
		l.workdir, terminal.Bytes(float64(l.Bytes)), terminal.Bytes(float64(l.maxBytes)), strings.Join(largest, ", "))}
}
