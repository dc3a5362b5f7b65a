package steps

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/adapter/internal/supervisor/shell"
	"dispatch-slurm/launcher/placeholder"
)

const probeTimeout = 5 * time.Second

// portPatience is how long the server of the attempt before may take to let go of its port.
var portPatience = 5 * time.Second

// probe asks whether a background step is ready.
type probe struct {
	target string
	check  func(context.Context) error
	// own says that the target is a port on the step's own node, where nothing may answer before it starts.
	own bool
}

// newProbe is called before the step starts. If it runs elsewhere, node is what localhost stands for.
func newProbe(ready plan.Ready, session shell.Session, values placeholder.Values, node string) (*probe, error) {
	target, err := values.Text(ready.HTTP + ready.TCP + ready.File)
	if err != nil {
		return nil, err
	}
	p := &probe{target: target}
	reach := func(host, port string) string {
		ip := net.ParseIP(host)
		if p.own = host == "localhost" || host == "" || ip.IsLoopback() || ip.IsUnspecified(); p.own && node != "" {
			host = node
		}
		return strings.TrimSuffix(net.JoinHostPort(host, port), ":")
	}
	switch {
	case ready.File != "":
		p.check = fileCheck(session.Abs(target))
	case ready.TCP != "":
		if !strings.Contains(target, ":") {
			target = "localhost:" + target
		}
		host, port, err := net.SplitHostPort(target)
		if err != nil {
			return nil, fmt.Errorf("%q is not an address; write it as in localhost:8000", p.target)
		}
		p.target = reach(host, port)
		p.check = func(ctx context.Context) error {
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", p.target)
			if err == nil {
				conn.Close()
			}
			return err
		}
	default:
		address, err := url.Parse(target)
		if err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" {
			return nil, fmt.Errorf("%q is not a URL; write it as in http://localhost:8000/health", target)
		}
		address.Host = reach(address.Hostname(), address.Port())
		p.target, p.check = address.Redacted(), httpCheck(address.String(), p.own)
	}
	return p, nil
}

// fileCheck does not take the file of an earlier attempt for a sign of life.
func fileCheck(path string) func(context.Context) error {
	stat := func() (os.FileInfo, error) {
		_, _ = record.Names(filepath.Dir(path)) // makes an NFS client ask the server
		return os.Stat(path)
	}
	before, _ := stat()
	return func(context.Context) error {
		now, err := stat()
		switch {
		case errors.Is(err, os.ErrNotExist):
			return errors.New("it does not exist")
		case err == nil && before != nil && os.SameFile(before, now) && before.ModTime().Equal(now.ModTime()):
			return errors.New("it is older than the step, which has to write it anew")
		}
		return err
	}
}

// httpCheck ignores a site's proxy, which cannot reach compute nodes. A server on the step's own node has
// no certificate for that name, and nothing but the status is read.
func httpCheck(address string, own bool) func(context.Context) error {
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: own}}}
	return func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
		if err != nil {
			return err
		}
		response, err := client.Do(request)
		if err != nil {
			return errors.Unwrap(err)
		}
		response.Body.Close()
		if response.StatusCode/100 != 2 {
			return fmt.Errorf("it answers %s", response.Status)
		}
		return nil
	}
}

// await asks until the step is ready, or with wanted false until it is not. It gives up after patience.
func (p *probe) await(ctx context.Context, wanted bool, patience time.Duration) error {
	for begun := time.Now(); ; {
		limited, cancel := context.WithTimeout(ctx, probeTimeout)
		err := p.check(limited)
		cancel()
		if (err == nil) == wanted {
			return nil
		}
		waited := time.Since(begun)
		if waited >= patience || !slurm.Pause(ctx, min(20*time.Millisecond+waited/10, time.Second)) {
			if err == nil {
				err = errors.New("it answers")
			}
			return err
		}
	}
}

// watchReady starts asking whether a step is ready. It fails if the answer could not be trusted.
func (r *runner) watchReady(p *process, restarted bool) *Result {
	if p.Ready == nil && restarted {
		r.send(event{process: p, isReady: true})
	}
	if p.Ready == nil {
		return nil
	}
	failure := func(reason record.Reason, code int, format string, args ...any) *Result {
		return &Result{Ending: record.Ending{Reason: reason, ExitCode: &code, Message: fmt.Sprintf(format, args...)}}
	}
	node := p.srun.Nodes[0]
	if node == os.Getenv("SLURMD_NODENAME") {
		node = ""
	}
	var err error
	if p.probe, err = newProbe(*p.Ready, p.session, p.session.Values(r.Values), node); err != nil {
		return failure(record.BadConfig, exit.Usage, "cannot be asked whether it is ready: %v", err)
	}
	if p.probe.own && p.probe.await(p.ctx, false, portPatience) != nil {
		return failure(record.WorkerFailed, 1, "was not started, since another program already answers at %s; use another port, or one for each point of a sweep", p.probe.target)
	}
	go r.askUntilReady(p)
	return nil
}

func (r *runner) askUntilReady(p *process) {
	if err := p.probe.await(p.ctx, true, p.Ready.Timeout); err == nil {
		r.send(event{process: p, isReady: true})
	} else if p.ctx.Err() == nil {
		failure := record.NewEnding(record.WorkerFailed, 1, "was not ready after %v (%s: %v)", p.Ready.Timeout, p.probe.target, err)
		r.send(event{process: p, result: &Result{Ending: *failure}})
	}
}

// listens reports whether the step shows that it is ready by answering at an address, and not by writing a file.
func (p *process) listens() bool { return p.Ready != nil && p.Ready.File == "" }
