package statusview

import (
	"testing"

	"dispatch-slurm/launcher/progress"
)

func TestStepWords(t *testing.T) {
	for want, training := range map[string]progress.Status{
		"":                 {},
		"step 5":           {Step: new(int64(5))},
		"step 0 of 9 (0%)": {Step: new(int64(0)), Total: 9},
		"step 300 of 1200 (25%), 2.5 steps a second, about 6m to go": {Step: new(int64(300)), Total: 1200, Rate: 2.5},
		"step 9 of 9 (100%), 4s a step":                              {Step: new(int64(9)), Total: 9, Rate: 0.25},
		"step 12, 10m a step":                                        {Step: new(int64(12)), Total: 9, Rate: 1.0 / 600},
	} {
		if got := stepWords(&training, true); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
