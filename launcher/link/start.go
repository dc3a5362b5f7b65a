package link

import (
	"errors"
	"syscall"
)

// ReasonForNoStart says why an attempt ends whose program could not be started. It is BadConfig if every try would fail
// in the same way, and WorkerFailed if the program may only have met a full node, a failing disk or its own rebuild.
func ReasonForNoStart(err error) Reason {
	errno, fromSystem := errors.AsType[syscall.Errno](err)
	if !fromSystem { // as for a name that is not on PATH
		return BadConfig
	}
	switch errno {
	case syscall.ENOENT, syscall.ENOTDIR, syscall.EISDIR, syscall.ELOOP, syscall.ENAMETOOLONG,
		syscall.EACCES, syscall.EPERM, syscall.ENOEXEC, syscall.E2BIG, syscall.EINVAL:
		return BadConfig
	default:
		return WorkerFailed
	}
}
