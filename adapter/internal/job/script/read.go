package script

import (
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/templates"
)

// Read is the inverse of Render, for the process that the script becomes. args is what follows
// "supervise"; those of the form --run-KEY=value are returned as rest. It reads and closes the script's
// descriptors, so it works once.
func Read(args []string) (work *plan.Work, rest []string, err error) {
	work = defaults()
	settings := slices.Concat(workSettings(work)...)
	all := sections(work, &templates.Batch{})
	for _, arg := range args {
		name, value, _ := strings.Cut(arg, "=")
		switch i := slices.IndexFunc(all, func(s section) bool { return "--"+s.flag == name }); {
		case strings.HasPrefix(name, "--run-"):
			rest = append(rest, arg)
		case i >= 0:
			if err := all[i].decode(work, value); err != nil {
				return nil, nil, fmt.Errorf("cannot read the script's %s: %w", all[i].key, err)
			}
		default:
			if err := apply(settings, arg); err != nil {
				return nil, nil, fmt.Errorf("cannot read the script: %w", err)
			}
		}
	}
	if reflect.ValueOf(*work.Container).IsZero() {
		work.Container = nil
	}
	return work, rest, nil
}

func (s section) decode(w *plan.Work, source string) error {
	number, ok := strings.CutPrefix(source, "fd:")
	form := strings.TrimLeft(number, "0123456789")
	descriptor, err := strconv.Atoi(strings.TrimSuffix(number, form))
	if !ok || err != nil || descriptor < 3 || !slices.Contains([]string{verbatim, chomp, quoted}, form) {
		return fmt.Errorf("%q does not name a descriptor", source)
	}
	text, err := consume(descriptor)
	if err != nil {
		return err
	}
	if s.text != nil && form != quoted {
		if *s.text = text; form == chomp {
			*s.text = strings.TrimSuffix(text, "\n")
		}
		return nil
	}
	lines, err := templates.Split(text)
	if err != nil {
		return err
	}
	if s.text != nil {
		*s.text = strings.Join(slices.Concat(lines...), "")
		return nil
	}
	for _, words := range lines {
		if err := s.read(w, words); err != nil {
			return err
		}
	}
	return nil
}

var errNotOpened = errors.New("bash did not open it; check that the node's TMPDIR or /tmp has room, and that the script was not edited")

func consume(descriptor int) (string, error) {
	// Bash goes on when it cannot make a here-document. The number may then be in use by Go's runtime,
	// whose descriptors, unlike inherited ones, are all close-on-exec.
	if flags, err := unix.FcntlInt(uintptr(descriptor), unix.F_GETFD, 0); err != nil || flags&unix.FD_CLOEXEC != 0 {
		return "", errNotOpened
	}
	file := os.NewFile(uintptr(descriptor), "descriptor "+strconv.Itoa(descriptor))
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxScript))
	if err == nil && len(text) == 0 {
		err = errNotOpened
	}
	return string(text), err
}
