package record

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestAWriterKilledInMidWriteLeavesAWholeRecord(t *testing.T) {
	key, turn := Key{}, Turn{1, 1}
	job := &Job{Turn: turn, Warnings: []string{strings.Repeat("x", 1<<20)}}
	if dir := os.Getenv("WRITE_FOR_EVER"); dir != "" {
		for Write((&Run{Dir: dir}).JobPath(key, turn), job) == nil {
		}
		return
	}
	for delay := range 10 {
		run := &Run{Dir: t.TempDir()}
		if err := run.ClaimTurn(key, turn); err != nil {
			t.Fatal(err)
		}
		writer := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		writer.Env = append(os.Environ(), "WRITE_FOR_EVER="+run.Dir)
		if err := writer.Start(); err != nil {
			t.Fatal(err)
		}
		// Once the record and a second file are both there, a later write is under way.
		for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(100 * time.Microsecond) {
			if names, _ := Names(run.JobDir(key, turn)); len(names) > 1 {
				break
			}
		}
		time.Sleep(time.Duration(delay) * 300 * time.Microsecond)
		_ = writer.Process.Kill()
		_ = writer.Wait()
		if jobs, err := run.Jobs(key); err != nil || len(jobs) != 1 || len(jobs[0].Warnings) != 1 || len(jobs[0].Warnings[0]) != 1<<20 {
			t.Fatalf("the record is not whole: %v", err)
		}
	}
}

func TestReadSaysWhatIsWrong(t *testing.T) {
	for content, want := range map[string]string{
		`{"version": 2, "turn": "of another type"}`: "use a newer dispatch",
		`{"version": 1, "phase": `:                  "damaged",
		`{}`:                                        "no version",
		``:                                          "damaged",
	} {
		path := filepath.Join(t.TempDir(), "job.json")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := Read(path, &Job{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", content, err, want)
		}
	}
}
