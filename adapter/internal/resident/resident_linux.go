package resident

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Keep returns when no page of this program can have to be read from its file again. After a failure the
// program runs on as it did before.
func Keep() error {
	segments, err := ownSegments()
	if err != nil {
		return err
	}
	var size int64
	for _, s := range segments {
		if s.isPristine() {
			size = max(size, s.offset+int64(s.size))
		}
	}
	image, err := openImage(size)
	if err != nil {
		return err
	}
	// image stays open, for other processes to find.
	for _, s := range segments {
		if s.isPristine() {
			err = errors.Join(err, s.replace(image))
		} else {
			err = errors.Join(err, s.privatize())
		}
	}
	return err
}

// segment is one mapping of the program's file.
type segment struct {
	start, size uintptr
	protection  int
	offset      int64
	file        string // its device and inode
	// changed says that some of its pages differ from the file's, as the dynamic linker's tables do.
	changed bool
}

func (s segment) isPristine() bool { return !s.changed && s.protection&unix.PROT_WRITE == 0 }

func ownSegments() ([]segment, error) {
	smaps, err := os.Open("/proc/self/smaps")
	if err != nil {
		return nil, err
	}
	defer smaps.Close()
	var all []segment
	for lines := bufio.NewScanner(smaps); lines.Scan(); {
		label, rest, _ := strings.Cut(lines.Text(), " ")
		switch {
		case label == "Anonymous:", label == "Swap:":
			all[len(all)-1].changed = all[len(all)-1].changed || strings.TrimSpace(rest) != "0 kB"
		case !strings.HasSuffix(label, ":"):
			s, err := parseSegment(lines.Text())
			if err != nil {
				return nil, err
			}
			all = append(all, s)
		}
	}
	code := reflect.ValueOf(Keep).Pointer()
	text := slices.IndexFunc(all, func(s segment) bool { return s.start <= code && code < s.start+s.size })
	if text < 0 {
		return nil, errors.New("/proc/self/smaps does not list this program")
	}
	program := all[text].file
	return slices.DeleteFunc(all, func(s segment) bool { return s.file != program || s.protection == 0 }), nil
}

func parseSegment(line string) (s segment, err error) {
	var end uintptr
	var permissions, device, inode string
	if _, err := fmt.Sscanf(line, "%x-%x %s %x %s %s", &s.start, &end, &permissions, &s.offset, &device, &inode); err != nil {
		return s, fmt.Errorf("cannot read the mapping %q: %w", line, err)
	}
	s.size, s.file = end-s.start, device+" "+inode
	for letter, bit := range map[string]int{"r": unix.PROT_READ, "w": unix.PROT_WRITE, "x": unix.PROT_EXEC} {
		if strings.Contains(permissions, letter) {
			s.protection |= bit
		}
	}
	return s, nil
}

// address points outside Go's heap, so the collector has no interest in it.
func (s segment) address() unsafe.Pointer { return unsafe.Add(nil, s.start) }

// replace maps the same bytes from image in the segment's place. Other threads see one mapping or the other.
func (s segment) replace(image int) error {
	// A fixed mapping that fails may leave a hole, so whatever the system forbids must fail elsewhere first.
	trial, err := unix.Mmap(image, s.offset, int(s.size), s.protection, unix.MAP_PRIVATE)
	if err != nil {
		return fmt.Errorf("cannot map the copy: %w", err)
	}
	_ = unix.Munmap(trial)
	_, err = unix.MmapPtr(image, s.offset, s.address(), s.size, s.protection, unix.MAP_PRIVATE|unix.MAP_FIXED)
	return err
}

// privatize writes to every page without changing it, which gives this process a copy of its own.
//
//go:norace
//go:nocheckptr
func (s segment) privatize() error {
	memory := unsafe.Slice((*byte)(s.address()), s.size)
	if err := unix.Mprotect(memory, s.protection|unix.PROT_WRITE); err != nil {
		return fmt.Errorf("cannot copy the program's data: %w", err)
	}
	if unix.Madvise(memory, unix.MADV_POPULATE_WRITE) != nil { // new in Linux 5.14
		for page := 0; page < len(memory); page += os.Getpagesize() {
			atomic.AddUint32((*uint32)(unsafe.Pointer(&memory[page])), 0)
		}
	}
	return unix.Mprotect(memory, s.protection)
}
