package gpu

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

var (
	errSilent = errors.New("no answer")
	// errKilled is the work of somebody else, such as the kernel when memory is short.
	errKilled = errors.New("it was killed")
)

// A probe is the child process, as the agent sees it. Nothing here waits for it to exit.
type probe struct {
	process  *os.Process
	requests *os.File
	lines    chan []byte
	ended    chan error // gets the cause of death, after lines is closed
	greeted  bool
	// asked says that a reading is still to come, and answered that one has come before.
	asked, answered bool
	interval        time.Duration
}

func startProbe(argv []string) (*probe, error) {
	var ends [3][2]*os.File // requests, answers and output; the read end first
	var err error
	for i := range ends {
		if err == nil {
			ends[i][0], ends[i][1], err = os.Pipe()
		}
	}
	defer closeAll(ends[0][0], ends[1][1], ends[2][1])
	cmd := exec.Command(argv[0], argv[1:]...)
	if argv[0] == self {
		cmd.Args[0] = "dispatch"
	}
	cmd.Stdin, cmd.ExtraFiles, cmd.Stderr = ends[0][0], []*os.File{ends[1][1]}, ends[2][1]
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	// The driver's own symbols are bound lazily on purpose, and a crash needs no core file or long trace.
	cmd.Env = append(os.Environ(), "LD_BIND_NOW=", "GOTRACEBACK=none", "GOMAXPROCS=2")
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		closeAll(ends[0][1], ends[1][0], ends[2][0])
		return nil, err
	}
	p := &probe{process: cmd.Process, requests: ends[0][1], lines: make(chan []byte, 16), ended: make(chan error, 1)}
	lastWords := make(chan string, 1)
	go func() {
		defer ends[2][0].Close()
		start, _ := io.ReadAll(io.LimitReader(ends[2][0], 200))
		_, _ = io.Copy(io.Discard, ends[2][0])
		line, _, _ := strings.Cut(strings.TrimSpace(string(start)), "\n")
		lastWords <- line
	}()
	go func() {
		defer ends[1][0].Close()
		for from := bufio.NewReader(ends[1][0]); ; {
			line, err := from.ReadBytes('\n')
			if err != nil {
				break
			}
			select {
			case p.lines <- line:
			default: // nobody asked for it
			}
		}
		close(p.lines)
		_ = cmd.Wait()
		p.ended <- causeOfDeath(cmd.ProcessState, <-lastWords)
	}()
	return p, nil
}

func closeAll(files ...*os.File) {
	for _, f := range files {
		f.Close()
	}
}

// causeOfDeath tells a crash from a kill. state is nil if the agent's reaper collected the probe, and
// then the last words decide: Go has some for every crash.
func causeOfDeath(state *os.ProcessState, lastWords string) error {
	if state != nil {
		status := state.Sys().(syscall.WaitStatus)
		switch status.Signal() {
		case syscall.SIGKILL, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGUSR1, syscall.SIGUSR2:
			return errKilled
		}
		if lastWords == "" {
			lastWords = state.String()
		}
	}
	if lastWords == "" {
		return errKilled
	}
	return errors.New(lastWords)
}

// read asks for a reading, and gives each of the driver's calls this much patience. After errSilent the next
// read waits on for the same answer. After any other error the probe is of no more use.
func (p *probe) read(ctx context.Context, patience time.Duration) (reading, error) {
	if !p.greeted {
		var hello greeting
		if err := p.receive(ctx, max(patience, defaultTimeout), &hello); err != nil {
			return reading{}, err
		}
		p.greeted, p.interval = true, hello.Interval
	}
	if !p.answered {
		// The first reading starts the driver, which takes seconds for each GPU without persistence mode.
		patience *= 2
	}
	if !p.asked {
		_, _ = p.requests.Write([]byte{0}) // if it is dead, receive says why
		p.asked = true
	}
	for {
		var r reading
		if err := p.receive(ctx, patience, &r); err != nil {
			return reading{}, err
		}
		if !r.Working {
			p.asked, p.answered = false, true
			return r, nil
		}
	}
}

func (p *probe) receive(ctx context.Context, patience time.Duration, message any) error {
	// Patience is spent in slices, so that the hours for which a job is suspended count as one.
	const slices = 10
	ticker := time.NewTicker(max(patience/slices, time.Millisecond))
	defer ticker.Stop()
	lines, ended := p.lines, (chan error)(nil)
	for spent := 0; spent < slices; {
		select {
		case line, ok := <-lines:
			if ok {
				return json.Unmarshal(line, message)
			}
			lines, ended = nil, p.ended
		case err := <-ended:
			return err
		case <-ticker.C:
			spent++
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return fmt.Errorf("%w in %v", errSilent, patience)
}

// abandon ends the probe if anything can. Closing its input makes it kill its whole group, which
// matters for nvidia-smi; the signal is for a probe that is too far gone to notice.
func (p *probe) abandon() {
	p.requests.Close()
	time.AfterFunc(time.Second, func() { _ = p.process.Kill() })
}
