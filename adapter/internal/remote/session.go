package remote

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"dispatch-slurm/adapter/internal/exit"
)

// RelayCommand is the argument with which dispatch serves a laptop.
const RelayCommand = "relay"

// marker starts the lines that are ours, among those that the user's start-up files print.
const marker = "dispatch-relay:"

// loginPatience is how long start-up files may take without printing anything.
const loginPatience = 2 * time.Minute

// bootstrap finds or receives a dispatch, and becomes it. The login shell reads it from standard input, which is the one
// way to give a command to a login shell of any kind. It has no ', ! or \, so all shells quote it alike, and no text of
// the user's: all of that follows in messages.
const bootstrap = `
say() { echo; echo "` + marker + ` $*"; };
fits() { [ -f "$1" ] && [ "$(sha256sum <"$1")" = "$sum  -" ]; };
say >&2; say "$(uname -sm)";
read -r version name sum size || exit;
[ "$version" = - ] || case $(dispatch --version 2>/dev/null </dev/null) in "dispatch version $version") exec dispatch ` + RelayCommand + `;; esac;
[ "$sum" = - ] && { say missing; exit; };
dir=${DISPATCH_HOME:-$HOME/.dispatch}/bin/$name; draft=$dir/.dispatch.$$;
if fits "$dir/dispatch" && [ -x "$dir/dispatch" ]; then touch "$dir"; else
(umask 077; mkdir -p "$dir") || exit;
say send;
head -c "$size" >"$draft" && fits "$draft" && chmod 700 "$draft" && mv -f "$draft" "$dir/dispatch" ||
{ rm -f "$draft"; echo "no whole copy of dispatch has arrived in $dir" >&2; exit; };
fi;
exec "$dir/dispatch" ` + RelayCommand

// A session is one call of ssh, with the relay at its other end.
type session struct {
	*wire
	// messages is closed when the connection is lost. It has no heartbeats.
	messages chan message
	notef    func(string, ...any)
	close    func()
}

// patientReader fails once its file has been silent for too long.
type patientReader struct {
	file     *os.File
	patience time.Duration
}

func (r *patientReader) Read(p []byte) (n int, err error) {
	// After Ctrl-Z the first deadline has passed, whatever has arrived.
	for _, patience := range []time.Duration{r.patience, time.Second} {
		if err = r.file.SetReadDeadline(time.Now().Add(patience)); err == nil {
			n, err = r.file.Read(p)
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			break
		}
	}
	return n, err
}

// tail keeps the end of what is written to it.
type tail struct{ text []byte }

func (t *tail) Write(p []byte) (int, error) {
	t.text = append(t.text, p...)
	t.text = t.text[max(0, len(t.text)-4096):]
	return len(p), nil
}

// startSession starts the relay, over a connection that is open. The session ends with ctx.
func (c *Client) startSession(ctx context.Context) (*session, error) {
	ctx, cancel := context.WithCancel(ctx)
	cmd := c.connection.unattended(ctx, "-o", "ControlMaster=no")
	to, from, said, err := startPiped(cmd)
	if err != nil {
		cancel()
		return nil, err
	}
	// The shared connection holds the pipes' other ends, so ending ssh alone would not end a read or a write.
	context.AfterFunc(ctx, func() { to.Close(); from.Close() })
	wait := sync.OnceValue(cmd.Wait)
	s := &session{messages: make(chan message, 4), notef: c.Notef, close: func() { cancel(); _ = wait() }}
	patient := &patientReader{from, loginPatience}
	reader := bufio.NewReaderSize(patient, chunkSize)
	if err := c.greet(reader, to); errors.Is(err, errLost) {
		time.AfterFunc(time.Second, cancel) // ssh may have last words
		ending := wait()
		cancel()
		return nil, c.startError(string(said.text), ending)
	} else if err != nil {
		s.close()
		return nil, err
	}
	patient.patience = silenceLimit
	s.wire = newWire(reader, to)
	go func() { s.listen(ctx); to.Close() }()
	return s, nil
}

// listen fills messages until the connection or ctx ends.
func (s *session) listen(ctx context.Context) {
	defer close(s.messages)
	for m, err := s.receive(); err == nil; m, err = s.receive() {
		if m.Kind != heartbeat {
			select {
			case s.messages <- m:
			case <-ctx.Done():
				return
			}
		}
	}
}

// startPiped differs from StdinPipe and StdoutPipe in that Wait closes nothing, and reads can have deadlines.
func startPiped(cmd *exec.Cmd) (to, from *os.File, said *tail, err error) {
	input, to, err := os.Pipe()
	if err != nil {
		return nil, nil, nil, err
	}
	defer input.Close()
	from, output, err := os.Pipe()
	if err != nil {
		to.Close()
		return nil, nil, nil, err
	}
	defer output.Close()
	said = &tail{}
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = input, output, said, 10*time.Millisecond
	if err := cmd.Start(); err != nil {
		to.Close()
		from.Close()
		return nil, nil, nil, err
	}
	return to, from, said, nil
}

func (c *Client) startError(said string, ending error) error {
	_, ours, begun := strings.Cut(said, marker)
	ended, _ := errors.AsType[*exec.ExitError](ending)
	switch {
	case ended != nil && (ended.ExitCode() == 255 || ended.ExitCode() < 0):
		ending = fmt.Errorf("%w to %s: %s", errLost, c.Host, lastLines(said[len(said)-len(ours):], ending))
		if !begun {
			ending = loginError(c.Host, lastLines(said, errLost))
		}
	case begun:
		ending = fmt.Errorf("cannot start dispatch on %s: %s\nDISPATCH_HOME there must have room and allow programs; if its C library is older, use the static build here",
			c.Host, lastLines(strings.TrimSpace(ours), errors.New("it ended at once")))
	default:
		ending = fmt.Errorf("the login shell on %s runs no command: %s\ncheck that 'echo hostname | ssh -T %[1]s' prints a name; start-up files must not read standard input",
			c.Host, lastLines(said, errors.New("it ended at once")))
	}
	return exit.With(exit.Unavailable, ending)
}

// greet is the laptop's side of bootstrap.
func (c *Client) greet(from *bufio.Reader, to io.Writer) error {
	// A failed write shows in the read that follows it.
	fmt.Fprintf(to, "exec /bin/sh -c '%s'\n", strings.ReplaceAll(bootstrap, "\n", " "))
	uname, err := nextMarked(from)
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err == nil {
		self, err = filepath.EvalSymlinks(self)
	}
	if err != nil {
		return fmt.Errorf("cannot find dispatch's own binary: %w", err)
	}
	platform, version, description := platformOf(uname), "-", "- - -"
	b, err := binaryFor(self, platform)
	if err != nil {
		return fmt.Errorf("cannot read the dispatch for %s: %w", c.Host, err)
	} else if b != nil {
		description = fmt.Sprintf("%.16s %[1]s %d", b.sum, b.size) // the name that submit would give its copy
	}
	if namesOneBuild(c.Version) {
		version = c.Version
	}
	fmt.Fprintln(to, version, description)
	word, err := nextMarked(from)
	if word == "send" && b != nil {
		if err = c.sendBinary(b, to); err == nil {
			word, err = nextMarked(from)
		}
	}
	if err == nil && word != "ready" {
		return noBinary(c.Host, platform, c.Version, self)
	}
	return err
}

func (c *Client) sendBinary(b *binary, to io.Writer) error {
	file, err := os.Open(b.path)
	if err != nil {
		return err
	}
	defer file.Close()
	bar := newBar(c.Notef, "sending dispatch to "+c.Host, b.size)
	defer bar.end()
	if _, err := io.CopyN(io.MultiWriter(to, bar), file, b.size); err != nil {
		return errLost
	}
	return nil
}

func nextMarked(from *bufio.Reader) (string, error) {
	for {
		line, err := from.ReadString('\n')
		if err != nil {
			return "", errLost
		} else if rest, ok := strings.CutPrefix(line, marker); ok && strings.TrimSpace(rest) != "" {
			return strings.TrimSpace(rest), nil
		}
	}
}

// next returns the next message that is more than a note.
func (s *session) next() (message, error) {
	for m := range s.messages {
		if m.Kind != note {
			return m, nil
		}
		s.notef("%s", m.Text)
	}
	return message{}, errLost
}

func (s *session) answer() (message, error) {
	m, err := s.next()
	if err == nil && m.Kind != answer {
		err = m.unexpected()
	}
	return m, err
}

func (s *session) ask(question message) (message, error) {
	_ = s.send(question) // what has arrived meanwhile says more than the failure to send
	return s.answer()
}
