package task

import (
	"net"
	"os"

	"golang.org/x/sys/unix"
)

// peer returns the process at the other end, and whether it is this user's. Anyone on the node can connect to an abstract socket.
func peer(conn *net.UnixConn) (pid int, ours bool) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if other, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
				pid, ours = int(other.Pid), int(other.Uid) == os.Getuid()
			}
		})
	}
	return pid, ours
}
