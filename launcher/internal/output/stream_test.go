package output

import (
	"bytes"
	"fmt"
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
	s, pipe, err := NewStream(Options{Console: &console, Log: log, patience: time.Minute}) // a busy disk is no stall here
	if err != nil {
		t.Fatal(err)
	}
	if _, err := pipe.Write(text); err != nil {
		t.Fatal(err)
	}
	pipe.Close()
	s.Close(false)
	if got, _ := os.ReadFile(log); !bytes.Equal(got, text) {
		t.Errorf("the log has %d bytes of %d, or others", len(got), len(text))
	}
	if tail := s.Tail(); len(tail) < 64<<10 || !bytes.HasSuffix(text, tail) {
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
