//go:build !linux

package task

import "net"

// peer trusts nobody: jobs run only on Linux.
func peer(*net.UnixConn) (pid int, ours bool) { return 0, false }
