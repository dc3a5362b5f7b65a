package evaluate

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/snapshot"
	"dispatch-slurm/launcher/link"
)

// keptFolder is under the checkpoint root, since a hard link cannot leave its file system.
const keptFolder = ".dispatch/evaluating"

// manifestFile lists, in an evaluation's folder, what has been kept for it.
const manifestFile = "kept.json"

type manifest struct {
	record.Versioned
	Files []file `json:"files"`
}

// file is one file of a save. Its name starts with the save's.
type file struct {
	Name     string `json:"name"`
	Size     int64  `json:"size"`
	Modified int64  `json:"modified"` // in Unix nanoseconds
}

var errChanged = errors.New("training removed or overwrote it before it could be kept")

// rootOf finds a save's checkpoint root by the publish records in it. A job that never ran setup could not work it out.
func rootOf(save string) string {
	for dir := filepath.Dir(save); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, ".dispatch", "published")); err == nil {
			return dir
		}
	}
	return filepath.Dir(save)
}

// list returns a save's files. It follows symbolic links, whose targets may be rotated away too.
func list(dir, name string, depth int) ([]file, error) {
	info, err := os.Stat(filepath.Join(dir, name))
	switch {
	case err != nil:
		return nil, err
	case info.Mode().IsRegular():
		return []file{{name, info.Size(), info.ModTime().UnixNano()}}, nil
	case !info.IsDir() || filepath.Base(name) == ".dispatch":
		return nil, nil
	case depth > 16:
		return nil, fmt.Errorf("%s has folders more than 16 deep", filepath.Join(dir, name))
	}
	entries, err := os.ReadDir(filepath.Join(dir, name))
	var all []file
	for _, entry := range entries {
		files, err := list(dir, filepath.Join(name, entry.Name()), depth+1)
		if err != nil {
			return nil, err
		}
		all = append(all, files...)
	}
	return all, err
}

// keep makes a save readable in the folder kept, whatever training does with it afterwards. A save that is named after
// its step is only ever removed, so hard links will do. Any other may be overwritten in place, and is copied.
func keep(save link.Checkpoint, root, kept string) ([]file, error) {
	dir, name := filepath.Split(save.Path)
	numbered := save.Step >= 0 && strings.Contains(strings.TrimPrefix(save.Path, root), strconv.FormatInt(save.Step, 10))
	files, err := list(dir, name, 0)
	if err == nil && !numbered && slices.ContainsFunc(files, func(f file) bool { return f.Modified > save.Time.UnixNano() }) {
		err = errChanged
	}
	for i := 0; i < len(files) && err == nil; i++ {
		err = keepFile(filepath.Join(dir, files[i].Name), filepath.Join(kept, files[i].Name), numbered)
	}
	if err == nil && (len(files) == 0 || firstChanged(dir, files) != "") {
		err = errChanged
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = errChanged
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(kept))
	}
	return list(kept, name, 0)
}

func keepFile(from, to string, mayLink bool) error {
	from, err := filepath.EvalSymlinks(from)
	if err != nil {
		return err
	}
	// The umask decides, as it does for the saves.
	if err := os.MkdirAll(filepath.Dir(to), 0o777); err != nil {
		return err
	}
	// Some parallel file systems have no hard links between folders.
	if mayLink && os.Link(from, to) == nil {
		return nil
	}
	_, err = snapshot.CopyFile(from, to)
	return err
}

// firstChanged names the first of the files that is no longer in dir as it was, or returns "".
func firstChanged(dir string, files []file) string {
	for _, f := range files {
		info, err := os.Stat(filepath.Join(dir, f.Name))
		if err != nil || info.Size() != f.Size || info.ModTime().UnixNano() != f.Modified {
			return f.Name
		}
	}
	return ""
}

// Check fails unless the save is still as it was kept. A step that is saved again is written through the hard links.
func Check(run *record.Run) error {
	var kept manifest
	if err := record.Read(filepath.Join(run.Dir, manifestFile), &kept); err != nil {
		return err
	}
	// Listing makes NFS forget that the folder was missing.
	if _, err := record.Names(run.Evaluation.Kept); err != nil {
		return err
	}
	if name := firstChanged(run.Evaluation.Kept, kept.Files); name != "" {
		return fmt.Errorf("the save is not evaluated, since %s has been removed or written again since it was published", name)
	}
	return nil
}

// release removes what was kept for an evaluation. Whatever its command has added stays.
func release(run *record.Run) error {
	dir := run.Evaluation.Kept
	if !strings.HasSuffix(dir, "/"+keptFolder+"/"+run.ID) {
		return fmt.Errorf("the record of %s is damaged: %s is not its folder", run.ID, dir)
	}
	var kept manifest
	err := record.Read(filepath.Join(run.Dir, manifestFile), &kept)
	if errors.Is(err, fs.ErrNotExist) {
		err = os.RemoveAll(dir) // the keeping was cut short, so no command has run
	}
	for _, f := range kept.Files {
		if !filepath.IsLocal(f.Name) {
			continue
		}
		err = errors.Join(err, record.Remove(filepath.Join(dir, f.Name)))
		// The last file of each folder takes that along.
		for name := f.Name; name != "."; {
			if name = filepath.Dir(name); os.Remove(filepath.Join(dir, name)) != nil {
				break
			}
		}
	}
	if err != nil {
		return fmt.Errorf("cannot remove what was kept for %s: %w", run.ID, err)
	}
	return record.Remove(run.Dir + openSuffix)
}
