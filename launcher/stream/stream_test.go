package stream

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// disk takes as long for each write as delay says.
type disk struct {
	delay func(size int) time.Duration
	bytes.Buffer
}

func (d *disk) Write(p []byte) (int, error) {
	time.Sleep(d.delay(len(p)))
	return d.Buffer.Write(p)
}

func TestAHangingDiskCostsBytesAndHoldsTheWriterUpOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		to := &disk{delay: func(int) time.Duration { return time.Until(began.Add(time.Hour)) }}
		spool := NewSpool(to, time.Second, 0)
		for range 100 {
			_, _ = spool.Write(make([]byte, spoolSize))
		}
		spool.Flush()
		if took := time.Since(began); spool.Err() == nil || took != time.Second {
			t.Errorf("the writer was held for %v, and the error is %v", took, spool.Err())
		}
		time.Sleep(2 * time.Hour)
		spool.Flush()
		note := fmt.Sprintf("%d bytes of output could not be written", 98*spoolSize)
		if kept := bytes.Count(to.Bytes(), []byte{0}); kept != 2*spoolSize || !strings.Contains(to.String(), note) {
			t.Errorf("the disk has %d bytes, or no note", kept)
		}
	})
}

func TestASlowDiskLosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const perByte = time.Second / (20 << 10)
		to := &disk{delay: func(size int) time.Duration { return time.Duration(size) * perByte }}
		spool := NewSpool(to, 5*time.Second, 0)
		var want []byte
		for i := range 100 {
			chunk := bytes.Repeat([]byte{byte(i)}, 50_000)
			_, _ = spool.Write(chunk)
			_, _ = io.WriteString(spool.Impatient(), "a note\n")
			want = append(append(want, chunk...), "a note\n"...)
		}
		spool.Flush()
		if !bytes.Equal(to.Bytes(), want) || spool.Err() != nil {
			t.Errorf("the disk has %d bytes of %d, and the error is %v", to.Len(), len(want), spool.Err())
		}
	})
}

func TestGatheredLinesAreWrittenUnasked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		from, to := io.Pipe()
		spool := NewSpool(to, time.Minute, time.Second)
		spool.wrote = time.Now()
		_, _ = spool.Write([]byte("a\n"))
		_, _ = spool.Write([]byte("b\n"))
		got := make([]byte, 10)
		if n, err := from.Read(got); err != nil || string(got[:n]) != "a\nb\n" {
			t.Errorf("got %q, %v", got, err)
		}
	})
}

func TestTailLines(t *testing.T) {
	var tail Tail
	for range 10_000 {
		_, _ = io.WriteString(&tail, "an early line of forty bytes, or nearly\n")
	}
	_, _ = io.WriteString(&tail, "a\nb\n\n1%\r\x1b[1m2%\r\n \n")
	if got := tail.Lines(2); !slices.Equal(got, []string{"b", "2%"}) || len(tail.Bytes()) > 3*tailSize {
		t.Errorf("got %q, of %d bytes", got, len(tail.Bytes()))
	}
}
