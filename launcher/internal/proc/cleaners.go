package proc

import (
	"strings"
	"syscall"
	"time"
)

// cleanerTime is how long a cleaner is spared once the killing has begun. It needs some milliseconds.
const cleanerTime = 2 * time.Second

// isCleaner reports whether p only waits for its program to die, and then removes the shared memory and
// semaphores that it has left. Were it killed too, their names would be taken in the next attempt.
func (p Process) isCleaner() bool {
	if p.Name == "torch_shm_manag" {
		return true
	}
	// Python's resource tracker ignores both. Reading any other's arguments could hang with the process.
	if !p.Ignored.Has(syscall.SIGINT) || !p.Ignored.Has(syscall.SIGTERM) {
		return false
	}
	return strings.Contains(strings.Join(p.arguments(), " "), ".resource_tracker import main")
}

// Kill kills p as part of a killing that has gone on for elapsed, unless it is a cleaner that still has time.
func (p Process) Kill(elapsed time.Duration) {
	sig := syscall.SIGKILL
	if elapsed < cleanerTime && p.isCleaner() {
		sig = syscall.SIGCONT // it may have been held
	}
	_ = syscall.Kill(p.PID, sig) // it may have just ended
}

// KillGroup kills the process group that pid leads, but for its cleaners. The table must be recent, and a [Sweep]
// must follow.
func (t Table) KillGroup(pid int) {
	var doomed []int
	spares := false
	for _, children := range t {
		for _, p := range children {
			switch {
			case p.Group != pid:
			case p.isCleaner():
				spares = true
			default:
				doomed = append(doomed, p.PID)
			}
		}
	}
	if !spares {
		doomed = []int{-pid}
	}
	for _, target := range doomed {
		_ = syscall.Kill(target, syscall.SIGKILL)
	}
}
