package remote

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/snapshot"
	"dispatch-slurm/adapter/internal/terminal"
)

// A project is a folder on the laptop whose code has been sent. A cluster can ask for a project by its name, and for
// no other folder.
type project struct {
	record.Versioned
	Workdir  string `json:"workdir"`
	MaxBytes int64  `json:"maxBytes"`
	// Unsent holds the checkpoint roots and container images of its jobs.
	Unsent []string `json:"unsent,omitempty"`
	// Pulled holds the outputs that pull has put into Workdir. They are not sent back while they stay as they came.
	Pulled map[string]snapshot.File `json:"pulled,omitempty"`

	name string
	held *os.File
}

// projectName is the same for as long as a folder stays where it is, and differs from that of another with its name.
func projectName(workdir string) string {
	return record.RunID(filepath.Base(workdir), fmt.Sprintf("%.3x", sha256.Sum256([]byte(workdir))))
}

// holdProject reads what is known of a project, which is nothing at first. Until release, other commands on this
// machine wait, so that none sends files while the cluster is taking a snapshot.
func holdProject(name string, notef func(string, ...any)) (*project, error) {
	home, err := record.DefaultHome()
	if err != nil {
		return nil, err
	}
	p := &project{name: name, Pulled: map[string]snapshot.File{}}
	dir := home.Path("projects", filepath.Base(filepath.Join("/", name)))
	if err = os.MkdirAll(dir, 0o700); err == nil {
		p.held, err = os.Open(dir)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot keep a record of what is sent: %w", err)
	}
	// Where there are no locks, commands do not wait for each other.
	if errors.Is(syscall.Flock(int(p.held.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
		notef("waiting for another command that sends this folder")
		_ = syscall.Flock(int(p.held.Fd()), syscall.LOCK_EX)
	}
	if err := record.Read(p.path(), p); err != nil && !errors.Is(err, fs.ErrNotExist) {
		p.release()
		return nil, fmt.Errorf("%w; remove it", err)
	}
	return p, nil
}

func (p *project) path() string { return filepath.Join(p.held.Name(), "project.json") }

func (p *project) save() error { return record.Write(p.path(), p) }

// release may be called more than once, and on nil.
func (p *project) release() {
	if p != nil {
		p.held.Close()
	}
}

// list returns what to offer a cluster.
func (p *project) list(ctx context.Context, notef func(string, ...any)) (*offer, error) {
	home, _ := record.DefaultHome() // holdProject has found it
	unsent := append(slices.Clone(p.Unsent), string(home))
	maps.DeleteFunc(p.Pulled, func(name string, f snapshot.File) bool { return !isCopyOf(look(p.Workdir, name), &f) })
	for name, f := range p.Pulled {
		if f.Mode.IsRegular() {
			unsent = append(unsent, filepath.Join(p.Workdir, name))
		}
	}
	listing, err := snapshot.List(ctx, p.Workdir, p.MaxBytes, unsent)
	if _, large := errors.AsType[*snapshot.SizeError](err); large {
		return nil, exit.Usagef("%s", strings.Replace(err.Error(), ", which leaves it reachable", " and copy it to the cluster yourself", 1))
	} else if err != nil {
		return nil, fmt.Errorf("cannot list the files to send: %w; make that readable, or list it in .gitignore", err)
	}
	if listing.Warning != "" {
		notef("warning: %s", listing.Warning)
	}
	files := slices.DeleteFunc(listing.Sources(), func(f snapshot.File) bool { _, pulled := p.Pulled[f.Name]; return pulled })
	return &offer{Project: p.name, Commit: listing.Commit, Dirty: listing.Dirty, Files: files}, p.save()
}

// sendCode brings the project's folder on the cluster up to date, and returns its path.
func (c *Client) sendCode(s *session, workdir string, o *offer) (string, error) {
	reply, err := s.ask(message{Kind: offerCode, Offer: o})
	if err != nil {
		return "", err
	}
	var paths []string
	var size int64
	for _, i := range reply.Wanted {
		if i < 0 || i >= len(o.Files) || !o.Files[i].Mode.IsRegular() {
			return "", reply.unexpected()
		}
		paths, size = append(paths, filepath.Join(workdir, o.Files[i].Name)), size+o.Files[i].Size
	}
	if len(paths) > 0 {
		bar := newBar(c.Notef, fmt.Sprintf("sending %s to %s:%s", terminal.Count(len(paths), "file"), c.Host, reply.Text), size)
		err := sendFiles(s.wire, paths, bar)
		if bar.end(); err != nil && !errors.Is(err, errLost) {
			return "", fmt.Errorf("cannot send the code: %w; make that readable, or list it in .gitignore", err)
		}
	}
	_, err = s.answer()
	return reply.Text, err
}
