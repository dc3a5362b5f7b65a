package remote

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/run/snapshot"
	"dispatch-slurm/adapter/internal/terminal"
)

// A Pull fetches a run's outputs.
type Pull struct {
	Run string
	// Paths are relative to the run's workdir. Without any, it fetches what is new since the run was submitted.
	Paths []string
	// To is the folder outside of which nothing is written.
	To string
	// Force overwrites newer files too.
	Force bool
}

// Pull fetches all that it may, and then fails if it has had to leave anything out.
func (c *Client) Pull(ctx context.Context, p Pull) error {
	ctx, signals := watchSignals(ctx)
	defer signals.stop()
	s, err := c.connect(ctx, false)
	if err == nil {
		defer s.close()
		err = c.pull(s, p)
	}
	switch {
	case err != nil && signals.received():
		return exit.With(exit.CtrlC, errors.New("interrupted; the next pull fetches the rest"))
	case errors.Is(err, errLost):
		return exit.With(exit.Unavailable, fmt.Errorf("%w; the next pull fetches the rest", err))
	}
	return err
}

// A choice sorts the outputs that a cluster has listed.
type choice struct {
	fetch         []int
	newer, unsafe []string
}

// choose trusts nothing about the names.
func (p Pull) choose(root *os.Root, outputs []output) (c choice) {
	for i, o := range outputs {
		asked := len(p.Paths) == 0 || slices.ContainsFunc(p.Paths, func(path string) bool { return under(nameOnLaptop(path), o.Name) })
		_, err := root.Lstat(o.Name)
		if !asked || !isPlain(o.File) || err != nil && !errors.Is(err, fs.ErrNotExist) {
			c.unsafe = append(c.unsafe, o.Name)
			continue
		}
		switch here := look(p.To, o.Name); {
		case isCopyOf(here, &o.File):
		case here != nil && here.Mode.IsDir():
			c.unsafe = append(c.unsafe, o.Name)
		case here != nil && here.Time >= o.Time && !p.Force:
			c.newer = append(c.newer, o.Name)
		default:
			c.fetch = append(c.fetch, i)
		}
	}
	return c
}

// isPlain reports a file, or a link that leads nowhere above its own folder, that is no part of a repository's machinery.
func isPlain(f snapshot.File) bool {
	inRepository := slices.Contains(strings.Split(strings.ToLower(f.Name+"/"+f.Link), "/"), ".git")
	return filepath.IsLocal(f.Name) && f.Name == filepath.Clean(f.Name) && !inRepository && (f.Mode.IsRegular() || f.Mode.Type() == fs.ModeSymlink && filepath.IsLocal(f.Link))
}

func (c *Client) pull(s *session, p Pull) error {
	listed, err := s.ask(message{Kind: listOutputs, Run: p.Run, Paths: p.Paths})
	if err != nil {
		return err
	}
	if err := os.MkdirAll(p.To, 0o777); err != nil {
		return err
	}
	root, err := os.OpenRoot(p.To)
	if err != nil {
		return err
	}
	defer root.Close()
	chosen := p.choose(root, listed.Files)
	arrived, err := c.fetch(s, root, listed.Files, chosen.fetch)
	if err = errors.Join(err, c.notePulled(listed.Text, p.To, arrived)); err != nil {
		return err
	}
	switch {
	case len(listed.Files) == 0:
		c.Notef("%s has no outputs yet; 'dispatch logs' prints what it has printed", listed.Run)
	case len(chosen.fetch)+len(chosen.newer)+len(chosen.unsafe) == 0:
		c.Notef("nothing is new: you have %s of %s already", terminal.Count(len(listed.Files), "file"), listed.Run)
	}
	if len(chosen.unsafe) > 0 {
		err = fmt.Errorf("left out what would lead outside %s, or has something else in its way: %s; name the file itself, or use --to", p.To, some(chosen.unsafe))
	}
	if len(chosen.newer) > 0 {
		err = errors.Join(err, fmt.Errorf("kept your newer %s; --force overwrites that, and --to pulls elsewhere", some(chosen.newer)))
	}
	return err
}

// fetch prints the path of each file that has arrived, and returns those files.
func (c *Client) fetch(s *session, root *os.Root, outputs []output, chosen []int) (arrived []output, err error) {
	if len(chosen) == 0 {
		return nil, nil
	}
	var size int64
	content := slices.DeleteFunc(slices.Clone(chosen), func(i int) bool { return !outputs[i].Mode.IsRegular() })
	for _, i := range content {
		size += outputs[i].Size
	}
	if err := s.send(message{Kind: wanted, Wanted: content}); err != nil {
		return nil, err
	}
	bar := newBar(c.Notef, fmt.Sprintf("pulling %s from %s", terminal.Count(len(chosen), "file"), c.Host), size)
	defer func() {
		bar.end()
		for _, o := range arrived {
			fmt.Println(terminal.Clean(filepath.Join(root.Name(), o.Name)))
		}
	}()
	r := &receiver{root: root, next: s.next, progress: bar}
	for _, i := range chosen {
		o := outputs[i]
		if o.Size, err = r.receive(o.File); err == nil {
			arrived = append(arrived, o)
		} else if !errors.Is(err, errVanished) {
			return arrived, fmt.Errorf("cannot pull %s: %w", o.Name, err)
		}
	}
	return arrived, r.end()
}

// notePulled keeps outputs that have been pulled into their project's folder from being sent back as code.
func (c *Client) notePulled(name, to string, arrived []output) error {
	dir, err := filepath.Abs(to)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil || name == "" || len(arrived) == 0 {
		return err
	}
	p, err := holdProject(name, c.Notef)
	if err != nil {
		return err
	}
	defer p.release()
	below, err := filepath.Rel(p.Workdir, dir)
	if err != nil || !filepath.IsLocal(below) {
		return nil
	}
	for _, o := range arrived {
		if o.Name = filepath.Join(below, o.Name); !o.Code || below != "." {
			p.Pulled[o.Name] = o.File
		}
	}
	return p.save()
}
