package notify

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/adapter/internal/supervisor/shell"
	"dispatch-slurm/adapter/internal/terminal"
	"dispatch-slurm/launcher/placeholder"
	"dispatch-slurm/launcher/stream"
)

// Patience is how long a command or a URL may take over one message.
const Patience = 30 * time.Second

// Message is what a command and a URL get. Its JSON fields may only be added to.
type Message struct {
	Version int    `json:"version"`
	Event   Event  `json:"event"`
	Text    string `json:"text"`
	// Run is as in status --json.
	Run any `json:"run"`

	RunID string `json:"-"`
	// Subject is all that Slurm's mail can carry. If it is empty, no mail is sent.
	Subject string `json:"-"`
}

// Delivery is the result of sending a message one way.
type Delivery struct {
	// Key is notify.command, notify.url or notify.mail.
	Key string
	// Err never holds the URL.
	Err error
}

// Send sends a message in all the ways that are set, side by side and with this process's environment. It gives up
// when ctx ends.
func (s *Settings) Send(ctx context.Context, message Message, mailer Mailer) []Delivery {
	message.Version = 1
	// Chat services take these for orders to alert people, and the text quotes the job's output.
	message.Text = strings.NewReplacer("<!", "<\u200b!", "<@", "<\u200b@").Replace(message.Text)
	body, _ := json.Marshal(message) // status --json prints the same
	values := s.values(message.RunID)
	ways := []struct {
		key  string
		set  bool
		send func() error
	}{
		{"notify.command", len(s.Argv) > 0 || s.Bash != "", func() error { return s.run(ctx, values, message, body) }},
		{"notify.url", s.URL != "", func() error { return s.post(ctx, values, body) }},
		{"notify.mail", s.Mail != "" && message.Subject != "", func() error { return mailer.Send(ctx, s.Mail, message.Subject, message.Event) }},
	}
	deliveries := make([]Delivery, 0, len(ways))
	var senders sync.WaitGroup
	for _, way := range ways {
		if way.set {
			deliveries = append(deliveries, Delivery{Key: way.key})
			delivery := &deliveries[len(deliveries)-1]
			senders.Go(func() { delivery.Err = s.redact(values, way.send()) })
		}
	}
	senders.Wait()
	return deliveries
}

func (s *Settings) values(run string) placeholder.Values {
	scalars := map[string]string{"run": run}
	maps.Copy(scalars, s.Vars)
	return placeholder.Values{Scalars: scalars, Env: os.LookupEnv}
}

// Resolvable reports whether this process has every variable that the command and the URL name.
func (s *Settings) Resolvable() bool {
	values := s.values("")
	_, urlErr := values.Text(s.URL)
	_, argvErr := values.Argv(s.Argv)
	_, bashErr := values.Bash(s.Bash)
	return errors.Join(urlErr, argvErr, bashErr) == nil
}

// redact takes the URL, its path and its host out of an error. Any of them may be all that a stranger needs.
func (s *Settings) redact(values placeholder.Values, err error) error {
	address, _ := values.Text(s.URL)
	if address = strings.TrimSpace(address); err == nil || address == "" {
		return err
	}
	text := strings.ReplaceAll(err.Error(), address, "URL")
	if parsed, err := url.Parse(address); err == nil && parsed.Hostname() != "" {
		if path := parsed.RequestURI(); len(path) > 1 {
			text = strings.ReplaceAll(text, path, "/PATH")
		}
		text = strings.ReplaceAll(text, parsed.Hostname(), "HOST")
	}
	return errors.New(text)
}

func (s *Settings) run(ctx context.Context, values placeholder.Values, message Message, body []byte) error {
	session := shell.Session{Env: os.Environ(), Dir: s.Workdir}.With("DISPATCH_EVENT="+string(message.Event), "DISPATCH_RUN="+message.RunID)
	argv, err := values.Argv(s.Argv)
	if s.Bash != "" {
		var text string
		text, err = values.Bash(s.Bash)
		argv = shell.Argv("notify", text, nil)
	}
	if err != nil {
		return err
	}
	var output stream.Tail
	cmd := session.Command(ctx, argv...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(append(body, '\n')), &output, &output
	cmd.SysProcAttr, cmd.WaitDelay = &syscall.SysProcAttr{Setpgid: true}, time.Second
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	err = cmd.Run()
	switch code := shell.ExitCode(err); {
	case code == 0:
		return nil
	case cmd.Process == nil:
		return fmt.Errorf("cannot start it: %w", err)
	case ctx.Err() != nil:
		return errors.New("it did not finish in time, and was killed")
	default:
		// The line is redacted first, since half a URL would not be recognised.
		said := s.redact(values, errors.New(lastLine(output.Lines(1))))
		return fmt.Errorf("it exited with code %d%s", code, terminal.Shorten(terminal.Clean(said.Error()), 200))
	}
}

func lastLine(lines []string) string {
	if len(lines) == 0 {
		return ""
	}
	return ": " + lines[len(lines)-1]
}

// CheckURL says what is wrong with a URL that has no placeholders left, without quoting it.
func CheckURL(address string) error {
	parsed, err := url.Parse(strings.TrimSpace(address))
	if err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return errors.New("its value is not an address that starts with https:// or http://")
	}
	return nil
}

// post tries three times, but only while it is certain that the message has not been taken.
func (s *Settings) post(ctx context.Context, values placeholder.Values, body []byte) error {
	address, err := values.Text(s.URL)
	if err == nil {
		err = CheckURL(address)
	}
	if err != nil {
		return err
	}
	for try := 1; ; try++ {
		again, err := postOnce(ctx, strings.TrimSpace(address), body)
		if !again || try == 3 || !slurm.Pause(ctx, time.Duration(try)*time.Second) {
			return err
		}
	}
}

func postOnce(ctx context.Context, address string, body []byte) (again bool, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return false, err
	}
	request.Header.Set("Content-Type", "application/json")
	// Following a redirect would turn the POST into a GET, whose success proves nothing.
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if err != nil {
		return unanswered(ctx, err)
	}
	defer response.Body.Close()
	code := response.StatusCode
	if code/100 == 2 {
		return false, nil
	}
	return code == http.StatusTooManyRequests || code == http.StatusServiceUnavailable, fmt.Errorf("the server answered %d %s", code, http.StatusText(code))
}

func unanswered(ctx context.Context, err error) (again bool, cause error) {
	const advice = "this node may have no route out: set https_proxy, or use notify.mail"
	if failed, ok := errors.AsType[*net.OpError](err); ok && (failed.Op == "dial" || failed.Op == "proxyconnect") {
		return true, fmt.Errorf("cannot connect (%w); %s", failed.Err, advice)
	}
	if ctx.Err() != nil {
		return false, errors.New("the server did not answer in time; " + advice)
	}
	return false, errors.Unwrap(err) // the outer error quotes the URL
}
