package usage

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAMonthStaysSmallAndKeepsItsPeaks(t *testing.T) {
	h := newHistory("n1", time.Now())
	const month = 30 * 24 * time.Hour
	for age := 5 * time.Second; age <= month; age += 5 * time.Second {
		used, degrees := reading{cpuSeconds: 10, memory: 1 << 30, peak: 1 << 30}, 60.0
		if age == 100*time.Hour {
			used.memory, used.peak, degrees = 9<<30, 9<<30, 95
		}
		h.add(age, used, []GPUSample{{UUID: "GPU-a", Temperature: &degrees, Power: new(math.NaN())}})
	}
	file := h.snapshot(true)
	text, err := json.Marshal(file)
	if must(t, err); len(text) > 100<<10 || len(file.Points) > maxPoints || len(file.Points) < maxPoints/2 {
		t.Errorf("%d points in %d bytes", len(file.Points), len(text))
	}
	var cpu, memory, degrees float64
	for i, p := range file.Points {
		cpu, memory = cpu+p.CPU.Mean*p.Seconds, max(memory, p.Memory.Max)
		degrees = max(degrees, file.GPUs[0].Points[i].Temperature.Max)
	}
	if want := 2 * month.Seconds(); cpu != want || file.CPUSeconds != want || memory != 9<<30 || file.PeakMemory != 9<<30 || degrees != 95 {
		t.Errorf("cpu %v and %v, memory %v and %v, degrees %v", cpu, file.CPUSeconds, memory, file.PeakMemory, degrees)
	}
	if p := file.GPUs[0].Points[0]; p.Utilization != nil || p.Power != nil {
		t.Errorf("what was not measured is %+v", p)
	}
}

func TestCensus(t *testing.T) {
	type row struct {
		pid, parent, own, children, pages int
		environment                       string
	}
	c := &census{Processes: Processes{ancestor: 10, entries: []string{"ID=a"}}}
	for _, step := range []struct {
		name         string
		rows         []row
		ticks, pages int
	}{
		{"a tree, and strangers", []row{{10, 1, 500, 0, 99, ""}, {12, 10, 10, 0, 1, ""}, {11, 12, 20, 0, 2, ""}, {30, 1, 900, 0, 99, "ID=ab"}, {40, 1, 0, 0, 0, ""}}, 30, 3},
		{"one execs with the variable", []row{{10, 1, 600, 0, 99, ""}, {12, 10, 15, 0, 1, ""}, {11, 12, 20, 0, 2, ""}, {40, 1, 7, 0, 4, "X=1\x00ID=a\x00"}}, 12, 7},
		{"a child is waited for, and one came and went", []row{{10, 1, 600, 0, 99, ""}, {12, 10, 15, 25 + 50, 1, ""}, {40, 1, 7, 0, 4, ""}}, 55, 5},
		{"an orphan stays, and a stranger reaps one", []row{{10, 1, 600, 0, 99, ""}, {12, 1, 16, 75, 1, ""}}, 1, 1},
	} {
		c.proc = t.TempDir()
		for _, r := range step.rows {
			dir := filepath.Join(c.proc, fmt.Sprint(r.pid))
			stat := fmt.Sprintf("%d (a) b) S %d 0 0 0 0 0 0 0 0 0 %d 0 %d 0 0 0 0 0 77 0 %d%s\n", r.pid, r.parent, r.own, r.children, r.pages, strings.Repeat(" 0", 28))
			must(t, os.Mkdir(dir, 0o700))
			must(t, os.WriteFile(dir+"/stat", []byte(stat), 0o600))
			must(t, os.WriteFile(dir+"/environ", []byte(r.environment), 0o600))
		}
		if got := c.take(); got.cpuSeconds != float64(step.ticks)/100 || got.memory != int64(step.pages*os.Getpagesize()) {
			t.Fatalf("%s: got %+v, want %d ticks and %d pages", step.name, got, step.ticks, step.pages)
		}
	}
}

func TestRecordsRealProcesses(t *testing.T) {
	id := t.TempDir()
	for name, processes := range map[string]Processes{"descendants": DescendantsOf(os.Getpid()), "environment": WithEnvironment("ID", id)} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			r := Start(Options{Dir: dir, Node: "n1", Processes: processes, GPUs: func() []GPUSample { return []GPUSample{{UUID: "GPU-a", Power: new(5.0)}} }})
			cmd := exec.Command("sh", "-c", `x=x; for _ in $(seq 25); do x=$x$x; done; echo; read -r _`)
			cmd.Env = append(os.Environ(), "ID="+id)
			stdin, err := cmd.StdinPipe()
			must(t, err)
			stdout, err := cmd.StdoutPipe()
			must(t, err)
			must(t, cmd.Start())
			defer func() { stdin.Close(); _ = cmd.Wait() }()
			_, err = stdout.Read(make([]byte, 1))
			must(t, err)
			must(t, r.Stop(time.Minute))
			file, err := Read(Path(dir, "n1"))
			must(t, err)
			if !file.Final || file.Node != "n1" || file.CPUSeconds <= 0 || file.PeakMemory < 32<<20 || file.GPUs[0].Points[0].Power.Max != 5 {
				t.Errorf("got %+v", file)
			}
			if info, _ := os.Stat(Path(dir, "n1")); info.Mode() != 0o600 {
				t.Errorf("the mode is %v", info.Mode())
			}
		})
	}
}

func TestABadDiskNeverBlocks(t *testing.T) {
	hang := make(chan struct{})
	r := start(Options{}, func(*File) error { <-hang; return nil })
	if r.Stop(time.Millisecond) == nil {
		t.Error("no error while the disk hangs")
	}
	close(hang)
	must(t, r.Stop(time.Minute))
	if Start(Options{Dir: filepath.Join(t.TempDir(), "missing")}).Stop(time.Minute) == nil {
		t.Error("no error for a missing folder")
	}
}

func TestReadRefusesOtherFiles(t *testing.T) {
	for content, want := range map[string]string{`{"version": 2, "points": 1}`: "newer dispatch", `{}`: "not a usage file", `{"ver`: "cannot read"} {
		path := Path(t.TempDir(), "n1")
		must(t, os.WriteFile(path, []byte(content), 0o600))
		if _, err := Read(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", content, err)
		}
	}
}

func BenchmarkSample(b *testing.B) {
	c := &census{Processes: DescendantsOf(1), proc: "/proc"}
	for b.Loop() {
		c.take()
	}
	b.ReportMetric(float64(len(c.members)), "processes")
}
