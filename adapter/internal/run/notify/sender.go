package notify

import (
	"strconv"

	"dispatch-slurm/adapter/internal/run/record"
)

// Command is the hidden command of dispatch that words and sends a message. Jobs run it as a process of its own, so
// that it has the environment that setup has left, with its proxies, and so that nothing in it can harm the caller.
const Command = "tell"

// Argv returns the command that tells of an event in a unit, if the user wants to hear of it.
func Argv(run *record.Run, key record.Key, event Event) []string {
	return []string{run.Binary, Command, run.Dir, key.Stage, strconv.Itoa(key.Index), string(event)}
}

// Wanted reports whether Argv may have anything to send. It reads the disk.
func Wanted(run *record.Run, key record.Key, event Event) bool {
	if _, outcomes := SweepMail(run.Stage(key.Stage)); event == Ended && len(outcomes) > 0 {
		return true
	}
	s, err := Load(run.Dir)
	return err != nil || s.Wants(event) // the command reports the error
}
