package record

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/google/renameio/v2"
)

// Version is the format of the records that this program writes. Fields may be added within a version.
const Version = 1

// CachePatience is how long to wait for a file that another machine has written. It outlasts NFS's attribute cache.
const CachePatience = 75 * time.Second

// Versioned is part of every record.
type Versioned struct {
	Version int `json:"version"`
}

func (v *Versioned) versioned() *Versioned { return v }

// Record is a pointer to a struct that embeds Versioned.
type Record interface{ versioned() *Versioned }

// Encode returns a record's bytes, for Replace.
func Encode(r Record) ([]byte, error) {
	r.versioned().Version = Version
	data, err := json.MarshalIndent(r, "", " ")
	return append(data, '\n'), err
}

// Write stores a record. A reader sees the old one or the new one, whenever the writer dies.
func Write(path string, r Record) error {
	data, err := Encode(r)
	if err != nil {
		return err
	}
	return Replace(path, data)
}

// Replace gives a file new content in one step.
func Replace(path string, data []byte) error { return replaceFile(path, bytes.NewReader(data), 0o600) }

func replaceFile(path string, content io.Reader, mode fs.FileMode) error {
	draft, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithStaticPermissions(mode))
	if err != nil {
		return err
	}
	defer func() { _ = draft.Cleanup() }()
	if _, err := io.Copy(draft, content); err != nil {
		return err
	}
	return draft.CloseAtomicallyReplace()
}

// Remove removes a file. One that does not exist is no error.
func Remove(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Read loads a record.
func Read(path string, r Record) error {
	data, err := os.ReadFile(path)
	// On NFS a file that another machine replaces between the open and the read is gone.
	for try := 0; try < 5 && errors.Is(err, syscall.ESTALE); try++ {
		data, err = os.ReadFile(path)
	}
	if err != nil {
		return err
	}
	err = json.Unmarshal(data, r)
	switch version := r.versioned().Version; {
	case version > Version:
		return fmt.Errorf("cannot read %s: it has format %d; use a newer dispatch", path, version)
	case err != nil:
		return fmt.Errorf("%s is damaged: %w", path, err)
	case version < 1:
		return fmt.Errorf("%s is damaged: it has no version", path)
	}
	return nil
}

// Names lists a folder. One that does not exist is empty.
func Names(dir string) ([]string, error) {
	folder, err := openFresh(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer folder.Close()
	return folder.Readdirnames(-1)
}

// openFresh opens a folder that another machine may just have made. An NFS client goes on finding a name
// missing until it sees that the folder above has changed, and opening that folder makes it look.
func openFresh(dir string) (*os.File, error) {
	folder, err := os.Open(dir)
	if !errors.Is(err, fs.ErrNotExist) || filepath.Dir(dir) == dir {
		return folder, err
	}
	above, aboveErr := openFresh(filepath.Dir(dir))
	if aboveErr != nil {
		return nil, err
	}
	above.Close()
	return os.Open(dir)
}
