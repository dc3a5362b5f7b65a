package output

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
)

func numberedLines(n int) (text []byte) {
	for i := range n {
		text = fmt.Appendf(text, "%07d %s\n", i, strings.Repeat("x", 247))
	}
	return text
}

func TestAFloodReachesTheLogWholeAndTheConsoleAccountsForIt(t *testing.T) {
	text := append(numberedLines(32<<10), "last words\n"...)
	var console bytes.Buffer
	log := filepath.Join(t.TempDir(), "log")
	s, pipe, err := NewStream(Options{Console: &console, Log: log})
	if err != nil {
		t.Fatal(err)
	}
	s.log.mu.Lock()
	s.log.patience = time.Minute // a busy disk is no stall here
	s.log.mu.Unlock()
	if _, err := pipe.Write(text); err != nil {
		t.Fatal(err)
	}
	pipe.Close()
	s.Close(false)
	if got, _ := os.ReadFile(log); !bytes.Equal(got, text) {
		t.Errorf("the log has %d bytes of %d, or others", len(got), len(text))
	}
	if tail := s.Tail(); len(tail) < tailSize || !bytes.HasSuffix(text, tail) {
		t.Errorf("the tail's %d bytes are not the end of the output", len(tail))
	}
	accounted, note := 0, regexp.MustCompile(`^launch: (\d+) bytes are left out`)
	for line := range strings.Lines(console.String()) {
		if match := note.FindStringSubmatch(line); match != nil {
			n, _ := strconv.Atoi(match[1])
			accounted += n
		} else if accounted += len(line); len(line) != 256 && line != "last words\n" {
			t.Fatalf("the console shows a broken line, %q", line)
		}
	}
	if accounted != len(text) {
		t.Errorf("the console shows or names %d bytes of %d", accounted, len(text))
	}
}

func TestGatheredLinesAreWrittenUnasked(t *testing.T) {
	from, to := io.Pipe()
	spool := NewSpool(to, time.Minute)
	spool.wrote = time.Now().Add(time.Hour) // however slow this machine is, the lines come soon after a write
	_, _ = spool.Write([]byte("a\n"))
	_, _ = spool.Write([]byte("b\n"))
	got := make([]byte, 4)
	if _, err := io.ReadFull(from, got); err != nil || string(got) != "a\nb\n" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestBytesKeepTheirOrderThroughTheRelayAndTheTrade(t *testing.T) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	text := numberedLines(8 << 10)
	go func() { _, _ = w.Write(text); w.Close() }()
	in := intake{File: r}
	defer in.Close()
	in.startRelay()
	defer in.stopRelay()
	var disk bytes.Buffer
	spool, buffer := NewSpool(&disk, time.Minute), make([]byte, spoolSize)
	for _, size := range []int{spoolSize, 7, spoolSize, spoolSize, spoolSize - 7} {
		if _, err := io.ReadFull(&in, buffer[:size]); err != nil {
			t.Fatal(err)
		} else if size == spoolSize {
			buffer = spool.trade(buffer)
		} else {
			_, _ = spool.Write(buffer[:size])
		}
	}
	spool.Flush()
	if _, err := in.Read(buffer); !errors.Is(err, io.EOF) || !bytes.Equal(disk.Bytes(), text) {
		t.Errorf("the disk has %d bytes of %d, or others; the last read gave %v", disk.Len(), len(text), err)
	}
}
