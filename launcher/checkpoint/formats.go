package checkpoint

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// maxText bounds the JSON and text files that are read whole. It is above safetensors' own limit.
const maxText = 512 << 20

// holdsTensors reports whether a file of this name can be checked for truncation.
func holdsTensors(name string) bool {
	extensions := []string{".safetensors", ".pt", ".pth", ".ckpt", ".bin", ".npz", ".pth.tar"}
	return slices.ContainsFunc(extensions, func(extension string) bool { return strings.HasSuffix(name, extension) })
}

func tensorFiles(files []file) []file {
	return slices.DeleteFunc(slices.Clone(files), func(f file) bool { return !holdsTensors(f.Name) })
}

// A source remembers a failed read, which parsers would otherwise report as bad content.
type source struct {
	io.ReaderAt
	failure error
}

func (s *source) ReadAt(p []byte, offset int64) (int, error) {
	n, err := s.ReaderAt.ReadAt(p, offset)
	if err != nil && !errors.Is(err, io.EOF) {
		s.failure = err
	}
	return n, err
}

// parse runs parser on the content. Its error is a flaw unless a read failed.
func parse(name string, content io.ReaderAt, size int64, parser func(*io.SectionReader) error) error {
	from := &source{ReaderAt: content}
	err := parser(io.NewSectionReader(from, 0, size))
	switch {
	case from.failure != nil:
		return fmt.Errorf("cannot read a checkpoint: %w", from.failure)
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return flawf("%s is truncated", name)
	case err != nil:
		return flawf("%s %v", name, err)
	}
	return nil
}

// parse runs parser on one of the save's files. The parser's errors complete "NAME ...".
func (s *save) parse(name string, parser func(*io.SectionReader) error) error {
	full := filepath.Join(s.path, name)
	if name == "." {
		name = "the file"
	}
	f, err := os.Open(full)
	if absent(err) {
		return flawf("%s is missing", name)
	}
	if err != nil {
		return fmt.Errorf("cannot read a checkpoint: %w", err)
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return fmt.Errorf("cannot read a checkpoint: %w", err)
	}
	if !info.Mode().IsRegular() {
		return flawf("%s is not a file", name)
	}
	return parse(name, f, info.Size(), parser)
}

// intact checks those of files that hold tensors.
func (s *save) intact(files []file) error {
	return each(len(files), func(i int) error {
		name := path.Join(s.name, files[i].Name)
		switch {
		case strings.HasSuffix(name, ".pkl"): // torch.save's, or a plain pickle
			return s.parse(files[i].Name, checkIfZip)
		case !holdsTensors(name):
			return nil
		case strings.HasSuffix(name, ".safetensors"):
			return s.parse(files[i].Name, checkSafetensors)
		case strings.HasSuffix(name, ".bin"): // any bytes, or none, make a good .bin
			return s.parse(files[i].Name, checkIfZip)
		}
		return s.parse(files[i].Name, checkTorch)
	})
}

// selfEvident reports whether s is one file whose format shows if it is whole.
func (s *save) selfEvident() bool {
	if s.folder || !holdsTensors(s.name) {
		return false
	}
	var start []byte
	err := s.parse(".", func(r *io.SectionReader) (err error) {
		start, err = head(r, int64(len(zipMagic)))
		return err
	})
	return err == nil && (string(start) == zipMagic || strings.HasSuffix(s.name, ".safetensors"))
}

var (
	errEmpty  = errors.New("is empty")
	errZeroed = errors.New("starts with zeros, so its data never reached the disk")
)

const zipMagic = "PK\x03\x04"

func head(r *io.SectionReader, n int64) ([]byte, error) {
	start := make([]byte, min(n, r.Size()))
	if len(start) == 0 {
		return nil, nil
	}
	_, err := r.ReadAt(start, 0)
	return start, err
}

// checkTorch checks a file that torch.save wrote. The old format that is not a zip cannot be checked.
func checkTorch(r *io.SectionReader) error {
	start, err := head(r, 8)
	switch {
	case err != nil:
		return err
	case len(start) == 0:
		return errEmpty
	case len(bytes.Trim(start, "\x00")) == 0:
		return errZeroed
	}
	return checkIfZip(r)
}

func checkIfZip(r *io.SectionReader) error {
	start, err := head(r, int64(len(zipMagic)))
	if err != nil || len(start) == 0 || !strings.HasPrefix(zipMagic, string(start)) {
		return err
	}
	if err := checkZipEnd(r); err != nil {
		return err
	}
	return checkStorages(r)
}

// checkZipEnd requires the file to end with an end record whose directory lies right before it.
func checkZipEnd(r *io.SectionReader) error {
	const endSize, locatorSize, end64Size = 22, 20, 56
	tail := make([]byte, min(r.Size(), endSize+locatorSize+end64Size))
	if len(tail) < endSize {
		return io.ErrUnexpectedEOF
	}
	if _, err := r.ReadAt(tail, r.Size()-int64(len(tail))); err != nil {
		return err
	}
	end := tail[len(tail)-endSize:]
	if string(end[:4]) != "PK\x05\x06" {
		return io.ErrUnexpectedEOF
	}
	le := binary.LittleEndian
	total := uint64(le.Uint32(end[12:])) + uint64(le.Uint32(end[16:])) + endSize
	if len(tail) == endSize+locatorSize+end64Size && string(tail[:4]) == "PK\x06\x06" {
		total = le.Uint64(tail[40:]) + le.Uint64(tail[48:]) + uint64(len(tail))
	}
	if total != uint64(r.Size()) {
		return io.ErrUnexpectedEOF
	}
	return nil
}

// scanTorch visits the pickle in a torch zip, and returns the zip's entries without their top folder.
// A zip without a pickle is no error.
func scanTorch(r *io.SectionReader, visit func(token) bool) (entries map[string]bool, err error) {
	archive, err := zip.NewReader(r, r.Size())
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		return nil, errors.New("is a damaged zip")
	}
	entries = map[string]bool{}
	for _, entry := range archive.File {
		_, name, _ := strings.Cut(entry.Name, "/")
		entries[name] = true
		if name != "data.pkl" || entry.Method != zip.Store {
			continue
		}
		// Raw, because torch can be told not to compute checksums.
		content, err := entry.OpenRaw()
		if err != nil {
			return nil, errors.New("is a damaged zip")
		}
		if err := scanPickle(content, visit); err != nil && !errors.Is(err, errNotPickle) {
			return nil, err
		}
	}
	return entries, nil
}

// checkStorages finds what an exception inside torch.save leaves: a sound zip that lacks some of the
// tensors that its pickle refers to.
func checkStorages(r *io.SectionReader) error {
	var keys []string
	var key string
	entries, err := scanTorch(r, func(t token) bool {
		switch {
		case t.kind == tokenMark:
			key = ""
		case t.kind == tokenText && t.text != "" && strings.Trim(t.text, digits) == "":
			key = t.text
		case t.kind == tokenPersistentID && key != "":
			keys = append(keys, key)
		}
		return true
	})
	if err != nil {
		return err
	}
	// torch.package and TorchScript keep their tensors elsewhere, and always have code or constants.
	if entries["constants.pkl"] || entries[".data/extern_modules"] {
		return nil
	}
	if slices.ContainsFunc(keys, func(key string) bool { return !entries["data/"+key] }) {
		return errors.New("lacks some of its tensors, because torch.save was interrupted")
	}
	return nil
}

// checkSafetensors requires the header and the data that it describes to add up to the file's size.
func checkSafetensors(r *io.SectionReader) error {
	if r.Size() == 0 {
		return errEmpty
	}
	var length uint64
	if err := binary.Read(r, binary.LittleEndian, &length); err != nil {
		return err
	}
	if length == 0 {
		return errZeroed
	}
	if length > uint64(r.Size()-8) {
		return io.ErrUnexpectedEOF
	}
	var header map[string]json.RawMessage
	if decodeJSON(&header)(io.NewSectionReader(r, 8, int64(length))) != nil {
		return errors.New("has a damaged header")
	}
	delete(header, "__metadata__")
	var end uint64
	for _, raw := range header {
		var tensor struct {
			Offsets [2]uint64 `json:"data_offsets"`
		}
		if json.Unmarshal(raw, &tensor) != nil {
			return errors.New("has a damaged header")
		}
		end = max(end, tensor.Offsets[1])
	}
	switch data := uint64(r.Size()-8) - length; {
	case data < end:
		return io.ErrUnexpectedEOF
	case data > end:
		return errors.New("is longer than its header says")
	}
	return nil
}

func readText(into *[]byte) func(*io.SectionReader) error {
	return func(r *io.SectionReader) (err error) {
		switch {
		case r.Size() == 0:
			return errEmpty
		case r.Size() > maxText:
			return fmt.Errorf("is larger than %d MiB", maxText>>20)
		}
		*into, err = head(r, maxText)
		return err
	}
}

// decodeJSON returns a parser for JSON as Python writes it, with NaN and Infinity among the numbers.
func decodeJSON(into any) func(*io.SectionReader) error {
	return func(r *io.SectionReader) error {
		var text []byte
		if err := readText(&text)(r); err != nil {
			return err
		}
		if !json.Valid(text) {
			text = bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("NaN"), []byte("0")), []byte("Infinity"), []byte("0"))
		}
		if json.Unmarshal(text, into) != nil {
			return errors.New("is truncated or not the expected JSON")
		}
		return nil
	}
}
