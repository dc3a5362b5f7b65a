package task

import (
	"os"
	"path/filepath"
	"time"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/recovery"
)

// doneFile is one look at recovery.doneFile.
type doneFile struct {
	name     string
	exists   bool
	modified time.Time
	// unknown says that the disk did not answer.
	unknown bool
}

func (b *base) lookAtDoneFile() doneFile {
	name := b.Work.Recovery.DoneFile
	if name == "" {
		return doneFile{}
	}
	if replaced, err := b.Session.Values(b.Values).Text(name); err == nil {
		name = replaced
	}
	path := b.Session.Abs(name)
	folder, _ := filepath.Split(path)
	_, _ = record.Names(folder) // makes an NFS client forget that the file was missing
	info, err := os.Stat(path)
	if err != nil {
		return doneFile{name: name}
	}
	return doneFile{name: name, exists: true, modified: info.ModTime()}
}

func (b *base) noteOldDoneFile() {
	opening := *b // a look that hangs goes on after this returns
	before, answered := onDisk(opening.lookAtDoneFile)
	b.doneBefore, b.doneBefore.unknown = before, !answered
	if before.exists && b.attempt.Number == 1 {
		b.Post.Warnf("%s (recovery.doneFile) exists already, so exit 0 will count as finished; remove it if it is an earlier run's", before.name)
	}
}

func (b *base) DoneFile() recovery.DoneFile {
	now, before := b.lookAtDoneFile(), b.doneBefore
	fresh := now.exists && !before.unknown && !now.modified.Equal(before.modified)
	return recovery.DoneFile{Name: now.name, Exists: now.exists, Fresh: fresh}
}
