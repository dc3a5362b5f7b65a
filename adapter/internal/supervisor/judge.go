package supervisor

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/recovery"
	"dispatch-slurm/launcher/link"
)

// judge says why the attempt ended. over is the job's ending, if it has one.
func (a *attempt) judge(out outcome, over *record.Ending) *record.Ending {
	own := a.ownEnding(out)
	// When all the others fall silent, and Slurm's controller too, it is this node that is lost.
	if batch := a.s.journal.read().Nodes[0]; own.Reason == record.NodeLost && a.unheard && len(own.BadNodes) >= len(a.nodes)-1 {
		own = ending(record.NodeLost, exit.Interrupted, "the batch node %s was cut off from the others and from Slurm", batch)
	}
	if over == nil {
		over = a.outsideStop(own.Reason == record.Interrupted)
	}
	name, doneFile := a.doneFile()
	// The launcher knows whether a signal came before its workers finished; a plain command's exit 0 does
	// not tell. When Slurm ends a job it may signal the workers first, so then nobody knows.
	trusted := a.s.launches() && !a.s.monitor.termed.Load()
	switch {
	case own.Reason == record.Succeeded && over == nil || own.Reason == record.Succeeded && trusted:
		if name != "" && doneFile == nil {
			return ending(record.Unfinished, exit.Interrupted, "the command exited 0 without writing %s", name)
		}
	case own.Reason == record.Succeeded && a.vouches(doneFile):
	case over == nil:
	case own.Reason == record.NodeLost && slices.Contains(over.BadNodes, a.s.journal.read().Nodes[0]):
		return over // the nodes that fell silent are not to blame
	case over.Reason != record.Cancelled && slices.Contains([]record.Reason{record.OutOfMemory, record.BadConfig, record.NodeLost, record.GPUFault}, own.Reason):
	default:
		taken := *over
		taken.Time = time.Now()
		return &taken
	}
	return own
}

// sighting is a signal that was seen to reach the command.
type sighting struct {
	name string // with SIG
	at   time.Time
}

// outsideStop returns an ending if a signal that was not ours has asked the command to stop, while the job
// goes on. A program that has run on for long after it, or was only asked to save, has not been stopped.
func (a *attempt) outsideStop(launcherSaysSo bool) *record.Ending {
	seen := a.s.signalled.Load()
	if a.s.launches() {
		seen = nil
	}
	switch {
	case (seen != nil || launcherSaysSo) && a.s.monitor.warned(a.s.journal.read().Limit):
		return recovery.Describe(record.TimeLimit, a.s.id, time.Now())
	case seen != nil && (seen.name == "SIGTERM" || seen.name == "SIG"+a.s.work.Signal.Name) && time.Since(seen.at) < max(a.s.work.Signal.Grace, 10*time.Minute):
		return ending(record.Interrupted, exit.Interrupted, "the command was sent %s", seen.name)
	}
	return nil
}

// doneFile returns the name of recovery.doneFile, if there is one, and the file, if it exists.
func (a *attempt) doneFile() (name string, file os.FileInfo) {
	if name = a.s.work.Recovery.DoneFile; name == "" {
		return "", nil
	}
	if replaced, err := a.session.Values(a.s.values).Text(name); err == nil {
		name = replaced
	}
	path := a.session.Abs(name)
	// Listing the folder makes an NFS client forget that the file was missing.
	_, _ = record.Names(path[:strings.LastIndexByte(path, '/')+1])
	file, _ = os.Stat(path)
	return name, file
}

// vouches reports whether the done file shows that the work was finished in spite of a stop signal. When Slurm
// sends TERM to srun's tasks alone, bash text may have gone on to write it.
func (a *attempt) vouches(file os.FileInfo) bool {
	if seen := a.s.signalled.Load(); seen != nil && seen.name == "SIGTERM" && a.s.work.Command.Bash != "" {
		return false
	}
	return file != nil && (a.oldDoneFile == nil || !file.ModTime().Equal(a.oldDoneFile.ModTime()))
}

// ownEnding says how the attempt ended, leaving aside what Slurm did to the job.
func (a *attempt) ownEnding(out outcome) *record.Ending {
	if result := a.result; a.verdict == nil && result != nil && result.Reason != link.Succeeded {
		own := ending(result.Reason, result.ExitCode, "%s", result.Message)
		own.BadNodes, own.LastLines = result.BadNodes, result.LastLines
		return own
	}
	own := a.verdict
	switch {
	case own != nil:
	case out.ending != nil:
		own = out.ending
	case out.code == 0:
		return ending(record.Succeeded, 0, "the command exited 0")
	case a.s.launches():
		own = ending(record.WorkerFailed, out.code, "the launcher %s", exitWords(out.code))
	default:
		own = ending(record.WorkerFailed, out.code, "the command %s", exitWords(out.code))
	}
	if own.LastLines == nil && a.relay != nil {
		own.LastLines = a.relay.LastLines()
	}
	if own.Reason == record.WorkerFailed && (a.s.watch.outOfMemory() || slices.ContainsFunc(own.LastLines, saysOutOfMemory)) {
		own.Reason, own.Message = record.OutOfMemory, own.Message+" when the job ran out of memory"
	}
	return own
}

// saysOutOfMemory matches what slurmstepd and srun print when the kernel has killed a task for its memory.
func saysOutOfMemory(line string) bool {
	return strings.Contains(line, "Detected") && (strings.Contains(line, "oom-kill event") || strings.Contains(line, "oom_kill event")) ||
		strings.HasPrefix(line, "srun: error:") && strings.HasSuffix(line, "Out Of Memory")
}

func exitWords(code int) string {
	if name := unix.SignalName(syscall.Signal(code - 128)); code > 128 && name != "" {
		return fmt.Sprintf("was killed by %s (exit code %d)", name, code)
	}
	return fmt.Sprintf("failed with exit code %d", code)
}
