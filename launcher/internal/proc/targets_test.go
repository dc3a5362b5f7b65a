package proc

import (
	"slices"
	"strings"
	"syscall"
	"testing"
)

func TestTargetsBeneathAnUnknownLauncher(t *testing.T) {
	const base, catches = 1 << 30, Signals(1 << (syscall.SIGTERM - 1)) // no real process has such an id
	for name, test := range map[string]struct {
		parent, child Signals
		childName     string
		role          Role
		want          []int
	}{
		"ranks that save":       {0, catches, "python", NestedWorker, []int{1, 2}},
		"a parent that handles": {catches, catches, "python", NestedWorker, []int{0}},
		"nobody saves":          {0, 0, "python", NestedWorker, []int{0}},
		"data loaders":          {0, catches, "pt_data_worker", NestedWorker, []int{0}},
		"not nested":            {0, catches, "python", Worker, []int{0}},
	} {
		table := Table{base: {{PID: base + 1, Name: test.childName, Caught: test.child}, {PID: base + 2, Name: test.childName, Caught: test.child}}}
		var got []int
		for _, p := range table.Deliver(syscall.SIGTERM, test.role, Process{PID: base, Name: "python", Caught: test.parent}).Targets {
			got = append(got, p.PID-base)
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("%s: got %v; want %v", name, got, test.want)
		}
	}
}

func TestIsDeepSpeed(t *testing.T) {
	for line, want := range map[string]bool{
		"python -u -m deepspeed.launcher.launch --node_rank=0 train.py": true, "python /env/bin/deepspeed train.py": true,
		"python -u train.py --strategy deepspeed": false, "": false,
	} {
		if isDeepSpeed(strings.Fields(line)) != want {
			t.Errorf("%q: want %v", line, want)
		}
	}
}

func TestSetsTrap(t *testing.T) {
	for script, want := range map[string]bool{
		"trap 'exit 75' TERM USR1; python train.py": true,
		"set -e\ntrap cleanup EXIT SIGTERM\n":       true,
		"trap \"echo \\\"bye\\\"\nexit\" 2 15":      true,
		"trap 'kill -s TERM 0' EXIT":                false,
		"trap cleanup EXIT # not TERM":              false,
		"trap cleanup EXIT\necho TERM":              false,
		"trap - TERM":                               false,
		"# trap cleanup TERM":                       false,
		"unused() {\n  trap cleanup TERM\n}":        false,
	} {
		if setsTrap(script, syscall.SIGTERM) != want {
			t.Errorf("%q: want %v", script, want)
		}
	}
}
