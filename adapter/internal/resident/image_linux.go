package resident

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// seals mark an image as complete, and keep it so.
const seals = unix.F_SEAL_WRITE | unix.F_SEAL_SHRINK | unix.F_SEAL_GROW

// openImage returns the descriptor of a file in memory that holds the first size bytes of this program.
func openImage(size int64) (int, error) {
	program, err := os.Open("/proc/self/exe")
	if err != nil {
		return -1, err
	}
	defer program.Close()
	var stat unix.Stat_t
	if err := unix.Fstat(int(program.Fd()), &stat); err != nil {
		return -1, err
	}
	name := fmt.Sprintf("dispatch-%x-%x-%x-%x", stat.Dev, stat.Ino, stat.Mtim.Nano(), size)
	if image, ok := findImage(name); ok {
		return image, nil
	}
	image, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return -1, fmt.Errorf("cannot make a file in memory: %w", err)
	}
	if err := fill(image, io.NewSectionReader(program, 0, size)); err != nil {
		unix.Close(image)
		return -1, fmt.Errorf("cannot copy the program: %w", err)
	}
	return image, nil
}

func fill(image int, from io.Reader) error {
	writable, err := unix.FcntlInt(uintptr(image), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	to := os.NewFile(uintptr(writable), "the copy")
	defer to.Close()
	if _, err := io.Copy(to, from); err != nil {
		return err
	}
	_, err = unix.FcntlInt(uintptr(image), unix.F_ADD_SEALS, seals)
	return err
}

// findImage opens the image of another of this user's processes, which was started from the same folder.
func findImage(name string) (image int, ok bool) {
	own, _ := os.Readlink("/proc/self/exe")
	processes, _ := os.ReadDir("/proc")
	for _, process := range processes {
		dir := "/proc/" + process.Name()
		if program, err := os.Readlink(dir + "/exe"); err != nil || filepath.Dir(program) != filepath.Dir(own) {
			continue
		}
		descriptors, _ := os.ReadDir(dir + "/fd")
		for _, descriptor := range descriptors {
			path := dir + "/fd/" + descriptor.Name()
			if !names(path, name) {
				continue
			}
			if image, ok := openComplete(path, name); ok {
				return image, true
			}
		}
	}
	return -1, false
}

// names reports whether a descriptor's link in /proc leads to the image of that name.
func names(path, name string) bool {
	target, _ := os.Readlink(path)
	return strings.HasPrefix(target, "/memfd:"+name+" ")
}

// openComplete waits a moment for an image that is still being filled, since a node's processes start together.
func openComplete(path, name string) (image int, ok bool) {
	image, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return -1, false
	}
	var stat unix.Stat_t
	// The other process may have reused the descriptor meanwhile.
	trusted := names(fmt.Sprint("/proc/self/fd/", image), name) && unix.Fstat(image, &stat) == nil && int(stat.Uid) == os.Geteuid()
	for begun := time.Now(); trusted && time.Since(begun) < 2*time.Second; time.Sleep(20 * time.Millisecond) {
		if set, err := unix.FcntlInt(uintptr(image), unix.F_GET_SEALS, 0); err == nil && set&seals == seals {
			return image, true
		}
	}
	unix.Close(image)
	return -1, false
}
