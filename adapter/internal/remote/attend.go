package remote

import (
	"bytes"
	"context"
	"io"
	"maps"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"

	"golang.org/x/term"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/terminal"
)

// signals gives Ctrl-C and its like to the command on the cluster. When none is running, or at the second, it ends a context.
type signals struct {
	incoming chan os.Signal
	session  atomic.Pointer[session]
	count    atomic.Int32
	stop     func()
}

func watchSignals(ctx context.Context) (context.Context, *signals) {
	ctx, cancel := context.WithCancel(ctx)
	s := &signals{incoming: make(chan os.Signal, 2)}
	s.stop = func() { signal.Stop(s.incoming); cancel() }
	for _, wanted := range []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP} {
		if !signal.Ignored(wanted) { // as under nohup
			signal.Notify(s.incoming, wanted)
		}
	}
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case received := <-s.incoming:
				if to := s.session.Load(); s.count.Add(1) > 1 || to == nil {
					s.stop()
				} else {
					go func() { _ = to.send(message{Kind: signalled, Signal: received.(syscall.Signal)}) }() // attend notices a loss
				}
			}
		}
	}()
	return ctx, s
}

func (s *signals) received() bool { return s.count.Load() > 0 }

func windowOf(file *os.File) *window {
	columns, rows, err := term.GetSize(int(file.Fd()))
	if err != nil {
		return nil
	}
	return &window{columns, rows}
}

// startOf describes the command, and the terminal if there is one.
func (k *call) startOf() *start {
	s := &start{Args: k.Args, Dir: k.dir, Stderr: windowOf(os.Stderr), Input: k.Input, Errand: k.errand}
	s.Disposable = k.Repeatable || k.Input || k.errand.Queued
	if k.errand.Queued {
		s.Errand.Sent.Suffix = ""
	}
	if k.Stdout == nil {
		s.Stdout = windowOf(os.Stdout)
	}
	s.Interactive = k.Input && s.Stdout != nil && term.IsTerminal(int(os.Stdin.Fd()))
	for _, name := range []string{"TERM", "NO_COLOR"} {
		if value, set := os.LookupEnv(name); set {
			s.Env = append(s.Env, name+"="+value)
		}
	}
	if name := os.Getenv("DISPATCH_PROFILE"); name != "" && k.Profile == nil {
		s.Env = append(s.Env, "DISPATCH_PROFILE="+name)
	}
	return s
}

// attend starts the command, and shows its output until it ends or the connection does.
func (k *call) attend(s *session) error {
	request := k.startOf()
	if request.Interactive {
		state, err := term.MakeRaw(int(os.Stdin.Fd()))
		if err != nil {
			return err
		}
		defer func() { _ = term.Restore(int(os.Stdin.Fd()), state) }()
	}
	k.started = true
	_ = s.send(message{Kind: runCommand, Start: request}) // a loss shows below
	k.signals.session.Store(s)
	defer k.signals.session.Store(nil)
	taken := make(chan struct{}, 1)
	defer close(taken)
	if k.Input {
		go sendInput(s, taken, request.Interactive)
	}
	if request.Stdout != nil {
		defer sendResizes(s)()
	}
	var out io.Writer = os.Stdout
	if k.Stdout != nil {
		out = k.Stdout
	}
	var document bytes.Buffer
	onOtherScreen := false
	for {
		m, err := s.next()
		if err != nil {
			if onOtherScreen {
				os.Stdout.WriteString(terminal.OwnScreen)
			}
			return err
		}
		switch m.Kind {
		case stdout:
			if on, off := bytes.LastIndex(m.Data, []byte(terminal.OtherScreen)), bytes.LastIndex(m.Data, []byte(terminal.OwnScreen)); on != off {
				onOtherScreen = request.Stdout != nil && on > off
			}
			// On a terminal, messages come this way too.
			if k.Document && request.Stdout == nil {
				document.Write(m.Data)
			} else {
				_, err = out.Write(m.Data)
			}
		case stderr:
			_, _ = os.Stderr.Write(m.Data) // there is nowhere to report it
		case found:
			k.errand.Run = m.Run
		case queued:
			if k.errand.Run, k.errand.Queued = m.Run, true; !k.printed {
				_, err = out.Write(m.Data)
			}
			k.printed = true
			k.project.release()
		case logged:
			if m.Code == syscall.Stderr {
				_, _ = os.Stderr.Write(m.Data) // there is nowhere to report it
			} else {
				_, err = out.Write(m.Data)
			}
			k.errand.Begun = true
			maps.Copy(k.errand.Positions, m.Positions)
		case answer:
			taken <- struct{}{}
		case exited:
			if _, err = document.WriteTo(out); err == nil {
				return exit.Silently(m.Code)
			}
		default:
			err = m.unexpected()
		}
		if err != nil {
			return err
		}
	}
}

// sendInput sends standard input, and waits after each piece until the command has taken it.
func sendInput(s *session, taken <-chan struct{}, interactive bool) {
	buffer := make([]byte, 16*chunkSize)
	for more := true; more; _, more = <-taken {
		n, _ := os.Stdin.Read(buffer) // any failure is its end
		if n == 0 && interactive {
			_ = s.send(message{Kind: signalled, Signal: syscall.SIGHUP}) // attend notices a loss
			return
		}
		if s.send(message{Kind: stdin, Data: buffer[:n]}) != nil || n == 0 {
			return
		}
	}
}

func sendResizes(s *session) (stop func()) {
	changes := make(chan os.Signal, 1)
	signal.Notify(changes, syscall.SIGWINCH)
	go func() {
		for range changes {
			if size := windowOf(os.Stdout); size != nil {
				_ = s.send(message{Kind: resized, Size: size}) // attend notices a loss
			}
		}
	}()
	return func() { signal.Stop(changes); close(changes) }
}
