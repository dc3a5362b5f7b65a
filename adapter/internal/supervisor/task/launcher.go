package task

import (
	"syscall"
	"time"

	"dispatch-slurm/adapter/internal/run/recovery"
)

// launcher is a command that is launch train and nothing else. It signals, watches and kills its own workers.
type launcher struct{ *base }

// Run passes no arguments, since the launcher's brief carries them.
func (l launcher) Run() recovery.Exit { return l.runCommand(l.Session, nil) }

func (launcher) Save(Stop) {}

func (launcher) Forward(syscall.Signal) {}

func (l launcher) Confirm(reported bool) recovery.Remains {
	// The launcher's result vouches for its workers, and it starts nothing else.
	unkillable := !reported && !l.killAll()
	l.relay.Close(20 * time.Millisecond) // its srun may hold the pipe for a while
	l.training.finish()
	return recovery.Remains{Unkillable: unkillable, LastLines: l.relay.LastLines()}
}
