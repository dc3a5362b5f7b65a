package output

import (
	"io"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// intake reads a pipe from os.Pipe.
type intake struct {
	*os.File
	relay []int // the ends of a second pipe, which is empty between reads
}

// widen lets the pipe hold a megabyte, if the system allows it.
func (in *intake) widen() {
	if raw, err := in.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, 1<<20) })
	}
}

// startRelay has later reads go through a second pipe. The kernel locks a pipe while it copies from it, which
// holds the writer up, but it passes bytes from pipe to pipe without a copy.
func (in *intake) startRelay() {
	ends := make([]int, 2)
	if in.relay != nil || unix.Pipe2(ends, unix.O_CLOEXEC|unix.O_NONBLOCK) != nil {
		return
	}
	in.relay = ends
	if _, err := unix.FcntlInt(uintptr(ends[0]), unix.F_SETPIPE_SZ, spoolSize); err != nil {
		in.stopRelay()
	}
}

// stopRelay is final.
func (in *intake) stopRelay() {
	for _, fd := range in.relay {
		unix.Close(fd)
	}
	in.relay = []int{}
}

// Read keeps the system calls, which cannot block, from Go's scheduler: that would wake its monitor thread for
// every line, at more than the cost of the line.
func (in *intake) Read(buffer []byte) (int, error) {
	raw, err := in.SyscallConn()
	if err != nil {
		return 0, err
	}
	var n uintptr
	var errno syscall.Errno
	err = raw.Read(func(fd uintptr) bool {
		if len(in.relay) > 0 {
			moved, _, failure := unix.RawSyscall6(unix.SYS_SPLICE, fd, 0, uintptr(in.relay[1]), 0, uintptr(len(buffer)), unix.SPLICE_F_NONBLOCK)
			if failure == 0 && moved > 0 {
				fd = uintptr(in.relay[0])
			}
		}
		n, _, errno = unix.RawSyscall(unix.SYS_READ, fd, uintptr(unsafe.Pointer(&buffer[0])), uintptr(len(buffer)))
		return errno != unix.EAGAIN
	})
	switch {
	case err != nil:
		return 0, err
	case errno != 0:
		return 0, errno
	case n == 0:
		return 0, io.EOF
	}
	return int(n), nil
}
