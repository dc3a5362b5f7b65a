package survey

import (
	"crypto/rand"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"dispatch-slurm/adapter/internal/terminal"
	"dispatch-slurm/launcher/stacks"
)

func TestAnswersSurviveBeingMixed(t *testing.T) {
	var nodes []stacks.Node
	var answers [][]string
	for _, name := range []string{"n1", "n2", "n3"} {
		node := stacks.Node{Name: name}
		for range 100 {
			node.Programs = append(node.Programs, stacks.Program{Name: rand.Text()})
		}
		var answer strings.Builder
		if err := encode(&answer, node); err != nil {
			t.Fatal(err)
		}
		nodes, answers = append(nodes, node), append(answers, slices.Collect(strings.Lines(answer.String())))
	}
	answers[2] = answers[2][:len(answers[2])-1] // it was cut short
	output := "a task prolog speaks\n"
	for line := range 20 {
		for _, answer := range answers {
			if line < len(answer) {
				output += answer[line]
			}
		}
	}
	want := stacks.Look{Nodes: nodes[:2], Silent: []string{"n3", "n4"}}
	if diff := cmp.Diff(want, gather(output, []string{"n1", "n2", "n3", "n4"})); diff != "" || len(answers[0]) < 3 {
		t.Errorf("in %d lines: %s", len(answers[0]), diff)
	}
}

func TestShow(t *testing.T) {
	library := stacks.Frame{File: "/env/site-packages/torch/autograd/graph.py", Line: 8, Function: "backward"}
	waits := append(slices.Repeat(stacks.Stack{library}, 6), stacks.Frame{File: "/p/train.py", Line: 40, Function: "main"})
	node := stacks.Node{Name: "n1"}
	for rank, stack := range []stacks.Stack{waits, waits, {{File: "/p/\x1b[2Jdata.py", Line: 88, Function: "load"}}, waits} {
		node.Programs = append(node.Programs, stacks.Program{Node: "n1", Rank: &rank, PID: 10 + rank, Name: "python", State: "sleeping", Stack: stack})
	}
	node.Programs[2].Helpers = []stacks.Helper{{Name: "curl", PID: 20, State: "blocked"}, {Name: "curl", PID: 21, State: "blocked"}}
	var page terminal.Page
	Show(&page, stacks.Look{Nodes: []stacks.Node{node}, Silent: []string{"n2"}}, false)
	if diff := cmp.Diff(`rank 2 on n1 is at data.py:88 in load; the other 3 wait at train.py:40 in main (inside backward)
no answer from n2

rank 2 on n1  python, pid 12, sleeping
  /p/data.py:88 in load
  its process curl, pid 20, blocked
  and 1 more of its threads and processes

ranks 0-1,3 on n1  the first: python, pid 10, sleeping
  /env/site-packages/torch/autograd/graph.py:8 in backward
  /env/site-packages/torch/autograd/graph.py:8 in backward
  /env/site-packages/torch/autograd/graph.py:8 in backward
  ... 3 more frames of libraries
  /p/train.py:40 in main
`, page.String()); diff != "" {
		t.Error(diff)
	}
}
