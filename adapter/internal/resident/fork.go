package resident

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// BeforeFork waits for whatever a child that was started now would wait for.
//
// A child closes its copies of this process's files, and on NFS each close waits until all that was written to the file
// has been stored. Go cannot interrupt a fork, so a server that hangs would freeze every goroutine. Closing a copy
// here holds up only the caller.
func BeforeFork() {
	descriptors, _ := os.ReadDir("/proc/self/fd") // only Linux has it, and only Linux runs jobs
	for _, descriptor := range descriptors {
		number, _ := strconv.Atoi(descriptor.Name())
		if copied, err := unix.FcntlInt(uintptr(number), unix.F_DUPFD_CLOEXEC, 0); err == nil {
			unix.Close(copied)
		}
	}
}
