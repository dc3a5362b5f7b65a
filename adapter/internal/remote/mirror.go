package remote

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/job/jobfile"
	"dispatch-slurm/adapter/internal/run/snapshot"
	"dispatch-slurm/launcher/placeholder"
)

// This file keeps a project's folder on the cluster, where the laptop's code lies among the jobs' outputs.

const defaultFolder = "~/dispatch-projects/{{project}}"

// projectFolder fills in a profile's remoteDir.
func projectFolder(remoteDir, project string) (string, error) {
	values := placeholder.Values{Scalars: map[string]string{"project": project}, Env: os.LookupEnv}
	dir, err := values.Text(cmp.Or(remoteDir, defaultFolder))
	if err != nil {
		return "", exit.Usagef("cannot use remoteDir: %v", err)
	} else if strings.Contains(remoteDir, "$") || strings.Contains(dir, "{{") {
		return "", exit.Usagef("remoteDir %q can have {{project}} and {{env.NAME}}, and nothing else is expanded; correct the profile", remoteDir)
	} else if filepath.IsAbs(dir) {
		return filepath.Clean(dir), nil
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, strings.TrimPrefix(dir+"/", "~/")), err
}

type verdict int

const (
	current   verdict = iota // the cluster has the laptop's file, and may take it for sent code
	outdated                 // it is to be sent
	same                     // it is the cluster's own, and the laptop has a copy
	differing                // the cluster's is newer, and stays
	clashing                 // the laptop's is news, and would overwrite the cluster's own
)

// judge compares a file on the laptop with what was last sent under its name, and what is there now. Either of those may be nil.
// Only what is still as it was sent is ever replaced.
func judge(offered snapshot.File, sent, there *snapshot.File) verdict {
	switch {
	case there == nil:
		return outdated
	case offered.Mode.IsDir() && there.Mode.IsDir():
		return current
	case there.Mode.IsDir():
		return clashing
	case isCopyOf(there, sent) && offered == *sent:
		return current
	case isCopyOf(there, sent):
		return outdated
	case isCopyOf(there, &offered) && sent != nil:
		return current // the cluster's change has been pulled
	case isCopyOf(there, &offered):
		return same
	case offered.Mode.IsDir(): // such as a link to scratch space, in the folder's place
		return differing
	case sent != nil && isCopyOf(&offered, sent), sent == nil && offered.Time <= there.Time:
		return differing
	}
	return clashing
}

// A mirror is a project's folder while code arrives.
type mirror struct {
	dir  string
	root *os.Root
	sent *snapshot.Sent
	// stored is the record as it is on disk.
	stored snapshot.Sent
}

func openMirror(dir string) (*mirror, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	sent, err := snapshot.ReadSent(dir)
	if errors.Is(err, fs.ErrNotExist) {
		sent = &snapshot.Sent{}
	} else if err != nil {
		return nil, err
	}
	m := &mirror{dir: dir, sent: sent, stored: *sent}
	m.root, err = os.OpenRoot(dir)
	return m, err
}

// known returns what has been sent, with what had arrived when the last transfer was cut short.
func (m *mirror) known() map[string]*snapshot.File {
	known := make(map[string]*snapshot.File, len(m.sent.Files))
	for i, f := range m.sent.Files {
		known[f.Name] = &m.sent.Files[i]
	}
	for _, f := range m.sent.Arriving {
		if isCopyOf(look(m.dir, f.Name), &f) {
			if isCopyOf(known[f.Name], &f) {
				f.Changed = 0 // it may still be the earlier version, so it is sent again
			}
			known[f.Name] = &f
		}
	}
	return known
}

// removeDropped removes the code that the laptop no longer has. Folders stay, since jobs may write there, unless a
// file is to take their place.
func (m *mirror) removeDropped(known map[string]*snapshot.File, offered []snapshot.File) {
	now := make(map[string]fs.FileMode, len(offered))
	for _, f := range offered {
		now[f.Name] = f.Mode.Type()
	}
	var dropped []string
	for name, f := range known {
		if kind, kept := now[name]; !kept || kind != f.Mode.Type() {
			dropped = append(dropped, name)
		}
	}
	inTheWay := func(name string) bool {
		for ; name != "."; name = filepath.Dir(name) {
			if kind, ok := now[name]; ok && !kind.IsDir() {
				return true
			}
		}
		return false
	}
	slices.Sort(dropped)
	for _, name := range slices.Backward(dropped) {
		if f := known[name]; isCopyOf(look(m.dir, name), f) && (!f.Mode.IsDir() || inTheWay(name)) {
			_ = m.root.Remove(name) // what stays counts as the cluster's own
		}
		delete(known, name)
	}
}

// plan brings the record up to date with an offer, and returns the positions of what has to arrive.
func (m *mirror) plan(o *offer, notef func(string, ...any)) (arriving []int, err error) {
	known := m.known()
	m.removeDropped(known, o.Files)
	m.sent = &snapshot.Sent{Commit: o.Commit, Dirty: o.Dirty}
	var kept, clashes []string
	closed := map[string]bool{} // the laptop's folders that are something else here
	for i, f := range o.Files {
		if closed[filepath.Dir(f.Name)] {
			closed[f.Name] = true
			continue
		}
		switch judge(f, known[f.Name], look(m.dir, f.Name)) {
		case current:
			known[f.Name] = &o.Files[i]
		case outdated:
			arriving, m.sent.Arriving = append(arriving, i), append(m.sent.Arriving, f)
		case differing:
			kept, closed[f.Name] = append(kept, f.Name), true
		case clashing:
			clashes = append(clashes, f.Name)
		case same:
		}
	}
	if len(clashes) > 0 {
		return nil, exit.Usagef("sending would overwrite what was made or changed on the cluster, in %s: %s\nmove that away there; or, if it is output, list it in .gitignore",
			m.dir, some(clashes))
	} else if len(kept) > 0 {
		notef("warning: the cluster has its own %s in %s, which jobs get in place of yours; remove that there to send yours, or pull it", some(kept), m.dir)
	}
	for _, name := range slices.Sorted(maps.Keys(known)) {
		m.sent.Files = append(m.sent.Files, *known[name])
	}
	return arriving, m.save()
}

func (m *mirror) save() error {
	was, now := &m.stored, m.sent
	if was.Version > 0 && was.Commit == now.Commit && was.Dirty == now.Dirty && slices.Equal(was.Files, now.Files) && slices.Equal(was.Arriving, now.Arriving) {
		return nil
	}
	return now.Save(m.dir)
}

// fill receives what is arriving.
func (m *mirror) fill(next func() (message, error)) error {
	if len(m.sent.Arriving) == 0 {
		return nil
	}
	r := &receiver{root: m.root, next: next, progress: io.Discard}
	files, content := map[string]snapshot.File{}, false
	for _, f := range m.sent.Files {
		files[f.Name] = f
	}
	for _, f := range m.sent.Arriving {
		content = content || f.Mode.IsRegular()
		size, err := r.receive(f)
		if errors.Is(err, errVanished) { // such as an editor's temporary file
			continue
		} else if err != nil {
			return err
		}
		f.Size = size
		files[f.Name] = f
	}
	m.sent.Files, m.sent.Arriving = slices.SortedFunc(maps.Values(files), func(a, b snapshot.File) int { return cmp.Compare(a.Name, b.Name) }), nil
	if err := m.sent.Save(m.dir); err != nil || !content {
		return err
	}
	return r.end()
}

// receiveCode is the cluster's side of sendCode.
func (r *relay) receiveCode(o *offer) (err error) {
	dir := o.Place
	if dir == "" {
		if dir, err = projectFolder(cmp.Or(o.Folder, jobfile.RemoteDir(o.Profile)), o.Project); err != nil {
			return err
		}
	}
	m, err := openMirror(dir)
	if err != nil {
		return fmt.Errorf("cannot use the project's folder: %w; a profile's remoteDir can name another", err)
	}
	defer m.root.Close()
	arriving, err := m.plan(o, r.notef)
	if err != nil {
		return err
	}
	content := slices.DeleteFunc(arriving, func(i int) bool { return !o.Files[i].Mode.IsRegular() })
	if err := r.send(message{Kind: answer, Wanted: content, Text: dir}); err != nil {
		return err
	}
	if err := m.fill(r.receive); err != nil {
		return fmt.Errorf("cannot put the code in %s: %w", dir, err)
	}
	return r.send(message{Kind: answer})
}

// some lists the first few names.
func some(names []string) string {
	const most = 5
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
