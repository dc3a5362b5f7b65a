package remote

import (
	"fmt"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"github.com/creack/pty"
	"golang.org/x/term"
)

const (
	// orphanLimit is how long a command may take to finish once its connection has gone.
	orphanLimit = 10 * time.Minute
	// lingerLimit is how long to wait for output from what a command has left running.
	lingerLimit = time.Second
)

// A child is the ordinary command that a relay runs.
type child struct {
	cmd *exec.Cmd
	// input leads to its standard input, and screen to its standard output if that is a terminal.
	input, screen *os.File
	// theirs are its own ends of pipes and terminals.
	theirs []*os.File
	// output is closed once nothing more can come.
	output  chan message
	sources sync.WaitGroup
}

// run runs a command and relays for it. Should the connection end, the command goes on until it has queued its run or ended.
func (r *relay) run(s *start) error {
	unclaim := func() {}
	if suffix := s.Errand.Sent.Suffix; suffix != "" {
		var err error
		if unclaim, err = claimSubmit(r.home, suffix); err != nil {
			return err
		}
	}
	defer unclaim()
	c, err := startChild(s)
	if err != nil {
		return fmt.Errorf("cannot run the command on the cluster: %w", err)
	}
	lost, ended := make(chan struct{}), make(chan int, 1)
	go func() { c.obey(r.wire); close(lost) }()
	go func() { ended <- c.wait() }()
	var hangUp, giveUp <-chan time.Time
	code, disposable := -1, s.Disposable
	for output := c.output; output != nil || code < 0; {
		select {
		case m, more := <-output:
			if !more {
				output = nil
				break
			}
			if m.Kind == queued {
				unclaim()
				if disposable = true; hangUp != nil {
					hangUp = time.After(0)
				}
			}
			_ = r.send(m) // obey notices the loss
		case <-lost:
			if lost, hangUp = nil, time.After(orphanLimit); disposable {
				hangUp = time.After(0)
			}
		case <-hangUp:
			c.signal(syscall.SIGHUP)
		case code = <-ended:
			lost, hangUp = nil, nil
		case <-giveUp:
			output = nil
		}
		if code >= 0 {
			giveUp = time.After(lingerLimit)
		}
	}
	return r.send(message{Kind: exited, Code: code})
}

func startChild(s *start) (*child, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	c := &child{cmd: exec.Command(self, s.Args...), output: make(chan message)}
	defer func() {
		for _, file := range c.theirs {
			file.Close()
		}
	}()
	c.cmd.Dir = s.Dir
	c.cmd.Env = append(append(c.cmd.Environ(), s.Env...), relayVariable+"="+errandWaiting)
	c.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: s.Interactive}
	if err := c.connectStreams(s); err != nil {
		return nil, err
	}
	if err := c.connectErrand(&s.Errand); err != nil {
		return nil, err
	}
	go func() { c.sources.Wait(); close(c.output) }()
	return c, c.cmd.Start()
}

func (c *child) connectStreams(s *start) error {
	ours, theirs, err := c.stream(stdout, s.Stdout, !s.Interactive)
	if err != nil {
		return err
	}
	if c.cmd.Stdout, c.cmd.Stderr = theirs, theirs; s.Stdout != nil {
		c.screen = ours
	}
	switch {
	case s.Interactive:
		c.input, c.cmd.Stdin = ours, theirs
	case s.Input:
		if theirs, c.input, err = os.Pipe(); err != nil {
			return err
		}
		c.cmd.Stdin, c.theirs = theirs, append(c.theirs, theirs)
	}
	// On one terminal, the two keep their order.
	if s.Stdout == nil || s.Stderr == nil {
		_, c.cmd.Stderr, err = c.stream(stderr, s.Stderr, true)
	}
	return err
}

// stream makes a pipe, or a terminal if it has a size, and relays what is written to it. A raw terminal leaves
// newlines to the laptop's.
func (c *child) stream(as kind, size *window, raw bool) (ours, theirs *os.File, err error) {
	if size == nil {
		ours, theirs, err = os.Pipe()
	} else if ours, theirs, err = pty.Open(); err == nil {
		if err = resize(ours, size); err == nil && raw {
			_, err = term.MakeRaw(int(theirs.Fd()))
		}
	}
	if err != nil {
		return nil, nil, err
	}
	c.theirs = append(c.theirs, theirs)
	c.sources.Go(func() {
		for {
			data := make([]byte, chunkSize)
			n, err := ours.Read(data)
			if err != nil {
				return
			}
			c.output <- message{Kind: as, Data: data[:n]}
		}
	})
	return ours, theirs, nil
}

func resize(terminal *os.File, size *window) error {
	return pty.Setsize(terminal, &pty.Winsize{Cols: uint16(size.Columns), Rows: uint16(size.Rows)})
}

// connectErrand hands the command its errand, and relays its reports. Each is acknowledged, so that what the command
// prints next cannot overtake it.
func (c *child) connectErrand(errand *Errand) error {
	theirInput, to, err := os.Pipe()
	if err != nil {
		return err
	}
	from, theirOutput, err := os.Pipe()
	if err != nil {
		return err
	}
	c.cmd.ExtraFiles, c.theirs = []*os.File{theirInput, theirOutput}, append(c.theirs, theirInput, theirOutput)
	c.sources.Go(func() {
		w := newWire(from, to)
		for reply := (message{Kind: answer, Errand: errand}); w.send(reply) == nil; reply.Errand = nil {
			m, err := w.receive()
			if err != nil {
				return
			}
			c.output <- m
		}
	})
	return nil
}

// obey passes on what the laptop sends, until the connection ends.
func (c *child) obey(w *wire) {
	// The laptop sends no more input until the last has been taken, so a command that reads none still gets its signals.
	input := make(chan []byte, 1)
	defer close(input)
	go func() {
		for data := range input {
			if len(data) == 0 {
				c.input.Close()
			} else if _, err := c.input.Write(data); err == nil {
				_ = w.send(message{Kind: answer}) // a loss shows in what is received
			}
		}
	}()
	for m, err := w.receive(); err == nil; m, err = w.receive() {
		switch {
		case m.Kind == signalled:
			c.signal(m.Signal)
		case m.Kind == resized && c.screen != nil:
			_ = resize(c.screen, m.Size) // the old size will do
		case m.Kind == stdin && c.input != nil:
			input <- m.Data
		}
	}
}

// signal does as a terminal does, and so reaches an sbatch or salloc too.
func (c *child) signal(signal syscall.Signal) {
	_ = syscall.Kill(-c.cmd.Process.Pid, signal) // it may have ended
}

func (c *child) wait() int {
	_ = c.cmd.Wait() // the state says it all
	state := c.cmd.ProcessState.Sys().(syscall.WaitStatus)
	if state.Signaled() {
		return 128 + int(state.Signal())
	}
	return state.ExitStatus()
}
