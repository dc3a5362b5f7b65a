package progress

import "testing"

func TestNews(t *testing.T) {
	reader := NewReader(NewParser(nil), 0, nil)
	for _, c := range []struct {
		output string
		isNews bool
	}{
		{"step 5 loss 0.3\n", true},
		{"step 5 loss 0.3\n", false},
		{"12:00:07 step 5 loss 0.4\n", false},
		{"step 5 loss 0.4", false}, // an unbuffered print writes the end of the line apart
		{"\n", false},
		{"step 6 loss 0.2\n", true},
		{"waiting for data\nstill here\n", true},
		{"waiting for data\nstill here\n", false},
		{"uploading part 1\n", true},
		{"uploading part 2\n", true},
		{"\rEvaluating:  10%|#    | 1/10 [00:01<00:09,  1.00it/s]", true},
		{"\rEvaluating:  10%|#    | 1/10 [00:09<00:09,  1.00it/s]", false},
		{"\rEvaluating:  20%|##   | 2/10 [00:10<00:09,  1.00it/s]", true},
		{"\n.", false},
		{".", true},
		{"", false},
	} {
		before := reader.Activity().News
		_, _ = reader.Write([]byte(c.output))
		if got := reader.Activity().News > before; got != c.isNews {
			t.Errorf("%q: news is %t", c.output, got)
		}
	}
}
