package importer

import (
	"slices"
	"strings"

	containers "dispatch-slurm/adapter/internal/supervisor/container"
)

// The options that Pyxis adds to srun, less --container-save, which every attempt would obey again.
const (
	pyxisSwitches = "container-mount-home no-container-mount-home container-remap-root no-container-remap-root " +
		"container-entrypoint no-container-entrypoint container-entrypoint-log container-writable container-readonly"
	pyxisValued = "container-image container-mounts container-workdir container-name container-env container-unshare"
)

// container is the job file's key, for Pyxis.
type container struct {
	image        string
	mounts, args []string
	// workdir is nil for the image's own.
	workdir word
}

// readPyxis takes one of srun's options.
func (l *lifter) readPyxis(name string, value word) error {
	if l.job.container == nil {
		l.job.container = &container{}
	}
	c := l.job.container
	if name == "container-workdir" {
		c.workdir = l.underOwnNames(value)
		return nil
	}
	text, err := l.template(l.underOwnNames(value))
	switch {
	case err != nil:
		return err
	case l.oneShell && strings.Contains(text, "{{env."):
		return l.refuse("srun's --%s is known only once the command runs, and the key container is read before that", name)
	case among(pyxisSwitches, name):
		c.args = append(c.args, "--"+name)
	case name == "container-image":
		c.image = text
	case name == "container-mounts":
		for mount := range strings.SplitSeq(text, ",") {
			// Pyxis has flags and kinds of mounts that the key lacks.
			if containers.CheckMount(mount) == nil && pattern(`^([/.]|\{\{)`).MatchString(mount) {
				c.mounts = append(c.mounts, mount)
			} else if mount != "" {
				c.args = append(c.args, "--"+name+"="+mount)
			}
		}
	default:
		c.args = append(c.args, "--"+name+"="+text)
	}
	return nil
}

// enterPyxis follows srun's last option. What comes after it is read inside the container, if there is one.
func (l *lifter) enterPyxis() error {
	c := l.job.container
	if c == nil {
		return nil
	}
	if c.image == "" {
		return l.refuse("srun has options of Pyxis and no --container-image, so it may join a container that something else has started")
	}
	// The image's variables win over the job's.
	l.onNode.environment, l.onNode.named["PWD"] = true, true
	if c.workdir != nil {
		folder := slices.Clone(c.workdir)
		for i := range folder {
			folder[i].quoted = true
		}
		// Pyxis takes the option only once, and dispatch gives it.
		text, err := l.render(folder)
		if err != nil {
			return err
		}
		l.lines = append(l.lines, "cd "+text)
	}
	return nil
}

// notePyxis says what differs in the container. program is what the workers run.
func (l *lifter) notePyxis(program word) {
	if l.job.container == nil {
		return
	}
	l.job.notes.add(l.line, lifted, "srun's container is now container; dispatch's agent runs in it too, and the job's folder is mounted at its own path")
	switch {
	case slices.ContainsFunc(l.lines, pattern(`^cd\s+['"]?[/$]`).MatchString):
	case pattern(`^[/\x00]`).MatchString(program.shape()):
		l.job.notes.add(l.line, changed, "the workers now start in the job's folder, and not in the image's WORKDIR")
	default:
		l.job.notes.add(l.line, warning, "the workers now start in the job's folder, and not in the image's WORKDIR; "+
			"if %s is in the image, start train.command with a cd to its folder", program)
	}
}

func (w *writer) container(c *container) {
	if c == nil {
		return
	}
	w.line(0, "container:", directive{})
	w.value(1, "runtime", "pyxis", "")
	w.value(1, "image", c.image, "")
	w.list(1, "mounts", c.mounts)
	w.list(1, "args", c.args)
}
