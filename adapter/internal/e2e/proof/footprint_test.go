//go:build bench

package proof

import (
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"dispatch-slurm/testdata/cluster"
)

const chattyRank = `#!/bin/bash
echo "$EPOCHREALTIME $RANK" >>"$TRIAL/ranks"
exec python -c '
import itertools, time
for step in itertools.count():
    print(f"step {step} loss 0.1234", flush=True)
    time.sleep(0.1)'
`

// footprint is in MiB and in seconds of CPU.
type footprint struct {
	rss, pss, private, cpu float64
	frames                 []uint64
}

// resident counts each page once, however many of the processes map it. Unlike PSS, it gains nothing from
// what they share with any other process.
func (f footprint) resident() float64 {
	return float64(len(slices.Compact(slices.Sorted(slices.Values(f.frames))))*os.Getpagesize()) / (1 << 20)
}

func (f footprint) plus(g footprint) footprint {
	return footprint{f.rss + g.rss, f.pss + g.pss, f.private + g.private, f.cpu + g.cpu, slices.Concat(f.frames, g.frames)}
}

// mebibytes reads a field of a file such as /proc/PID/status.
func mebibytes(text, field string) float64 {
	var kib float64
	_, rest, _ := strings.Cut(text, "\n"+field+":")
	_, _ = fmt.Sscan(rest, &kib)
	return kib / 1024
}

func (p process) footprint() footprint {
	memory := p.read("smaps_rollup")
	f := footprint{rss: mebibytes(memory, "Rss"), pss: mebibytes(memory, "Pss"), private: mebibytes(memory, "Anonymous"), frames: p.frames()}
	threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", p.pid))
	for _, thread := range threads {
		var nanoseconds float64
		_, _ = fmt.Sscan(p.read("task/"+thread.Name()+"/schedstat"), &nanoseconds)
		f.cpu += nanoseconds / 1e9
	}
	return f
}

// frames lists the physical pages that the process has mapped.
func (p process) frames() (frames []uint64) {
	pagemap, err := os.Open(fmt.Sprintf("/proc/%d/pagemap", p.pid))
	if err != nil {
		return nil
	}
	defer pagemap.Close()
	const present, frameBits = 1 << 63, 1<<55 - 1
	page := uint64(os.Getpagesize())
	for line := range strings.Lines(p.read("maps")) {
		var from, to uint64
		if _, err := fmt.Sscanf(line, "%x-%x r", &from, &to); err != nil {
			continue
		}
		entries := make([]byte, (to-from)/page*8)
		n, _ := pagemap.ReadAt(entries, int64(from/page*8))
		for entry := range slices.Chunk(entries[:n], 8) {
			if bits := binary.NativeEndian.Uint64(entry); bits&present != 0 {
				frames = append(frames, bits&frameBits)
			}
		}
	}
	return frames
}

func (p process) role() string {
	switch command := strings.Join(p.argv, " "); {
	case p.argv[0] == "srun":
		return ""
	case p.env["DISPATCH_KEPT"] != "" && p.argv[1] == "launch-agent":
		return "agent"
	case strings.Contains(command, "launch-agent"):
		return "keeper"
	case strings.Contains(command, "probe"):
		return "NVML probe"
	case strings.Contains(command, " supervise "):
		return "supervisor"
	case strings.Contains(command, "launch train"):
		return "coordinator"
	case strings.Contains(command, "/torchrun "):
		return "torchrun"
	}
	return ""
}

// TestFootprint uses one node, since the lab's nodes would share their pages as real ones cannot.
func TestFootprint(t *testing.T) {
	c := cluster.Real(t, cluster.Options{Nodes: 1, KillWait: time.Second})
	c.WriteFile("nvml/default", "")
	source := filepath.Join("..", "..", "..", "..", "testdata", "nvml", "libnvidia-ml.c")
	if out, err := exec.Command("cc", "-shared", "-fPIC", "-o", c.Path("nvml/libnvidia-ml.so.1"), source).CombinedOutput(); err != nil {
		t.Fatalf("cannot build the stand-in for NVML: %v\n%s", err, out)
	}
	c.Setenv("LD_LIBRARY_PATH", c.Path("nvml"))
	c.Setenv("NVML_STANDIN", c.Path("nvml"))
	ours, theirs := newTrial(t, c), newTrial(t, c)
	ours.gpus = "a100:2"
	theirs.submit(withTorchrun, 1, 2, chattyRank).start()
	ours.submit(withDispatch, 1, 2, chattyRank).start()
	look := func() map[string]footprint {
		roles := map[string]footprint{}
		for _, p := range slices.Concat(ours.processes(), theirs.processes()) {
			roles[p.role()] = p.footprint()
		}
		return roles
	}
	time.Sleep(5 * time.Second)
	before, window := look(), time.Duration(4*repeats(t))*time.Second
	time.Sleep(window)
	after := look()
	sum := func(roles ...string) (total footprint) {
		for _, role := range roles {
			if f := after[role]; f.rss == 0 || f.resident() < 0.9*f.rss {
				t.Fatalf("no %s is running, or the kernel hides its pages: RSS %v, resident %v", role, f.rss, f.resident())
			}
			total = total.plus(after[role]).plus(footprint{cpu: -before[role].cpu})
		}
		return total
	}
	percent := func(f footprint) float64 { return 100 * f.cpu / window.Seconds() }
	row := func(name string, f footprint, notes ...any) []any {
		mib := func(n float64) string { return fmt.Sprintf("%.1f", n) }
		return append([]any{name, mib(f.resident()), mib(f.rss), mib(f.pss), mib(f.private), fmt.Sprintf("%.2f%%", percent(f))}, notes...)
	}
	node, torchrun := sum("agent", "keeper", "NVML probe"), sum("torchrun")
	smaller := torchrun.resident() / node.resident()
	table("Memory in MiB, and CPU, while two ranks print ten lines a second each", []string{"Process", "Resident", "Sum of RSS", "PSS", "Anonymous", "Of a core", "Target"},
		row("agent", sum("agent")), row("keeper", sum("keeper")), row("NVML probe, with a stand-in library", sum("NVML probe")),
		row("these three: every node", node, target("under 20 MiB and 0.5%", node.resident() < 20 && percent(node) < 0.5)),
		row("supervisor and coordinator: the batch node", sum("supervisor", "coordinator")),
		row("torchrun: every node", torchrun),
		[]any{
			"torchrun over the three", times(smaller), times(torchrun.rss / node.rss), times(torchrun.pss / node.pss),
			times(torchrun.private / node.private), "", target("12x resident", smaller >= 12),
		})
}

// floodRank times itself, since what counts is how long the worker is held up.
const floodRank = `#!/usr/bin/env python
import os, time
text = ((b"x" * 255 + b"\n") * 256)[:%d]
began = time.monotonic()
for _ in range(10**9 // len(text)):
    os.write(1, text)
took = time.monotonic() - began
with open(os.environ["TRIAL"] + "/flood", "w") as file:
    file.write(f"{took} {10**9 // len(text) * len(text)}\n" + open(f"/proc/{os.getppid()}/status").read() + "end")
`

func TestLogFlood(t *testing.T) {
	c := cluster.Real(t, cluster.Options{Nodes: 1})
	toFile := func(r *trial, nodes, each int, program string) []string {
		return r.sbatch(nodes, each, program+" >rank-0.log")
	}
	throughPipe := func(r *trial, nodes, each int, program string) []string {
		return r.sbatch(nodes, each, program+" | cat >rank-0.log")
	}
	var rows [][]any
	for _, size := range []int{256, 4 << 10, 8 << 10, 64 << 10} {
		var took [3]samples
		var peak float64
		for range repeats(t) {
			for i, with := range []contender{toFile, withDispatch, throughPipe} {
				r := newTrial(t, c).submit(with, 1, 1, fmt.Sprintf(floodRank, size))
				var seconds float64
				var written int64
				report := c.WaitForText(r.dir+"/flood", "\nend")
				if _, err := fmt.Sscan(report, &seconds, &written); err != nil {
					t.Fatal(err)
				}
				took[i] = append(took[i], seconds)
				c.Eventually("the job has ended", func() bool { return len(r.processes()) == 0 })
				log := r.dir + "/rank-0.log"
				if r.run != "" {
					peak = max(peak, mebibytes(report, "VmHWM"))
					log = c.MustRun("find", ".dispatch/runs/"+r.run, "-name", "rank-0.log")
				}
				if info, err := os.Stat(c.Path(log)); err != nil || info.Size() != written || os.Remove(c.Path(log)) != nil {
					t.Fatalf("%s does not hold the %d bytes that were written: %+v, %v", log, written, info, err)
				}
			}
		}
		ratio := took[1].median() / took[0].median()
		verdict := times(ratio) + ", no target" // in such large writes, no pipe keeps up with the page cache
		if size < 64<<10 {
			verdict = target(times(ratio)+" for at most 1.2x", ratio <= 1.2)
		}
		rows = append(rows, []any{fmt.Sprintf("%d bytes", size), took[0], took[2], took[1], fmt.Sprintf("%.0f MiB", peak), verdict})
	}
	table("A worker writes 1 GB of log", []string{"Each write", "To a file", "Through cat", "Under dispatch", "Agent's peak RSS", "Target"}, rows...)
}
