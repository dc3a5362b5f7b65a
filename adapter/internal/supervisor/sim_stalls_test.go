package supervisor

import (
	"time"

	"dispatch-slurm/adapter/internal/supervisor/event"
	"dispatch-slurm/launcher/link"
	"dispatch-slurm/launcher/stacks"
)

// TakeStacks finds a program that works somewhere else each time, and one that is stuck always on the same line.
func (t *simTask) TakeStacks(saves []link.Checkpoint) (taken event.StacksTaken) {
	s := t.j.s
	if taken.Err = (simNodes{t.j}).request("stacks", func() {}); taken.Err != nil {
		return taken
	}
	s.locked(func() {
		taken.Look.Time, taken.HasSave = time.Now(), len(saves) > 0
		node := stacks.Node{Name: t.Brief.Nodes[0]}
		if t.alive {
			node.Programs = []stacks.Program{{Node: node.Name, Rank: new(0), Stack: stacks.Stack{{File: "train.py", Line: 1}}}}
			node.Meters = []stacks.Meter{{PID: 1, Sum: 1, Restless: !t.stuck}}
		}
		taken.Look.Nodes = []stacks.Node{node}
		if len(t.j.deadNodes) > 0 {
			taken.Look.Silent = t.j.deadNodes[:1]
		}
	})
	return taken
}
