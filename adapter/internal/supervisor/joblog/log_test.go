package joblog

import (
	"bytes"
	"crypto/rand"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestErrorsFollowTheOutputUnlessTheyHaveAFile(t *testing.T) {
	dir := t.TempDir()
	path := func(name string) string { return filepath.Join(dir, name) }
	log := newLog(must(os.Create(path("slurm"))), must(os.OpenFile(path("slurm"), os.O_WRONLY, 0)))
	for _, redirect := range []func() error{
		func() error { return nil },
		func() error { return log.RedirectOutput(path("new/both")) },
		func() error { return log.RedirectError(path("errors")) },
		func() error { return log.RedirectOutput(path("output")) },
	} {
		if err := redirect(); err != nil {
			t.Fatal(err)
		}
		relay := must(log.Relay())
		_, _ = relay.Stdout.WriteString("out")
		relay.Close(time.Minute)
		log.Printf("%d", 1)
	}
	log.Flush()
	for name, want := range map[string]string{
		"slurm": "out\ndispatch: 1\n", "new/both": "out\ndispatch: 1\nout", "errors": "dispatch: 1\ndispatch: 1\n", "output": "out",
	} {
		if got := string(must(os.ReadFile(path(name)))); got != want {
			t.Errorf("%s holds %q, want %q", name, got, want)
		}
	}
	if stdout, stderr := log.Places(); stdout.Offset != 3 || stderr.Offset != 24 {
		t.Errorf("the places are %+v and %+v", stdout, stderr)
	}
}

func TestAProgramThatTheDiskHoldsUpIsNotSilentAndLosesNothing(t *testing.T) {
	disk, file, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	log, text := newLog(file, os.Stderr), make([]byte, 4<<20)
	_, _ = rand.Read(text)
	relay := must(log.Relay())
	go func() {
		_, _ = relay.Stdout.Write(text)
		relay.Close(time.Minute)
		log.Flush()
		file.Close()
	}()
	// Nothing reads the disk yet. Only a program that is being held up has output at the very moment of asking.
	for begun := time.Now(); ; time.Sleep(50 * time.Millisecond) {
		asked := time.Now()
		if asked.Sub(begun) > 500*time.Millisecond && !relay.LastOutput().Before(asked) {
			break
		} else if asked.Sub(begun) > time.Minute {
			t.Fatalf("it has been silent since %v", relay.LastOutput())
		}
	}
	if got := must(io.ReadAll(disk)); !bytes.Equal(got, text) {
		t.Errorf("the disk has %d bytes of %d, or others", len(got), len(text))
	}
}
