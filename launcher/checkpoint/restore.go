package checkpoint

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// A restoration is a backup that is due to be put back.
type restoration struct {
	*backup
	save *save
	// why says what is wrong with the save.
	why string
}

// dueRestoration returns nil unless the last complete save has been lost, and its backup is whole.
func (st *Store) dueRestoration(request Request) (r *restoration, warning string, err error) {
	b, err := st.readBackup()
	if b == nil || len(b.Publication.Files) == 0 {
		return nil, "", err
	}
	s, matches := st.saveNamed(b.Save)
	if !matches && !st.framework.traits().needsCommit {
		return nil, "", nil
	}
	saves, err := st.newestFirst()
	if err != nil {
		return nil, "", err
	}
	r = &restoration{backup: b, save: s, why: "is missing"}
	if i := slices.IndexFunc(saves, func(other *save) bool { return other.name == s.name }); i >= 0 {
		v, err := st.judge(saves[i], request.evidence(saves, i))
		if err != nil || v.complete() {
			return nil, "", err
		}
		if r.save = saves[i]; v.flaw != nil {
			r.why = fmt.Sprintf("is torn (%s)", strings.TrimSuffix(v.flaw.Error(), vouchHint))
		}
	}
	// Someone who deletes a save between two runs wants to do without it.
	if _, err := os.Lstat(st.tornPath(b)); !r.save.exists && absent(err) && !st.hasHadSaves(request) {
		return nil, "", nil
	}
	if superseded, err := st.hasSaveSince(saves, request, b.saved()); superseded || err != nil {
		return nil, "", err
	}
	if err := st.checkCopy(b); isFlaw(err) {
		return nil, fmt.Sprintf("%s %s, and its backup is of no use: %v", s.path, r.why, err), nil
	} else if err != nil {
		return nil, "", err
	}
	return r, "", nil
}

// hasSaveSince reports whether the newest complete save is at least as recent as a time.
func (st *Store) hasSaveSince(saves []*save, request Request, since time.Time) (bool, error) {
	for i, s := range saves {
		if v, err := st.judge(s, request.evidence(saves, i)); err != nil || v.complete() {
			return err == nil && !s.newest().Before(since), err
		}
	}
	return false, nil
}

// tornPath is where the save goes that a backup replaces. That it exists while the save does not shows that a
// restoration was cut short.
func (st *Store) tornPath(b *backup) string {
	return filepath.Join(st.config.Root, stateFolder, "torn-"+strings.TrimPrefix(b.Copy, copyPrefix))
}

// restore puts the backup back if that is due, and returns a line for the log. No worker may be alive.
//
// It only renames, so it works on a full disk, which is one of the things that tear a save. That uses the backup up, and
// the Watcher makes a new one.
func (st *Store) restore(request Request) (note string, err error) {
	if !st.config.Backup {
		return "", nil
	}
	backupMutex.Lock()
	defer backupMutex.Unlock()
	r, warning, err := st.dueRestoration(request)
	if r == nil {
		return warning, err
	}
	note = fmt.Sprintf("%s %s, so its backup of %s has been put back", r.save.path, r.why, r.saved().Format(time.DateTime))
	if r.save.exists {
		if err := os.Rename(r.save.path, st.tornPath(r.backup)); err != nil {
			return "", fmt.Errorf("cannot move a torn save aside: %w", err)
		}
		note += "; the torn save is in " + st.tornPath(r.backup) + ", and can be deleted"
	}
	if err := os.MkdirAll(filepath.Dir(r.save.path), 0o777); err != nil {
		return "", fmt.Errorf("cannot put a backup back: %w", err)
	}
	if err := os.Rename(st.backupPath(r.Copy), r.save.path); err != nil {
		return "", fmt.Errorf("cannot put a backup back: %w", err)
	}
	os.Remove(st.recordPath(backupFolder, backupName))
	os.Remove(st.recordPath(begunFolder, r.Save))
	// If this fails, the save is judged by its files.
	if st.writeRecord(publishedFolder, r.Save, r.Publication) != nil {
		os.Remove(st.recordPath(publishedFolder, r.Save))
	}
	return note, nil
}

// PendingRestore says what Begin would do about a backup, or returns "". It writes nothing. Resolve takes no account of
// backups, since its caller may be looking at the root of a program that is in the middle of a save.
func (st *Store) PendingRestore() string {
	if !st.config.Backup {
		return ""
	}
	r, _, _ := st.dueRestoration(Request{})
	if r == nil {
		return ""
	}
	return fmt.Sprintf("%s %s; the next attempt will put its backup of %s back", r.save.path, r.why, r.saved().Format(time.DateTime))
}
