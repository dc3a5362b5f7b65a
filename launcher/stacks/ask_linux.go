package stacks

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"dispatch-slurm/launcher/internal/proc"
)

// These are the hook's signals; see python/_dispatch_stacks.py.
const askSignal, forceSignal unix.Signal = 59, 58

const (
	// samples are taken sampleGap apart, so that a loop shows as one even if it spends most of its time on one line.
	samples   = 16
	sampleGap = 20 * time.Millisecond
	// answerTime bounds the wait for one sample, and sampleTime that for all of them.
	answerTime, sampleTime = 8 * time.Second, 3 * time.Second
	// refusals is how often the hook must have woken in vain, as it does every 5 ms while it waits for the interpreter's
	// lock, before it is sure that no Python code is running. Only then is it safe to read the stacks without the lock.
	refusals = 200
)

// hookThread is the hook's thread in one process.
type hookThread struct {
	pid, tid int
	pipe     *os.File
}

// ask returns samples of a process's stacks and the id of its hook's thread, or nothing if it has no hook.
func ask(pid int) (dumps []dump, tid int) {
	h := findHook(pid)
	if h == nil {
		return nil, 0
	}
	defer h.pipe.Close()
	if !h.lock() {
		return nil, h.tid
	}
	h.read(time.Millisecond) // what an earlier look has left
	for began := time.Now(); len(dumps) < samples && time.Since(began) < sampleTime; time.Sleep(sampleGap) {
		text, forced := h.sample()
		d := parseDump(text)
		if len(d.main()) > 0 {
			dumps = append(dumps, d)
		}
		if forced || len(d.main()) == 0 {
			break
		}
	}
	return dumps, h.tid
}

func findHook(pid int) *hookThread {
	threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
	for _, thread := range threads {
		tid, _ := strconv.Atoi(thread.Name())
		var fd, inode uint64
		if _, err := fmt.Sscanf(readTask(pid, tid, "comm"), "stacks:%3x%5x", &fd, &inode); err != nil {
			continue
		}
		// The program may have closed the pipe, and opened a file of its own under that number.
		path := fmt.Sprintf("/proc/%d/fd/%d", pid, fd)
		target, _ := os.Readlink(path)
		var actual uint64
		if _, err := fmt.Sscanf(target, "pipe:[%d]", &actual); err != nil || actual&0xfffff != inode {
			return nil
		}
		pipe, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
		if err != nil {
			return nil
		}
		return &hookThread{pid, tid, pipe}
	}
	return nil
}

// lock keeps two looks, such as a user's and the supervisor's, from reading each other's answers.
func (h *hookThread) lock() bool {
	raw, err := h.pipe.SyscallConn()
	if err != nil {
		return false
	}
	for began := time.Now(); time.Since(began) < answerTime; time.Sleep(sampleGap) {
		_ = raw.Control(func(fd uintptr) { err = unix.Flock(int(fd), unix.LOCK_EX|unix.LOCK_NB) })
		if !errors.Is(err, unix.EWOULDBLOCK) {
			return true
		}
	}
	return false
}

// sample returns one dump's text, or "".
func (h *hookThread) sample() (text string, forced bool) {
	woken := h.wakings()
	if unix.Tgkill(h.pid, h.tid, askSignal) != nil {
		return "", false
	}
	var answer []byte
	for began := time.Now(); time.Since(began) < answerTime; {
		more, open := h.read(100 * time.Millisecond)
		answer = append(answer, more...)
		switch {
		case isComplete(answer), forced && len(answer) > 0 && len(more) == 0:
			return string(answer), forced
		case !open:
			return "", false
		case !forced && len(answer) == 0 && h.wakings()-woken >= refusals:
			if forced = true; !h.force() {
				return "", false
			}
		}
	}
	return "", false
}

func isComplete(answer []byte) bool {
	return bytes.Contains(answer, []byte("\nend ")) && bytes.HasSuffix(answer, []byte("\n"))
}

// read returns what arrives within patience, or as soon as that is a whole dump. open is false if the process has ended.
func (h *hookThread) read(patience time.Duration) (text []byte, open bool) {
	_ = h.pipe.SetReadDeadline(time.Now().Add(patience))
	buffer := make([]byte, 16<<10)
	for !isComplete(text) {
		n, err := h.pipe.Read(buffer)
		if text = append(text, buffer[:n]...); err != nil {
			return text, os.IsTimeout(err)
		}
		time.Sleep(time.Millisecond) // faulthandler writes a word at a time
	}
	return text, true
}

func (h *hookThread) wakings() int64 {
	return number(readTask(h.pid, h.tid, "status"), "voluntary_ctxt_switches")
}

// force has faulthandler write the stacks, unless the program has removed its handler: the signal would then kill it.
func (h *hookThread) force() bool {
	caught, _ := strconv.ParseUint(field(readTask(h.pid, h.tid, "status"), "SigCgt"), 16, 64)
	return proc.Signals(caught).Has(forceSignal) && unix.Tgkill(h.pid, h.tid, forceSignal) == nil
}
