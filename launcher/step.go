package launcher

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"dispatch-slurm/launcher/internal/coordinator"
	"dispatch-slurm/launcher/internal/lines"
	"dispatch-slurm/launcher/internal/proc"
	"dispatch-slurm/launcher/internal/wire"
	"dispatch-slurm/launcher/stream"
)

// step runs the agents through the scheduler.
type step struct {
	scheduler            Scheduler
	nodes, options, argv []string
	stdout, stderr       io.Writer
}

func (s step) run(kill <-chan struct{}, invitation wire.Invitation, farewell func(node, trouble string)) coordinator.StepEnd {
	since := map[time.Duration]time.Time{} // when each kind of passing failure began
	for {
		code, stderr := s.once(kill, invitation, farewell)
		failure := s.scheduler.Explain(stderr)
		if since[failure.RetryFor].IsZero() {
			since[failure.RetryFor] = time.Now()
		}
		if code != 0 && time.Since(since[failure.RetryFor]) < failure.RetryFor {
			select {
			case <-time.After(2 * time.Second):
				continue
			case <-kill:
			}
		}
		message := strings.Join(complaints(stderr, failure.Dead), "; ")
		if message == "" {
			message = fmt.Sprintf("their step ended with code %d", code)
		}
		if failure.Advice != "" {
			message += "; " + failure.Advice
		}
		return coordinator.StepEnd{Code: code, Message: message, Refused: failure.Refused, Dead: failure.Dead}
	}
}

// complaints returns the scheduler's last lines. Where it has lost a node, they are those that name it, since
// the very last tell only of the agents that it killed next.
func complaints(stderr string, dead []string) []string {
	last := lines.Last([]byte(stderr), 100)
	namesDead := func(line string) bool { return len(dead) > 0 && strings.Contains(line, dead[0]) }
	if slices.ContainsFunc(last, namesDead) {
		last = slices.DeleteFunc(last, func(line string) bool { return !namesDead(line) })
	}
	return last[max(len(last)-3, 0):]
}

func (s step) once(kill <-chan struct{}, invitation wire.Invitation, farewell func(node, trouble string)) (code int, stderr string) {
	cmd := s.scheduler.Step(s.nodes, s.options, s.argv)
	cmd.Env, cmd.WaitDelay = append(cmd.Environ(), invitation.Entry()), time.Second
	if cmd.SysProcAttr == nil {
		// A Ctrl-C must reach the coordinator alone.
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	}
	r, w, err := os.Pipe()
	if err != nil {
		return 1, err.Error()
	}
	defer r.Close()
	var tail stream.Tail
	cmd.Stdout, cmd.Stderr = w, io.MultiWriter(&tail, s.stderr)
	err = cmd.Start()
	if w.Close(); err != nil {
		return 127, err.Error()
	}
	ended := make(chan struct{})
	defer close(ended)
	go func() {
		select {
		case <-kill:
			// Never TERM: srun would then wait for a dead node's answer.
			_ = cmd.Process.Kill()
			_ = r.SetReadDeadline(time.Now().Add(100 * time.Millisecond))
		case <-ended:
		}
	}()
	relay(r, s.stdout, invitation.Mark, farewell)
	if _ = cmd.Wait(); cmd.ProcessState == nil {
		return 1, string(tail.Bytes())
	}
	return proc.Code(cmd.ProcessState.Sys().(syscall.WaitStatus)), string(tail.Bytes())
}

// relay copies the agents' output, less their farewells.
func relay(from io.Reader, to io.Writer, mark string, farewell func(node, trouble string)) {
	in, out := bufio.NewReaderSize(from, 128<<10), bufio.NewWriterSize(to, 64<<10)
	defer out.Flush()
	for {
		line, err := in.ReadSlice('\n')
		text, rest, marked := bytes.Cut(line, []byte(mark))
		if _, _ = out.Write(text); marked || in.Buffered() == 0 {
			out.Flush()
		}
		if marked {
			node, trouble, _ := strings.Cut(strings.TrimSpace(string(rest)), " ")
			farewell(node, trouble)
		}
		if err != nil && err != bufio.ErrBufferFull { //nolint:errorlint // bufio returns it bare
			return
		}
	}
}
