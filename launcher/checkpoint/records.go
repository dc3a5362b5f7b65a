package checkpoint

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/google/renameio/v2"
)

// Records live beside the saves and never in them: Trainer rotates saves by their folders' times.
// Their names match no framework's search for saves, even one that descends into folders.
const (
	stateFolder     = ".dispatch"
	publishedFolder = "published"
	begunFolder     = "begun"
	recordPrefix    = "save="
	recordSuffix    = ".json"
	recordVersion   = 1
)

// A publication records that a save was complete, and what it was made of.
type publication struct {
	Version   int       `json:"version"`
	Rule      string    `json:"rule"`
	Step      int64     `json:"step"`
	Published time.Time `json:"published"`
	WorldSize int       `json:"worldSize,omitempty"`
	// Guessed says that WorldSize is a lower bound, and that better evidence may overturn the verdict.
	Guessed bool   `json:"guessed,omitempty"`
	Files   []file `json:"files"`
	// Saved is the save's time in Unix nanoseconds, if some of Files were added after it.
	Saved int64 `json:"saved,omitempty"`
	// Vouched says that it was committed.
	Vouched bool `json:"vouched,omitempty"`
	// Author is nil if nobody saw who wrote the save.
	Author *Author `json:"author,omitempty"`
}

// A beginning records what a running attempt knew about a save that was not complete yet.
type beginning struct {
	Version   int     `json:"version"`
	WorldSize int     `json:"worldSize,omitempty"`
	Author    *Author `json:"author,omitempty"`
	// FirstOf names the job that began the save, if that job had nothing to resume from.
	FirstOf string `json:"firstOf,omitempty"`
	// Seen is when that job saw it begin, by its node's clock.
	Seen time.Time `json:"seen,omitzero"`
	// Leftover is what the folder held when an attempt passed it over, and so may write it again.
	Leftover []file `json:"leftover,omitempty"`
	// Passed is what it held when Resolve passed it over. Unlike Leftover, it may be of a save that a
	// live program went on to finish, so it counts only while nothing has changed.
	Passed []file `json:"passed,omitempty"`
}

// rule identifies the settings under which a save was judged.
func (st *Store) rule() string {
	return strings.TrimSpace(st.config.Framework + " " + strings.Join(st.config.Complete, " "))
}

func (st *Store) recordPath(kind, name string) string {
	return filepath.Join(st.config.Root, stateFolder, kind, recordPrefix+url.PathEscape(name)+recordSuffix)
}

// readRecord returns nil for a record that is missing. One that is damaged, another user's or of a
// later version is as good as missing, except where nothing but a commit says what is complete.
func readRecord[R any](st *Store, kind, name string) (*R, error) {
	path := st.recordPath(kind, name)
	essential := kind == publishedFolder && st.framework.traits().needsCommit
	text, err := os.ReadFile(path)
	if absent(err) || !essential && (errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.ENAMETOOLONG)) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read a publish record: %w", err)
	}
	var header struct{ Version int }
	record := new(R)
	err = json.Unmarshal(text, &header)
	switch {
	case err == nil && header.Version == recordVersion && json.Unmarshal(text, record) == nil:
		return record, nil
	case !essential:
		return nil, nil
	case header.Version > recordVersion:
		return nil, fmt.Errorf("%s has version %d, which needs a newer dispatch", path, header.Version)
	}
	return nil, flawf("its publish record is damaged%s", vouchHint)
}

// writeRecord never makes the root, so that it cannot bring back one that was deleted.
func (st *Store) writeRecord(kind, name string, record any) error {
	text, err := json.Marshal(record)
	if err != nil {
		return err
	}
	path := st.recordPath(kind, name)
	folder := filepath.Dir(path)
	for _, dir := range []string{filepath.Dir(folder), folder} {
		if err := os.Mkdir(dir, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	// The umask decides, as it does for the saves, since a root may be a group's.
	draft, err := renameio.NewPendingFile(path, renameio.WithTempDir(folder), renameio.WithPermissions(0o666))
	if err != nil {
		return err
	}
	defer func() { _ = draft.Cleanup() }()
	if _, err := draft.Write(append(text, '\n')); err != nil {
		return err
	}
	return draft.CloseAtomicallyReplace()
}

// publish records a save that was found complete.
func (st *Store) publish(s *save, e evidence) error {
	record := publication{recordVersion, st.rule(), s.step, time.Now().UTC(), e.worldSize, e.guessed, s.files, 0, e.vouched, e.author}
	if s.time().Before(s.newest()) {
		record.Saved = s.time().UnixNano()
	}
	if err := st.writeRecord(publishedFolder, s.name, record); err != nil {
		return fmt.Errorf("cannot record that %s is complete: %w", s.name, err)
	}
	os.Remove(st.recordPath(begunFolder, s.name))
	return nil
}

// recordLeftover records what a save that was passed over holds, and returns the state to distrust.
func (st *Store) recordLeftover(s *save) ([]file, error) {
	record, _ := readRecord[beginning](st, begunFolder, s.name)
	record = cmp.Or(record, &beginning{Version: recordVersion})
	// Files that are half old and half new must not become the state that is trusted.
	if s.keeps(record.Leftover, st.framework.marker(s)) || slices.Equal(record.Leftover, s.files) {
		return record.Leftover, nil
	}
	record.Leftover = s.files
	return s.files, st.writeRecord(begunFolder, s.name, record)
}

func (st *Store) recordPassed(s *save) error {
	record, err := readRecord[beginning](st, begunFolder, s.name)
	if record = cmp.Or(record, &beginning{Version: recordVersion}); err != nil || slices.Equal(record.Passed, s.files) {
		return err
	}
	record.Passed = s.files
	return st.writeRecord(begunFolder, s.name, record)
}

// cacheTime is longer than NFS goes on saying that a new file does not exist.
const cacheTime = 5 * time.Minute

// forget drops the records of a save that has been deleted. It spares a fresh commit, which another
// node may have made of a save that this one cannot see yet, and which nothing could make again.
func (st *Store) forget(s *save) {
	if st.framework.traits().needsCommit {
		if info, err := freshStat(st.recordPath(publishedFolder, s.name)); err != nil || time.Since(info.ModTime()) < cacheTime {
			if absent(err) {
				st.forgetIfGone(s, begunFolder)
			}
			return
		}
	}
	st.forgetIfGone(s, begunFolder, publishedFolder)
}

func (st *Store) forgetIfGone(s *save, kinds ...string) {
	if _, err := os.Lstat(s.path); absent(err) {
		for _, kind := range kinds {
			os.Remove(st.recordPath(kind, s.name))
		}
	}
}

// publishedNames returns the saves that have a publication, whether or not they still exist.
func (st *Store) publishedNames() ([]string, error) {
	entries, err := os.ReadDir(filepath.Join(st.config.Root, stateFolder, publishedFolder))
	if err != nil && !absent(err) {
		return nil, fmt.Errorf("cannot list the publish records: %w", err)
	}
	var names []string
	for _, entry := range entries {
		escaped, hasPrefix := strings.CutPrefix(entry.Name(), recordPrefix)
		escaped, hasSuffix := strings.CutSuffix(escaped, recordSuffix)
		if name, err := url.PathUnescape(escaped); err == nil && hasPrefix && hasSuffix && filepath.IsLocal(name) {
			names = append(names, name)
		}
	}
	return names, nil
}
