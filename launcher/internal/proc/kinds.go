package proc

import "slices"

// StartsOthers reports whether p is a shell or a wrapper, which does little but run other programs.
func (p Process) StartsOthers() bool { return p.isShell() || slices.Contains(wrappers, p.Name) }

// Serves reports whether p only passes another program's output on, or cleans up after it.
func (p Process) Serves() bool {
	return slices.Contains(plumbing, p.Name) && p.ReadsPipe() || p.isCleaner()
}
