package jobfile

import (
	"embed"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"dispatch-slurm/launcher/yamlfile"
)

// An Outline is what a laptop can tell of a job that a cluster will read.
type Outline struct {
	// Files holds the job file and its launch files, by the names under which they are read.
	Files map[string][]byte
	// Written is workdir as the job has it. Workdir is that folder here, or empty if it is not one to send.
	Written, Workdir string
	MaxBytes         int64
	// Unsent holds the checkpoint roots and container images that exist in Workdir. A snapshot would not copy those.
	Unsent []string
}

// LoadOutline reads the job file at path as far as it can be read here. It fails only if the file cannot be read
// at all: the cluster, which has the data and a profile of its own, finds the faults.
func LoadOutline(path string, options Options) (*Outline, error) {
	o := &Outline{Files: map[string][]byte{}}
	l := newLoader(path)
	options.Profile = ""
	l.options, l.config, l.outline = options, os.DevNull, o
	l.folder = func(string) fs.FS { return embed.FS{} }
	l.readFile = func(name string) ([]byte, error) {
		data, err := yamlfile.ReadFile(name)
		if err == nil && name != os.DevNull {
			o.Files[name] = data
		}
		return data, err
	}
	if _, err := l.loadFile(path); l.job == nil {
		return nil, err
	}
	if l.job.Snapshot != nil {
		o.MaxBytes = l.job.Snapshot.MaxBytes
	} else {
		o.Workdir = ""
	}
	return o, nil
}

// findUnsent goes by the settings as they are written, since a stage with any fault has no plan for its checkpoints.
func (o *Outline) findUnsent(stages []*stageLoader) {
	if o == nil {
		return
	}
	const mostPoints = 200
	for _, s := range stages {
		for _, n := range []*yamlfile.Node{s.tree.Get("checkpoint", "root"), s.launch.Get("checkpoint", "root"), s.tree.Get("container", "image")} {
			for index := range min(max(s.work.Sweep.Size(), 1), mostPoints) {
				values := s.early()
				if s.work.Sweep.Size() > 0 {
					values = s.work.Values("RUN", "UNIT", index)
				}
				written, _ := values.Text(text(n))
				path := absolute(o.Workdir, written)
				if _, err := os.Lstat(path); err == nil && strings.HasPrefix(path, o.Workdir+"/") && !slices.Contains(o.Unsent, path) {
					o.Unsent = append(o.Unsent, path)
				}
			}
		}
	}
}

// readFrom returns a readFile that finds a laptop's files first.
func readFrom(files map[string][]byte) func(string) ([]byte, error) {
	return func(name string) ([]byte, error) {
		if data, sent := files[name]; sent {
			return data, nil
		}
		return yamlfile.ReadFile(name)
	}
}

// placeWorkdir returns the stage's workdir. For a laptop's job, a relative one is the folder that has received its code.
func (s *stageLoader) placeWorkdir() string {
	written, here := filepath.Clean(s.Workdir), absolute(s.dir, s.Workdir)
	n := s.tree.Get("workdir")
	unknown := n != nil && (n.Unknown || strings.Contains(n.Text, "{{"))
	if o := s.outline; o != nil && o.Written == "" && !unknown {
		o.Written = written
		if info, err := os.Stat(here); err == nil && info.IsDir() && !filepath.IsAbs(written) {
			o.Workdir = here
		}
	}
	switch sent := s.options.Sent.Job; {
	case sent == nil || unknown || filepath.IsAbs(written):
		return here
	case sent.Folder != "" && written == sent.Workdir:
		return sent.Folder
	case strings.HasPrefix(written, "~") || strings.Contains(written, "$"):
		return here // which is reported as not expanded
	case written == sent.Workdir:
		s.report.Errorf(s.tree.At("workdir"), "workdir %q is no folder on the machine that you submit from; correct the path, which is relative to the job file, or write the full path of a folder on the cluster", written)
	default:
		s.report.Errorf(s.tree.At("workdir"), "over ssh, a relative workdir is the one folder that is sent; set it at the top only, with no var of the cluster's profile, or write a full path")
	}
	return "/"
}

// sendsCode reports a job that runs a laptop's code. It gets a snapshot unasked, since later code arrives in the same folder.
func (l *loader) sendsCode() bool {
	return l.options.Sent.Project() != "" || l.outline != nil && l.outline.Workdir != ""
}

// inProfile reports a place in this machine's profiles, or in a laptop's.
func (l *loader) inProfile(at yamlfile.Position) bool {
	sent := l.options.Sent.Profile
	return at.File == l.config || sent != nil && strings.HasPrefix(at.File, sent.File)
}
