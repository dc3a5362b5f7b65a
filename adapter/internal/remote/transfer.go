package remote

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"dispatch-slurm/adapter/internal/run/snapshot"
)

// draftPrefix starts the name of a file that has not arrived whole.
const draftPrefix = ".dispatch-"

var errVanished = errors.New("it was removed before it was sent")

// sendFiles sends the content of each file as it is now, whatever size it was listed with.
func sendFiles(w *wire, paths []string, progress io.Writer) error {
	buffer := make([]byte, chunkSize)
	for _, path := range paths {
		if err := sendFile(w, path, buffer, progress); err != nil {
			return err
		}
	}
	return w.send(message{Kind: answer})
}

func sendFile(w *wire, path string, buffer []byte, progress io.Writer) error {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return w.enqueue(message{Kind: vanished})
	} else if err != nil {
		return err
	}
	defer file.Close()
	for {
		n, err := io.ReadFull(file, buffer)
		_, _ = progress.Write(buffer[:n]) // it cannot fail
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return w.enqueue(message{Kind: lastPart, Data: buffer[:n]})
		} else if err != nil {
			return err
		} else if err := w.enqueue(message{Kind: chunk, Data: buffer}); err != nil {
			return err
		}
	}
}

// A receiver puts files under its root, and nowhere else, whatever their names and the symbolic links on their way.
type receiver struct {
	root     *os.Root
	next     func() (message, error)
	progress io.Writer
}

// receive puts a file, a folder or a link in place in one step, and returns the size that has arrived.
func (r *receiver) receive(f snapshot.File) (size int64, err error) {
	if f.Mode.IsDir() {
		return 0, r.root.MkdirAll(f.Name, 0o777)
	}
	draft := filepath.Join(filepath.Dir(f.Name), draftPrefix+rand.Text())
	if err := r.root.MkdirAll(filepath.Dir(f.Name), 0o777); err != nil {
		return 0, err
	}
	if f.Mode.IsRegular() {
		size, err = r.write(draft, f)
	} else {
		err = r.root.Symlink(f.Link, draft)
	}
	if err == nil {
		err = r.root.Rename(draft, f.Name)
	}
	if err != nil {
		_ = r.root.Remove(draft) // it may not exist
	}
	return size, err
}

func (r *receiver) write(draft string, f snapshot.File) (size int64, err error) {
	file, err := r.root.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, f.Mode.Perm())
	if err != nil {
		return 0, err
	}
	defer file.Close()
	for m := (message{}); m.Kind != lastPart; size += int64(len(m.Data)) {
		if m, err = r.next(); err != nil {
			return 0, err
		} else if m.Kind == vanished {
			return 0, errVanished
		} else if m.Kind != chunk && m.Kind != lastPart {
			return 0, m.unexpected()
		}
		if _, err := io.MultiWriter(file, r.progress).Write(m.Data); err != nil {
			return 0, err
		}
	}
	return size, cmp.Or(file.Close(), r.root.Chtimes(draft, time.Time{}, time.Unix(0, f.Time)))
}

// end takes the message that follows the last file.
func (r *receiver) end() error {
	m, err := r.next()
	if err == nil && m.Kind != answer {
		return m.unexpected()
	}
	return err
}

// look describes what is at a path, or returns nil.
func look(dir, name string) *snapshot.File {
	f, err := snapshot.Describe(dir, name)
	if err != nil {
		return nil
	}
	return &f
}

// isCopyOf reports whether there is what receive made of f.
func isCopyOf(there, f *snapshot.File) bool {
	switch {
	case there == nil || f == nil || there.Mode.Type() != f.Mode.Type():
		return false
	case !f.Mode.IsRegular():
		return there.Link == f.Link
	}
	// Some file systems round times down, Lustre to the second.
	rounded := there.Time%int64(time.Microsecond) == 0 && there.Time/int64(time.Second) == f.Time/int64(time.Second)
	return there.Size == f.Size && (there.Time == f.Time || rounded)
}
