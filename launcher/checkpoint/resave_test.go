package checkpoint

import (
	"strings"
	"testing"

	"dispatch-slurm/launcher/launchfile"
)

// inTurn writes files one after another, each as NAME or NAME=CONTENT.
func (r *root) inTurn(folder, files string) {
	r.t.Helper()
	for field := range strings.FieldsSeq(files) {
		name, content, given := strings.Cut(field, "=")
		switch {
		case given:
		case holdsTensors(name):
			content = tensors
		case name != "DONE":
			content = "[1234]"
		}
		r.write(folder, tree{name: content})
	}
}

func TestASaveThatIsWrittenAgain(t *testing.T) {
	for _, tt := range []struct {
		name, list, first, again string
		tornStep, tornSlot       bool
	}{
		{"cut", "state DONE", "state DONE", "state=x", true, true},
		{"emptied", "state DONE", "state DONE", "state=", true, true},
		{"whole", "state DONE", "state DONE", "state=x DONE", false, false},
		{"marker listed first", "DONE state", "state DONE", "state=x", true, true},
		{"marker listed first, whole", "DONE state", "state DONE", "state=x DONE", false, false},
		{"half new", "model.pt optim.pt DONE", "model.pt optim.pt DONE", "model.pt", true, true},
		{"no marker", "optim model", "model optim", "model", true, true},
		{"a file that is written once", "state config", "config state", "state=x", false, false},
		{"data that sounds like a marker", "completed.json state", "completed.json state", "completed.json state=x", false, false},
		{"copied with its records", "state DONE", "state DONE", "DONE state", false, false},
		{"cut after a copy", "state DONE", "DONE state", "state=x", true, true},
		{"whole, then cut", "state DONE", "state DONE", "state DONE state=x", true, true},
		{"a file is added", "*.json DONE", "state.json DONE", "eval.json", false, false},
		{"JSON is amended", "state.json DONE", "state.json DONE", "state.json={}", false, true},
		{"a log grows", "log DONE", "log DONE", "log=12345678", false, true},
	} {
		for pattern, torn := range map[string]bool{"s{step}": tt.tornStep, "s*": tt.tornSlot} {
			t.Run(tt.name+" "+pattern, func(t *testing.T) {
				r := newRoot(t, launchfile.Checkpoint{Framework: "generic", Pattern: pattern, Complete: strings.Fields(tt.list)})
				r.inTurn("s1", tt.first)
				r.inTurn("s2", tt.first)
				r.resolves(Request{}, "s2")
				r.inTurn("s2", tt.again)
				if torn {
					r.resolves(Request{}, "s1", "s2")
					_, err := r.Commit(r.at("s2"), 0)
					must(t, err)
				}
				r.resolves(Request{}, "s2")
			})
		}
	}
}

func TestASlotThatWasNeverPublishedIsWrittenAgain(t *testing.T) {
	r := newRoot(t, launchfile.Checkpoint{Framework: "generic", Pattern: "slot*", Complete: []string{"state", "DONE"}})
	r.inTurn("slotA", "state DONE")
	r.inTurn("slotB", "state DONE")
	w := r.Watch(r.resolves(Request{}, "slotB"))
	r.inTurn("slotA", "state=x")
	polls(t, w.Finish)
	w = r.Watch(r.resolves(Request{}, "slotB", "slotA: state is newer than DONE"))
	r.inTurn("slotA", "state DONE")
	polls(t, w.Finish, UnknownStep)
	r.resolves(Request{}, "slotA")
}
