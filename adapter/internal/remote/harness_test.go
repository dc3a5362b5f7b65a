package remote

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"dispatch-slurm/adapter/internal/job/jobfile"
	"dispatch-slurm/adapter/internal/run/record"
)

// A pair is a laptop and a cluster in one process, with pipes in place of ssh.
type pair struct {
	*Client
	t               *testing.T
	laptop, cluster string
	home            record.Home
	notes           strings.Builder
	clock           time.Time
}

func newPair(t *testing.T) *pair {
	t.Setenv("DISPATCH_HOME", t.TempDir())
	p := &pair{t: t, laptop: t.TempDir(), cluster: t.TempDir(), home: record.Home(t.TempDir()), clock: time.Now().Add(-time.Hour)}
	p.Client = &Client{Target: jobfile.Target{Host: "delta", RemoteDir: p.cluster}}
	p.Notef = func(format string, args ...any) { fmt.Fprintf(&p.notes, format+"\n", args...) }
	return p
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// cutReader loses the connection after so many bytes.
type cutReader struct {
	*os.File
	left int
}

func (r *cutReader) Read(p []byte) (int, error) {
	if r.left == 0 {
		return 0, os.ErrClosed
	}
	n, err := r.File.Read(p[:min(len(p), r.left)])
	r.left -= n
	return n, err
}

const uncut = 1 << 30

// connect starts a relay, which takes so many bytes.
func (p *pair) connect(bytes int) *session {
	theirInput, to, err := os.Pipe()
	check(p.t, err)
	from, theirOutput, err := os.Pipe()
	check(p.t, err)
	ended := make(chan struct{})
	go func() {
		r := &relay{wire: newWire(&cutReader{theirInput, bytes}, theirOutput), home: p.home}
		r.serve()
		theirInput.Close()
		theirOutput.Close()
		close(ended)
	}()
	s := &session{wire: newWire(from, to), messages: make(chan message), notef: p.Notef, close: func() { to.Close(); from.Close(); <-ended }}
	go s.listen(p.t.Context())
	return s
}

// send returns what the user is told, with any error.
func (p *pair) send(bytes int) string {
	p.notes.Reset()
	k := &call{Client: p.Client, Command: Command{Job: &jobfile.Outline{Workdir: p.laptop, MaxBytes: 1 << 30}}}
	code, err := k.listJob(p.t.Context())
	defer k.project.release()
	if err == nil {
		s := p.connect(bytes)
		defer s.close()
		_, err = p.sendCode(s, p.laptop, code)
	}
	return p.told(err)
}

func (p *pair) told(err error) string {
	if err != nil {
		p.notes.WriteString("error: " + err.Error())
	}
	return p.notes.String()
}

// write takes NAME=CONTENT, NAME=>TARGET for a link, or NAME to remove. Each file is newer than the last.
func (p *pair) write(dir string, files ...string) {
	for _, file := range files {
		name, content, wanted := strings.Cut(file, "=")
		path := filepath.Join(dir, name)
		if check(p.t, os.RemoveAll(path)); !wanted {
			continue
		}
		check(p.t, os.MkdirAll(filepath.Dir(path), 0o777))
		if target, link := strings.CutPrefix(content, ">"); link {
			check(p.t, os.Symlink(target, path))
			continue
		}
		p.clock = p.clock.Add(time.Second + 1)
		check(p.t, os.WriteFile(path, []byte(content), 0o644))
		check(p.t, os.Chtimes(path, p.clock, p.clock))
	}
}

// has compares a folder's files with some in the form that write takes.
func (p *pair) has(dir string, want ...string) {
	p.t.Helper()
	var got []string
	check(p.t, filepath.WalkDir(dir, func(path string, e fs.DirEntry, err error) error {
		if name := strings.TrimPrefix(path, dir+"/"); err != nil || e.IsDir() || name == ".dispatch-sent.json" {
			return err
		} else if target, err := os.Readlink(path); err == nil {
			got = append(got, name+"=>"+target)
		} else {
			content, _ := os.ReadFile(path)
			got = append(got, name+"="+string(content))
		}
		return nil
	}))
	if diff := cmp.Diff(want, got); diff != "" {
		p.t.Fatalf("%s (-want +got):\n%s", dir, diff)
	}
}

// says checks what the user was told. With "", that must be nothing.
func (p *pair) says(told, want string) {
	p.t.Helper()
	if !strings.Contains(told, want) || want == "" && told != "" || strings.Contains(told, "error: ") != strings.Contains(want, "error: ") {
		p.t.Fatalf("the user is told %q, and should be told %q", told, want)
	}
}
