package slurm

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// ConfFile holds the words of one of Slurm's configuration files and of those that it includes, in lower
// case and without comments. It is empty if the file cannot be read.
type ConfFile []string

// ReadConfFile reads the file with this name from the folder of slurm.conf, which is at path.
func ReadConfFile(path, name string) ConfFile {
	if path == "" {
		return nil
	}
	if name != "slurm.conf" {
		path = filepath.Join(filepath.Dir(path), name)
	}
	const deepestInclude = 4
	return readConf(path, deepestInclude)
}

func readConf(path string, depth int) ConfFile {
	text, err := os.ReadFile(path)
	if err != nil || depth == 0 {
		return nil
	}
	var words ConfFile
	for line := range strings.Lines(string(text)) {
		line, _, _ = strings.Cut(line, "#")
		fields := strings.Fields(line)
		if len(fields) != 2 || !strings.EqualFold(fields[0], "include") {
			words = append(words, strings.Fields(strings.ToLower(line))...)
			continue
		}
		pattern := fields[1]
		if !filepath.IsAbs(pattern) {
			pattern = filepath.Join(filepath.Dir(path), pattern)
		}
		files, _ := filepath.Glob(pattern)
		for _, file := range files {
			words = append(words, readConf(file, depth-1)...)
		}
	}
	return words
}

// Value returns the last value of a setting, whose name is in lower case, or "".
func (f ConfFile) Value(name string) string {
	for _, word := range slices.Backward(f) {
		if value, ok := strings.CutPrefix(word, name+"="); ok {
			return strings.Trim(value, `"`)
		}
	}
	return ""
}

// IsOn reports whether a setting is on, in any of Slurm's spellings.
func (f ConfFile) IsOn(name string) bool {
	return slices.Contains([]string{"yes", "up", "true", "1"}, f.Value(name))
}

// CgroupAndChildren is the Tracker of a site with proctrack/cgroup and SignalChildrenProcesses=yes.
const CgroupAndChildren = "cgroup+children"

// Tracker says which processes Slurm signals: it is Proctrack, or CgroupAndChildren. scontrol does not show
// that setting, so it is read from this machine's cgroup.conf.
func (c Config) Tracker() string {
	if c.Proctrack != "cgroup" || c.Version < "23.11" {
		return c.Proctrack
	}
	// Without a slurm.conf of their own, machines keep the controller's files under /run.
	for _, path := range []string{cmp.Or(os.Getenv("SLURM_CONF"), c.Settings["SLURM_CONF"]), "/run/slurm/conf/slurm.conf"} {
		if ReadConfFile(path, "cgroup.conf").IsOn("signalchildrenprocesses") {
			return CgroupAndChildren
		}
	}
	return c.Proctrack
}

// SignalsEveryProcess reports whether a Tracker sends a step's signals to all of its tasks' descendants.
func SignalsEveryProcess(tracker string) bool {
	tracker = strings.TrimPrefix(tracker, "proctrack/")
	return tracker == "linuxproc" || tracker == CgroupAndChildren
}
