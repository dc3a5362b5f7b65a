package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Under checkpoint.backup, ROOT/.dispatch/backup holds a copy of the last complete save, and a record that names it.
// A new copy takes the old one's place only when the record does, so a kill at any moment leaves one that is whole.
const (
	backupFolder = "backup"
	backupName   = "last"
	copyPrefix   = "copy-"
)

// A backup records a copy that has been verified.
type backup struct {
	Version int `json:"version"`
	// Save is the name of the save, and Copy that of its copy in the backup folder.
	Save string `json:"save"`
	Copy string `json:"copy"`
	// Publication is the save's. The copy's files have the same sizes and times.
	Publication publication `json:"publication"`
}

// saved returns when the save was written. It must have files.
func (b *backup) saved() time.Time { return newestOf(b.Publication.Files) }

// readBackup returns nil if there is none.
func (st *Store) readBackup() (*backup, error) {
	b, err := readRecord[backup](st, backupFolder, backupName)
	if b == nil || !filepath.IsLocal(b.Save) || b.Copy != filepath.Base(b.Copy) || !strings.HasPrefix(b.Copy, copyPrefix) {
		return nil, err
	}
	return b, nil
}

func (st *Store) backupPath(name string) string {
	return filepath.Join(st.config.Root, stateFolder, backupFolder, name)
}

// backupMutex keeps a copy that has outlasted its attempt from changing the backup folder under the next attempt of the
// same supervisor.
var backupMutex sync.Mutex

// errChanged says that the program wrote to a save while it was being copied.
var errChanged = errors.New("it changed while it was being copied")

// backUp copies a published save. Whatever the error, the backup that there was stays.
func (st *Store) backUp(ctx context.Context, name string) error {
	backupMutex.Lock()
	defer backupMutex.Unlock()
	source, _ := st.saveNamed(name)
	published, err := readRecord[publication](st, publishedFolder, name)
	if err != nil {
		return err
	}
	if err := source.load(); err != nil {
		return err
	}
	if published == nil && source.exists {
		return errors.New("its publish record could not be written")
	}
	if published == nil || !slices.Equal(source.files, published.Files) {
		return errChanged
	}
	old, err := st.readBackup()
	if err != nil {
		return err
	}
	if old != nil && old.Save == name && slices.Equal(old.Publication.Files, source.files) && st.checkCopy(old) == nil {
		return nil
	}
	// Putting a copy back would replace the link, and not mend what it leads to.
	if _, err := os.Readlink(source.path); err == nil {
		return errors.New("it is a symbolic link; set checkpoint.root and checkpoint.pattern to the save itself")
	}
	if err := os.MkdirAll(st.backupPath(""), 0o777); err != nil {
		return err
	}
	st.removeCopies(old)
	next := &backup{recordVersion, name, copyPrefix + time.Now().UTC().Format("20060102T150405.000000000"), *published}
	if err := st.makeCopy(ctx, source, next); err != nil {
		os.RemoveAll(st.backupPath(next.Copy))
		return err
	}
	if err := st.writeRecord(backupFolder, backupName, next); err != nil {
		// On NFS, a rename that reports an error may have been done.
		if current, err := st.readBackup(); err == nil {
			st.removeCopies(current)
		}
		return err
	}
	// The record must be on the disk before the copy that the old one names is gone.
	if err := syncFolder(st.backupPath("")); err != nil {
		return err
	}
	st.removeCopies(next)
	return nil
}

// makeCopy copies and verifies.
func (st *Store) makeCopy(ctx context.Context, source *save, b *backup) error {
	if err := st.checkRoom(source); err != nil {
		return err
	}
	err := copySave(ctx, source, st.backupPath(b.Copy))
	// A change explains an error too.
	after := source.again()
	if after.load() == nil && !slices.Equal(after.files, source.files) {
		return errChanged
	}
	if err != nil {
		return err
	}
	if !after.loaded {
		return after.load()
	}
	return st.checkCopy(b)
}

// checkRoom keeps a copy from taking the space that the program's next save may need.
func (st *Store) checkRoom(s *save) error {
	var disk unix.Statfs_t
	if err := unix.Statfs(st.config.Root, &disk); err != nil {
		return err
	}
	// Some FUSE file systems report no sizes.
	if free := float64(disk.Bavail) * float64(disk.Bsize); disk.Blocks > 0 && free < 2*float64(s.size()) {
		return fmt.Errorf("the disk is nearly full: %.0f MB are free, and a copy and one more save need %.0f MB", free/1e6, 2*float64(s.size())/1e6)
	}
	return nil
}

// checkCopy returns a flaw unless a copy has the files of its save, and those that hold tensors are whole.
func (st *Store) checkCopy(b *backup) error {
	copied := &save{name: b.Save, path: st.backupPath(b.Copy)}
	if err := copied.load(); err != nil {
		return err
	}
	if len(copied.files) == 0 || !slices.Equal(copied.files, b.Publication.Files) {
		return flaw("the copy's files are not those of the save")
	}
	return copied.intact(copied.files)
}

// removeCopies removes all but the copy that keep names, if any: the one before it, and what a killed attempt left.
func (st *Store) removeCopies(keep *backup) {
	entries, _ := os.ReadDir(st.backupPath(""))
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), copyPrefix) && (keep == nil || entry.Name() != keep.Copy) {
			os.RemoveAll(st.backupPath(entry.Name()))
		}
	}
}

// copySave gives the copy's files the times at which s was loaded, and their modes.
func copySave(ctx context.Context, s *save, to string) error {
	if s.folder {
		info, err := os.Stat(s.path)
		if err != nil {
			return err
		}
		if err := os.Mkdir(to, info.Mode().Perm()|0o700); err != nil {
			return err
		}
	}
	for _, f := range s.files {
		if err := copyFile(ctx, filepath.Join(s.path, f.Name), filepath.Join(to, f.Name), f); err != nil {
			return err
		}
	}
	return nil
}

// copyChunk is how much is copied between two looks at the context. Each chunk is synced, so that dirty pages do not
// pile up in the job's memory.
const copyChunk = 256 << 20

func copyFile(ctx context.Context, from, to string, f file) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	info, err := source.Stat()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(to), 0o777); err != nil {
		return err
	}
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, info.Mode().Perm())
	if err != nil {
		return err
	}
	defer target.Close()
	for left := f.Size; left > 0; left -= copyChunk {
		if err := ctx.Err(); err != nil {
			return err
		}
		// Between two files this is copy_file_range, which makes a reflink, or lets an NFS server copy, where it can.
		if _, err := io.CopyN(target, source, min(left, copyChunk)); err != nil {
			return err
		}
		if err := target.Sync(); err != nil {
			return err
		}
	}
	if err := os.Chtimes(to, time.Time{}, time.Unix(0, f.Modified)); err != nil {
		return err
	}
	return errors.Join(target.Sync(), target.Close())
}

func syncFolder(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	defer folder.Close()
	if err := folder.Sync(); !errors.Is(err, errors.ErrUnsupported) && !errors.Is(err, unix.EINVAL) {
		return err
	}
	return nil
}
