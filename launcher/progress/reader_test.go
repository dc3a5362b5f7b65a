package progress

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func bar(title string, n, total int) string {
	return fmt.Sprintf("\r%s %d%%|#   | %d/%d [00:01<00:03,  9.50it/s]", title, 100*n/total, n, total)
}

func describeSamples(samples []Sample) (described []string) {
	for _, sample := range samples {
		text := ""
		if sample.Position != nil {
			text = describePosition(*sample.Position)
		}
		described = append(described, strings.TrimSpace(text+describeMetrics(sample.Metrics)))
	}
	return described
}

func TestWhichCountIsTheStep(t *testing.T) {
	for name, c := range map[string]struct {
		output string
		want   []string
	}{
		"a loss with no count": {"loss 3\nloss 2", []string{"loss=3", "loss=2"}},
		"a loss that tqdm writes belongs to the bar that is drawn next": {
			bar("", 1, 9) + "\r   \r{'loss': 2, 'epoch': 0.1}\n" + bar("", 2, 9), []string{"1/9", "2/9 loss=2", "2/9"}},
		"an evaluation's bar does not lead": {
			bar("", 9, 9) + "\nloss 2\n" + bar("", 1, 3) + bar("", 2, 3) + bar("", 3, 3) + "\neval_loss 1\n",
			[]string{"9/9", "9/9 loss=2", "9/9 eval_loss=1"}},
		"training takes over from preparation": {
			"Step 1/2: downloading\n" + bar("", 0, 9) + bar("", 1, 9), []string{"1/2", "1/9"}},
		"an epoch's summary does not lead": {"step 10 loss 3\nepoch 1 loss 2\n", []string{"10 loss=3", "10 loss=2"}},
		"a bar that starts again":          {bar("", 2, 2) + bar("", 0, 2) + bar("", 1, 2), []string{"2/2", "1/2 of epoch 1"}},
	} {
		// However the output is cut into writes.
		for _, size := range []int{1, 7, 1 << 20} {
			collector := NewCollector(100)
			reader := NewReader(Parser{}, 0, collector)
			for rest := c.output; rest != ""; rest = rest[min(size, len(rest)):] {
				fmt.Fprint(reader, rest[:min(size, len(rest))])
			}
			reader.Close()
			if diff := cmp.Diff(c.want, describeSamples(collector.Take())); diff != "" {
				t.Errorf("%s, in writes of %d:\n%s", name, size, diff)
			}
		}
	}
}

func TestARankThatRepeatsItselfDoesNotAdvance(t *testing.T) {
	reader, now := NewReader(Parser{}, 0, nil), time.Unix(1000, 0)
	reader.now = func() time.Time { return now }
	for _, c := range []struct {
		output   string
		advances bool
	}{
		{"starting\n", false}, {"step 7 loss 1\n", true}, {"step 7 loss 1.1\n", false}, {"waiting\n", false},
		{bar("Validation:", 1, 5), true}, {bar("Validation:", 1, 5), false}, {bar("Validation:", 2, 5), true}, {"\nstep 8\n", true},
	} {
		now = now.Add(time.Second)
		fmt.Fprint(reader, c.output)
		if got := reader.Activity().Advanced.Equal(now); got != c.advances {
			t.Errorf("%q: advanced is %v", c.output, got)
		}
	}
	if got := reader.Activity(); !got.HasStep || got.Step != 8 {
		t.Errorf("got %+v, want step 8", got)
	}
}

func TestTheEndOfAFloodIsRead(t *testing.T) {
	collector := NewCollector(64)
	reader := NewReader(Parser{}, 0, collector)
	reader.now = func() time.Time { return time.Unix(1000, 0) }
	fmt.Fprintln(reader, "step 0 loss 0 val_loss 5")
	for step := 1; step <= 60_000; step++ {
		fmt.Fprintf(reader, "step %d loss %d\n", step, step)
	}
	reader.Flush()
	samples := collector.Take()
	for _, sample := range samples {
		if Value(sample.Position.Step) != sample.Metrics[Loss] {
			t.Fatalf("a torn line was read: %s", describeSamples([]Sample{sample}))
		}
	}
	if len(samples) > 64 || samples[0].Metrics["val_loss"] != 5 || samples[len(samples)-1].Position.Step != 60_000 {
		t.Errorf("got %q", describeSamples(samples))
	}
}

func TestTheLowestRankThatPrintsAMetricGivesIt(t *testing.T) {
	collector := NewCollector(100)
	parser := NewParser(map[string]string{"acc": `acc (\S+)`})
	first, middle, last := NewReader(parser, 0, collector), NewReader(parser, 3, collector), NewReader(parser, 7, collector)
	fmt.Fprintln(first, "step 1/2: building the index")
	fmt.Fprintln(last, "step 1 loss 7")
	fmt.Fprintln(middle, "step 1 loss 3")
	fmt.Fprintln(last, "step 2 loss 7")
	fmt.Fprintln(first, "acc 0.5")
	want := []string{"1/2", "1 loss=7", "1 loss=3", "acc=0.5"}
	if diff := cmp.Diff(want, describeSamples(collector.Take())); diff != "" {
		t.Error(diff)
	}
}

func BenchmarkParse(b *testing.B) {
	for name, line := range map[string]string{
		"plain": "step 1200 loss 0.31234 lr 0.0003 tokens/s 123456", "bar": bar("Epoch 3:", 9, 20)[1:], "other": strings.Repeat("Some text. ", 9),
	} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(line)))
			for b.Loop() {
				Parser{}.Parse(line)
			}
		})
	}
}
