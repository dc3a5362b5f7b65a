package logs

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/launcher/link"
)

// history writes records and output as supervisors do.
type history struct {
	*testing.T
	run *record.Run
}

func newHistory(t *testing.T, sweep plan.Sweep) history {
	run := &record.Run{ID: "r", Stages: []record.Stage{{Sweep: sweep}}}
	h := history{t, run}
	h.must(record.Home(t.TempDir()).ClaimRun(run))
	return h
}

func (h history) must(err error) {
	h.Helper()
	if err != nil {
		h.Fatal(err)
	}
}

// add appends to a file, and returns its size.
func (h history) add(path, text string) int64 {
	h.must(os.MkdirAll(filepath.Dir(path), 0o700))
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	h.must(err)
	_, err = file.WriteString(text)
	info, statErr := file.Stat()
	h.must(errors.Join(err, statErr, file.Close()))
	return info.Size()
}

// job records a Slurm job with an attempt for each text.
func (h history) job(index, turn, firstAttempt int, path string, texts ...string) {
	key := record.Key{Index: index}
	job := &record.Job{Turn: record.Turn{Round: 1, Number: turn}, Output: record.Output{Path: path, Offset: h.add(path, "")}}
	for i, text := range texts {
		job.Attempts = append(job.Attempts, record.Attempt{Number: firstAttempt + i, OutputOffset: h.add(path, "")})
		h.add(path, text)
	}
	job.Output.Seal(h.add(path, ""))
	h.must(errors.Join(h.run.ClaimTurn(key, job.Turn), record.Write(h.run.JobPath(key, job.Turn), job)))
}

func (h history) expect(filter Filter, format Format, want string) {
	h.Helper()
	var out strings.Builder
	h.must(Open(h.run, filter).Print(h.Context(), format, &out))
	if diff := cmp.Diff(want, out.String()); diff != "" {
		h.Errorf("with %+v: %s", filter, diff)
	}
}

func TestAFileThatOtherRunsShare(t *testing.T) {
	h := newHistory(t, nil)
	path := filepath.Join(t.TempDir(), "train.log")
	h.add(path, "an earlier run\n")
	h.job(0, 1, 1, path, "one\n", "two a\ntwo b\n")
	h.add(path, "a run in between\n")
	h.job(0, 2, 3, path, "three\n")
	h.add(path, "a later run\n")

	h.expect(Filter{}, Text, "one\ntwo a\ntwo b\nthree\n")
	h.expect(Filter{Attempt: 1}, Text, "one\n")
	h.expect(Filter{Attempt: 2}, Text, "two a\ntwo b\n")
	h.expect(Filter{Attempt: LastAttempt}, Text, "three\n")
	h.expect(Filter{Tail: new(0)}, Text, "")
	h.expect(Filter{Tail: new(1)}, Text, "three\n")
	h.expect(Filter{Tail: new(2)}, Text, "two b\nthree\n")
	h.expect(Filter{Tail: new(99)}, Text, "one\ntwo a\ntwo b\nthree\n")
	if err := Open(h.run, Filter{Attempt: 4}).Missing(); !strings.Contains(fmt.Sprint(err), "its last is 3") {
		t.Errorf("attempt 4: %v", err)
	}
}

func TestAFileThatWasReplaced(t *testing.T) {
	for _, later := range []string{"B\n", "run B\n", "run B, at length\n"} {
		h := newHistory(t, nil)
		path := filepath.Join(t.TempDir(), "train.log")
		h.job(0, 1, 1, path, "run A\n")
		h.must(os.WriteFile(path, []byte(later), 0o600))
		if err := Open(h.run, Filter{}).Missing(); !strings.Contains(fmt.Sprint(err), "has been replaced") {
			t.Errorf("after %q: %v", later, err)
		}
		h.job(0, 2, 2, path, "A again\n")
		var out strings.Builder
		if err := Open(h.run, Filter{}).Print(t.Context(), Text, &out); err == nil || out.String() != "A again\n" {
			t.Errorf("after %q: got %q, %v", later, out.String(), err)
		}
	}
}

func TestPointsAreLabelledUnlessTheyShareAFile(t *testing.T) {
	h := newHistory(t, plan.Sweep{{Name: "x", Values: []string{"a", "b", "c"}}})
	shared, own := filepath.Join(h.run.Dir, "shared"), filepath.Join(h.run.Dir, "own")
	h.job(1, 1, 1, shared, "b\n")
	h.job(0, 1, 1, shared, "a\n")
	h.job(2, 1, 1, own, "c \x1b[2J")
	h.expect(Filter{}, Text, "b\na\n[point 2] c \n")
	point := Filter{Selection: record.Selection{Index: new(2)}}
	h.expect(point, Raw, "c \x1b[2J")
	h.expect(point, JSON, fmt.Sprintf(`{"unit":"r-2","file":%q,"text":"c "}`+"\n", own))
}

func TestRanksAndSteps(t *testing.T) {
	h := newHistory(t, nil)
	h.job(0, 1, 1, filepath.Join(h.run.Dir, "output.log"), "", "")
	for attempt := 1; attempt <= 2; attempt++ {
		dir := h.run.AttemptDir(record.Key{}, attempt)
		h.add(filepath.Join(dir, "rank-2.log"), fmt.Sprintln("rank", attempt))
		h.add(record.StepLog(dir, "serve"), fmt.Sprintln("step", attempt))
	}
	h.expect(Filter{Rank: new(2)}, Text, "dispatch: attempt 1\nrank 1\ndispatch: attempt 2\nrank 2\n")
	h.expect(Filter{Step: "serve", Attempt: 2}, Text, "step 2\n")
	for want, filter := range map[string]Filter{"have printed are 2": {Rank: new(3)}, "have one are serve": {Step: "train"}} {
		if err := Open(h.run, filter).Missing(); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	torchrun := &record.Attempt{Nodes: []string{"a", "b", "c"}, Progress: link.Progress{SharedLogs: true, WorldSize: 6}}
	for rank, want := range map[int]string{1: "rank-0.log", 3: "rank-2.log", 5: "rank-4.log", 6: "rank-6.log"} {
		if got := filepath.Base(RankLog(h.run.AttemptDir(record.Key{}, 1), torchrun, rank)); got != want {
			t.Errorf("rank %d is in %s, want %s", rank, got, want)
		}
	}
}

func TestOutputOfAJobThatRecordedNothing(t *testing.T) {
	h := newHistory(t, nil)
	h.must(errors.Join(h.run.ClaimRound(1), h.run.SaveRound(&record.Round{Number: 1, Submissions: []record.Submission{{Indexes: "0"}}})))
	if err := Open(h.run, Filter{}).Missing(); !errors.Is(err, ErrNotStarted) {
		t.Errorf("before the start: %v", err)
	}
	h.add(filepath.Join(h.run.Dir, "output.log"), "Exec format error\n")
	h.expect(Filter{}, Text, "Exec format error\n")
}

func TestAFileThatIsEmptiedIsReadAgain(t *testing.T) {
	h := newHistory(t, nil)
	of := part{path: filepath.Join(h.run.Dir, "log"), from: 2, to: open}
	var out strings.Builder
	p := newPrinter(h.run, Text, &out)
	for _, text := range []string{"x\nbefore\n", "new\n"} {
		h.must(os.WriteFile(of.path, []byte(text), 0o600))
		h.must(p.print(context.Background(), of))
	}
	if out.String() != "before\nnew\n" {
		t.Errorf("got %q", out.String())
	}
}

func split(text string, chunk int) []string {
	var lines []string
	s := splitter{emit: func(line []byte) { lines = append(lines, string(line)) }}
	for ; text != ""; text = text[min(chunk, len(text)):] {
		s.write([]byte(text[:min(chunk, len(text))]))
	}
	s.flush()
	return lines
}

func TestLinesDoNotDependOnHowTheyArrive(t *testing.T) {
	const text = "dos\r\n\n 1%\r50%\r100%\r\nafter\n\x01\x02\x03\x04\n\x05\x06\x01\nlast\r"
	want := []string{"dos", "", "100%", "after", "dispatch: about 9 bytes of binary output are left out; --raw prints them", "last"}
	for chunk := 1; chunk <= len(text); chunk++ {
		if diff := cmp.Diff(want, split(text, chunk)); diff != "" {
			t.Fatalf("in chunks of %d: %s", chunk, diff)
		}
	}
}

func TestEndlessLinesTakeBoundedMemory(t *testing.T) {
	noise := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	for name, c := range map[string]struct {
		text string
		most int
	}{
		"bar": {strings.Repeat("\r 50%|#####     |", 1<<16), 20}, "zeros": {strings.Repeat("\x00", 1<<20), 100},
		"noise": {string(noise), 1 << 18}, "letters": {strings.Repeat("x", 1<<20), 1 << 20},
	} {
		shown := 0
		for _, line := range split(c.text, 4096) {
			if shown += len(line); len(line) > 2*maxLine {
				t.Errorf("%s: a line has %d bytes", name, len(line))
			}
		}
		if shown == 0 || shown > c.most {
			t.Errorf("%s: %d bytes are shown", name, shown)
		}
	}
}

func TestAFollowerSeesEachStateOfABarOnce(t *testing.T) {
	var lines []string
	s := splitter{emit: func(line []byte) { lines = append(lines, string(line)) }}
	for _, chunk := range []string{"\r1%\r2%", "", "\r100%", "\n"} {
		s.write([]byte(chunk))
		s.peek()
	}
	if diff := cmp.Diff([]string{"2%", "100%"}, lines); diff != "" {
		t.Error(diff)
	}
}

// endless is a huge file of short lines, and counts what is read of it.
type endless struct{ read int }

func (e *endless) ReadAt(p []byte, at int64) (int, error) {
	for i := range p {
		p[i] = "123456\n"[(at+int64(i))%7]
	}
	e.read += len(p)
	return len(p), nil
}

func TestTheTailOfATerabyteReadsOnlyItsEnd(t *testing.T) {
	const size, lines = 7 << 38, 20000
	var file endless
	if start, found := tailStart(&file, 0, size, lines); start != size-7*lines || found != lines || file.read > 4*maxLine {
		t.Errorf("found %d lines, %d bytes from the end, by reading %d", found, size-start, file.read)
	}
}
