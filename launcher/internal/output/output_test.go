package output

import (
	"bytes"
	"strings"
	"testing"
	"time"
)

func TestConsole(t *testing.T) {
	const raised, peer = "Traceback (most recent call last):\nValueError\n", "Traceback (most recent call last):\nConnection reset by peer\n"
	for name, test := range map[string]struct {
		chunks    []string // "" lets time pass
		log       string
		bystander bool
		want      string
	}{
		"split lines":              {chunks: []string{"a", "b\nc", "\r\n\nd"}, want: ">ab\n>c\n>\n>d\n"},
		"a bar":                    {chunks: []string{"\r1%", "\r2%", "", "\r3%\r4%", "\n"}, want: ">2%\n>4%\n"},
		"binary":                   {chunks: []string{"\x00\xff\x1b[2J\x1b[31mred\x1b]0;x\a\n"}, want: ">?\ufffd\x1b[31mred?]0;x?\n"},
		"the culprit's traceback":  {chunks: []string{raised}, log: "log", want: ">Traceback (most recent call last):\n>ValueError\n"},
		"a bystander's":            {chunks: []string{"a\n" + raised}, log: "log", bystander: true, want: ">a\n"},
		"a peer's, with no log":    {chunks: []string{peer}, bystander: true},
		"another's, with no log":   {chunks: []string{raised}, bystander: true, want: ">Traceback (most recent call last):\n>ValueError\n"},
		"one that it lived beyond": {chunks: []string{raised, ""}, log: "log", bystander: true, want: ">Traceback (most recent call last):\n>ValueError\n"},
	} {
		var out bytes.Buffer
		c, now := console{to: &out, prefix: ">", log: test.log}, time.Now()
		for _, chunk := range test.chunks {
			if chunk == "" {
				now = now.Add(time.Minute)
			}
			c.write([]byte(chunk), now)
		}
		if c.close(test.bystander, now); out.String() != test.want {
			t.Errorf("%s: got %q; want %q", name, out.String(), test.want)
		}
	}
}

func TestALineThatNeverEndsTakesBoundedMemory(t *testing.T) {
	var out bytes.Buffer
	c := console{to: &out}
	for range 1000 {
		c.write(bytes.Repeat([]byte("x"), 1000), time.Now())
	}
	if len(c.partial) > maxLine || strings.Count(out.String(), "x")+len(c.partial) != 1e6 {
		t.Errorf("%d bytes are held and %d shown", len(c.partial), out.Len())
	}
}

func TestBlamesPeer(t *testing.T) {
	for line, want := range map[string]bool{
		"[Rank 1] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=7, OpType=ALLREDUCE)": true,
		"RuntimeError: Connection closed by peer [10.0.0.2]:4711":                                     true,
		"read tcp 10.0.0.1:80: connection reset by peer":                                              true,
		"ValueError: no peer review":                                                                  false,
	} {
		if BlamesPeer([]string{line}) != want {
			t.Errorf("%s: want %v", line, want)
		}
	}
}
