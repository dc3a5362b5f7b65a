package checkpoint

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// The search for a misplaced save is bounded, since the root may be large and far away.
const (
	searchDepth   = 3
	searchFolders = 48
	searchEntries = 512 // of each folder
)

// unmatched names something that may be a save, for when the patterns found none. Right in the root,
// any numbered folder or tensor file will do.
func (st *Store) unmatched() string {
	if name := st.misplaced(); name != "" {
		return name
	}
	entries, _ := os.ReadDir(st.config.Root)
	for _, entry := range slices.Backward(entries) {
		if !strings.HasPrefix(entry.Name(), ".") && mayBeSave(entry) {
			return entry.Name()
		}
	}
	return ""
}

func mayBeSave(entry fs.DirEntry) bool {
	name := entry.Name()
	return entry.IsDir() && name != strings.TrimRight(name, digits) || holdsTensors(name)
}

// misplaced names something that has a save's name or files and matches no pattern. It may be ".".
func (st *Store) misplaced() string {
	unknown := func(name string) bool {
		_, matches := st.saveNamed(name)
		return !matches
	}
	queue := []string{"."}
	for i := 0; i < min(len(queue), searchFolders); i++ {
		folder := queue[i]
		var likely, others []string
		for _, entry := range slices.Backward(someEntries(filepath.Join(st.config.Root, folder))) {
			base := entry.Name()
			name := path.Join(folder, base)
			switch {
			case (base == dcpMetadata || base == "optimizer.pt" || strings.HasSuffix(base, ".distcp")) && unknown(folder):
				return folder
			case strings.HasPrefix(base, "."):
			case mayBeSave(entry) && mentions(base, "checkpoint", "ckpt", "step", "iter", "epoch") && unknown(name):
				return name
			case !entry.IsDir() && entry.Type()&fs.ModeSymlink == 0, strings.Count(name, "/") >= searchDepth-1:
			case mentions(base, "checkpoint", "ckpt", "save", "out", "last"):
				likely = append(likely, name)
			default:
				others = append(others, name)
			}
		}
		queue = append(slices.Insert(queue, i+1, likely...), others...)
	}
	return ""
}

func someEntries(folder string) []fs.DirEntry {
	f, err := os.OpenFile(folder, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil
	}
	defer f.Close()
	entries, _ := f.ReadDir(searchEntries)
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries
}

func (st *Store) unmatchedWarning(name string) string {
	if name == "." {
		return st.config.Root + " holds the files of a save, but is not taken for one; " +
			"set checkpoint.root to the folder above it, and checkpoint.pattern to its name"
	}
	return fmt.Sprintf("%s holds %s, which is not taken for a save; if it is one, set checkpoint.pattern", st.config.Root, name)
}
