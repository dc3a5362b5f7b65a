package stacks

import (
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"dispatch-slurm/launcher/internal/proc"
)

const torch = "/env/lib/python3.12/site-packages/torch/"

var (
	inDataset   = Stack{{"/p/dataset.py", 88, "__getitem__"}, {torch + "utils/data/_utils/fetch.py", 52, "fetch"}}
	inBackward  = Stack{{torch + "autograd/graph.py", 8, "_engine_run_backward"}, {"/p/train.py", 40, "main"}}
	inBarrier   = Stack{{torch + "distributed/distributed_c10d.py", 9, "barrier"}, {"/p/train.py", 50, "main"}}
	inItem      = Stack{{"/p/train.py", 44, "main"}}
	awaitsBatch = Stack{{"/env/lib/python3.12/selectors.py", 4, "select"}, {torch + "utils/data/dataloader.py", 1, "_get_data"}, {"/p/train.py", 38, "main"}}
	idleLoader  = Stack{{"/env/lib/python3.12/selectors.py", 4, "select"}, {torch + "utils/data/_utils/worker.py", 3, "_worker_loop"}}
	inTorchrun  = Stack{{torch + "distributed/launcher/api.py", 2, "launch_agent"}, {"/env/bin/torchrun", 8, "<module>"}}
)

func ranks(state string, stacks ...Stack) (programs []Program) {
	for rank, stack := range stacks {
		programs = append(programs, Program{Node: []string{"n1", "n2"}[rank/2%2], Rank: new(rank), Name: "python", State: state, Stack: stack})
	}
	return programs
}

func changed(programs []Program, rank int, change func(*Program)) []Program {
	change(&programs[rank])
	return programs
}

func TestHeadline(t *testing.T) {
	monitor := Program{Node: "n1", Name: "sleep", State: "sleeping", WaitsIn: "hrtimer_nanosleep"}
	for _, c := range []struct {
		name     string
		programs []Program
		want     string
		odd      []int
	}{
		{"one rank in its dataset", append(ranks("sleeping", inBackward, inBackward, inDataset, inBackward), monitor),
			"rank 2 on n2 is at dataset.py:88 in __getitem__; the other 3 wait at train.py:40 in main (inside _engine_run_backward)", []int{2}},
		{"one of two", ranks("running", inBarrier, inItem),
			"rank 1 on n1 is at train.py:44 in main; the other waits at train.py:50 in main (inside barrier)", []int{1}},
		{"most are stuck, and one waits", ranks("sleeping", inBackward, inDataset, inDataset, inDataset),
			"ranks 1, 2 and 3 on n1 and n2 are at dataset.py:88 in __getitem__; the other waits at train.py:40 in main (inside _engine_run_backward)", []int{1, 2, 3}},
		{"one in another collective, while the rest wait for their GPUs", ranks("running", inItem, inItem, inItem, inBarrier),
			"rank 3 on n2 is at train.py:50 in main (inside barrier); the other 3 are at train.py:44 in main", []int{3}},
		{"a loader's process", changed(ranks("sleeping", inBackward, awaitsBatch, inBarrier), 1, func(p *Program) {
			p.Helpers = []Helper{{Name: "thread", Stack: inItem}, {Name: "pt_data_worker", State: "sleeping", Stack: inDataset}}
		}), "rank 1 on n1 is at dataset.py:88 in __getitem__ in a data loader's process; the other 2 wait at 2 places", []int{1}},
		{"a stopped rank", changed(ranks("running", inBarrier, nil), 1, func(p *Program) { p.State = "stopped" }),
			"rank 1 on n1 is stopped; the other waits at train.py:50 in main (inside barrier)", []int{1}},
		{"nothing to choose by", ranks("sleeping", inItem, inDataset),
			"rank 0 on n1 is at train.py:44 in main; rank 1 on n1 is at dataset.py:88 in __getitem__", []int{0, 1}},
		{"all alike", ranks("running", inItem, inItem, inItem), "all 3 ranks are at train.py:44 in main", []int{0, 1, 2}},
		{"no Python", []Program{monitor}, "sleep on n1 is sleeping (hrtimer_nanosleep)", nil},
		{"no ranks", []Program{monitor, {Node: "n1", Name: "python", Stack: inItem}}, "python on n1 is at train.py:44 in main", nil},
		{"nothing", nil, "none of its processes was found", nil},
	} {
		got, odd := Headline(Grouped(c.programs))
		if named := slices.Concat(odd...).Ranks(); got != c.want || !slices.Equal(named, c.odd) {
			t.Errorf("%s: got %q with ranks %v, want %q with %v", c.name, got, named, c.want, c.odd)
		}
	}
}

func TestMovement(t *testing.T) {
	const elapsed, mebibyte = 100 * time.Second, 1 << 20
	python, native := Meter{PID: 7, Who: "rank 1", Sum: 1, Resident: 900 * mebibyte}, Meter{PID: 7, Who: "rank 1"}
	for _, c := range []struct {
		name   string
		before Meter
		change func(*Meter)
		want   string
	}{
		{"asleep", python, func(*Meter) {}, ""},
		{"NCCL spins", python, func(m *Meter) { m.CPU = 2 * elapsed }, ""},
		{"it prints the same line, and a logger samples the system", python, func(m *Meter) { m.Bytes = 2 * mebibyte }, ""},
		{"a monitor has started another sleep", native, func(m *Meter) { m.PID, m.MainBytes, m.Bytes, m.Resident = 8, 200<<10, 200<<10, 9*mebibyte }, ""},
		{"torchrun's loop", python, func(m *Meter) { m.Polls, m.Sum = true, 2 }, ""},
		{"another line", python, func(m *Meter) { m.Sum = 2 }, "is running through its code"},
		{"a loop that was mostly on the same line", python, func(m *Meter) { m.Restless = true }, "is running through its code"},
		{"a new Python", python, func(m *Meter) { m.PID = 8 }, "is running through its code"},
		{"a slow save", python, func(m *Meter) { m.MainBytes = 200 << 10 }, "is reading or writing"},
		{"an upload by other threads", python, func(m *Meter) { m.Bytes = 10 * mebibyte }, "is reading or writing"},
		{"a compiler inside the process", python, func(m *Meter) { m.Resident += 50 * mebibyte }, "is taking or freeing memory"},
		{"compilers that have come and gone", python, func(m *Meter) { m.ChildCPU = elapsed / 2 }, "is computing, and gives no stack"},
		{"the same, on a crowded node", python, func(m *Meter) { m.ChildCPU, m.InProgram = elapsed/100, true }, "is computing, and gives no stack"},
		{"a monitor's loop runs nvidia-smi", native, func(m *Meter) { m.ChildCPU = elapsed / 100 }, ""},
		{"a program that is not Python computes", native, func(m *Meter) { m.CPU = elapsed }, "is computing, and gives no stack"},
		{"no accounting of I/O", python, func(m *Meter) { m.Unmetered = true }, "may be reading or writing, which this kernel does not tell"},
	} {
		now := c.before
		c.change(&now)
		if c.want != "" {
			c.want = "rank 1 on n1 " + c.want
		}
		before := Look{Nodes: []Node{{Name: "n1", Meters: []Meter{c.before}}}}
		if got := Movement(before, Look{Time: before.Time.Add(elapsed), Nodes: []Node{{Name: "n1", Meters: []Meter{now}}}}); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestUsual(t *testing.T) {
	for strays, want := range []bool{false, false, true} {
		dumps := slices.Concat(slices.Repeat([]dump{{threads: []Stack{inBarrier}}}, strays), slices.Repeat([]dump{{threads: []Stack{inItem}}}, 14))
		if got, _, restless := usual(dumps); restless != want || !slices.Equal(got.main(), inItem) {
			t.Errorf("with %d strays: got %v, restless %t", strays, got, restless)
		}
	}
}

func TestDescribeLooksThroughLaunchers(t *testing.T) {
	process := func(pid, parent int, name string, rank *int, stack Stack) *seen {
		return &seen{
			Process: proc.Process{PID: pid, Parent: parent, Name: name}, rank: rank, state: "sleeping", dump: dump{threads: []Stack{stack}},
			ours: name == "dispatch", serves: name == "tee", starts: name == "bash",
		}
	}
	node := describe("n1", []*seen{
		process(1, 0, "dispatch", nil, nil), process(2, 1, "bash", new(0), nil), process(3, 2, "tee", new(0), nil),
		process(4, 2, "python", new(0), inTorchrun), process(5, 4, "python", new(0), awaitsBatch),
		process(6, 5, "pt_data_worker", new(0), idleLoader), process(7, 5, "pt_data_worker", new(0), inDataset),
		process(8, 5, "python", new(1), inBackward), // as Lightning's first rank starts the others
	})
	want := []Program{
		{Node: "n1", Rank: new(0), PID: 5, Name: "python", State: "sleeping", Stack: awaitsBatch,
			Helpers: []Helper{{Name: "pt_data_worker", PID: 7, State: "sleeping", Stack: inDataset}}},
		{Node: "n1", Rank: new(1), PID: 8, Name: "python", State: "sleeping", Stack: inBackward},
	}
	if diff := cmp.Diff(want, node.Programs); diff != "" || len(node.Meters) != 7 {
		t.Errorf("%d meters; %s", len(node.Meters), diff)
	}
}

func TestParseDump(t *testing.T) {
	got := parseDump(`Thread 0x00007f03 [worker] (most recent call first):
  File "/p/\u6570\u636e, line 1.py", line ??? in f

Current thread 0x00007f02 (most recent call first):
  File "/run/python/_dispatch_stacks.py", line 80 in serve

Thread 0x00007f01 (most recent call first):
  File "/p/dataset.py", line 88 in __getitem__
  File "/env/lib/python3.12/multiprocessing/process.py", line 314 in _bootstrap
  File "/p/train.py", line 38 in main
  ...

end 5
Thread 0x00007f01 (most recent call first):
`)
	want := dump{rank: "5", threads: []Stack{
		{inDataset[0], {"/env/lib/python3.12/multiprocessing/process.py", 314, "_bootstrap"}}, {{"/p/数据, line 1.py", 0, "f"}},
	}}
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(dump{})); diff != "" {
		t.Error(diff)
	}
}
