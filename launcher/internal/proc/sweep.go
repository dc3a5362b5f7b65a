package proc

import (
	"os"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Workers have sessions of their own, and no process can join another's session. So a child in this
// process's session is one of its own helpers, which whoever started it will wait for.
func (t Table) strangers() []Process {
	session, _ := unix.Getsid(0)
	var found []Process
	for _, child := range t[os.Getpid()] {
		if child.Session != session {
			found = append(found, child)
		}
	}
	return found
}

// Reap collects the adopted processes that have ended, except those for which awaited is true.
func Reap(awaited func(pid int) bool) {
	for _, child := range Snapshot().strangers() {
		if child.Zombie && !awaited(child.PID) {
			_, _ = syscall.Wait4(child.PID, nil, syscall.WNOHANG, nil)
		}
	}
}

// Hold stops every descendant outside this process's session, or with false continues them.
func Hold(stop bool) {
	sig := syscall.SIGCONT
	if stop {
		sig = syscall.SIGSTOP
	}
	table := Snapshot()
	var all []Process
	for _, child := range table.strangers() {
		all = append(append(all, child), table.Descendants(child.PID)...)
	}
	// An agent is stopped before its workers and continued after them, so it never runs while they are held for it.
	if !stop {
		slices.Reverse(all)
	}
	// A signal to the group reaches what has been born since the snapshot.
	signalled := map[int]bool{}
	for _, p := range all {
		if !signalled[p.Group] && p.Group > 1 {
			signalled[p.Group] = true
			_ = syscall.Kill(-p.Group, sig)
		}
	}
}

// Sweep kills every descendant outside this process's session, and returns those that are still
// there after patience. Cleaners get a moment first. It relies on [AdoptOrphans]: whatever is left, its
// topmost ancestor is a child.
func Sweep(patience time.Duration, awaited func(pid int) bool) []Process {
	begun := time.Now()
	for pause := time.Millisecond; hasChildren(); pause = min(2*pause, 100*time.Millisecond) {
		table := Snapshot()
		left := table.strangers()
		if len(left) == 0 || time.Since(begun) > patience {
			return left
		}
		for _, child := range left {
			for _, p := range append([]Process{child}, table.Descendants(child.PID)...) {
				p.Kill(time.Since(begun))
			}
		}
		time.Sleep(pause)
		for _, child := range left {
			if !awaited(child.PID) {
				_, _ = syscall.Wait4(child.PID, nil, syscall.WNOHANG, nil)
			}
		}
	}
	return nil
}
