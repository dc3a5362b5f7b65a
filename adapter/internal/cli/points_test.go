package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
)

func TestPoints(t *testing.T) {
	grid := plan.Sweep{
		{Name: "lr", Values: []string{"1e-3", "3e-4"}},
		{Name: "size.width", Values: []string{"256", "1024", "1024"}},
		{Name: "size.betas", Values: []string{"0.9,0.99", "a=b", ""}, Together: true},
	}
	other := plan.Sweep{
		{Name: "python", Values: []string{"3.1", "3.10", "18446744073709551615"}},
		{Name: "clip", Chunks: [][]string{{"a/1.wav", "a/2.wav"}, {"a/3.wav"}}},
	}
	run := &record.Run{ID: "r", Stages: []record.Stage{{Name: "prepare"}, {Name: "train", Sweep: grid}, {Name: "test", Sweep: other}}}
	for _, c := range []struct{ stage, points, want string }{
		{"", "0", "train.0 test.0"},
		{"", "0-1", "train.0 train.1 test.0 test.1"},
		{"prepare", "0-0", "prepare.0"},
		{"train", "0x2", "train.2"},
		{"train", "5, 01-2,2", "train.1 train.2 train.5"},
		{"", "lr=1e-3", "train.0 train.1 train.2"},
		{"", "lr=0.0003", "train.3 train.4 train.5"},
		{"", "lr=.001,size.width=1024", "train.1 train.2"},
		{"", "size.betas=0.9,0.99,lr=3e-4", "train.3"},
		{"", "size.betas=a=b", "train.1 train.4"},
		{"", "size.betas=", "train.2 train.5"},
		{"", "python=3.1", "test.0 test.1"},
		{"", "clip=./a/2.wav,python=3.10", "test.2"},
		{"", "6", "r has no point 6; its points are 0 to 5"},
		{"", "3-99999999999", "r has no point 99999999999; its points are 0 to 5"},
		{"", "7-3", "the range 7-3 is empty; put the smaller number first"},
		{"", "-1", "write an index such as 3, indexes such as 1,3-7, or a value such as lr=1e-3"},
		{"", "", "write an index such as 3, indexes such as 1,3-7, or a value such as lr=1e-3"},
		{"", "3,lr=1e-3", "write either indexes such as 1,3-7, or values such as lr=1e-3,seed=0"},
		{"", "lr=1", "r has no point with lr=1; lr is one of 1e-3, 3e-4"},
		{"", "python=18446744073709551614", "r has no point with python=18446744073709551614; python is one of 3.1, 3.10, 18446744073709551615"},
		{"train", "width=256", `r has no axis "width"; it has lr, size.width, size.betas`},
		{"", "lr=1e-3,lr=3e-4", "r has no point with all of these values"},
		{"prepare", "lr=1e-3", "r has no sweep"},
	} {
		var stage *string
		if c.stage != "" {
			stage = &c.stage
		}
		var selection record.Selection
		points, err := normalPoints(c.points)
		if err == nil {
			selection, err = selectPoints(run, stage, points)
		}
		if err != nil {
			if err.Error() != c.want {
				t.Errorf("--point %q: got the error %q, want %q", c.points, err, c.want)
			}
			continue
		}
		run.Dir = t.TempDir()
		if err := os.Mkdir(filepath.Join(run.Dir, "round-1"), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := run.MarkCancelled(1, selection); err != nil {
			t.Fatal(err)
		}
		var picked []string
		for _, stage := range run.Stages {
			for index := range stage.Sweep.Size() {
				key := record.Key{Stage: stage.Name, Index: index}
				if run.Picks(selection, key) {
					picked = append(picked, fmt.Sprintf("%s.%d", key.Stage, key.Index))
				}
				if run.Picks(selection, key) != run.Cancelled(1, key) {
					t.Errorf("--point %q: cancel and status disagree on %v", c.points, key)
				}
			}
		}
		if got := strings.Join(picked, " "); got != c.want {
			t.Errorf("--point %q: got %q, want %q", c.points, got, c.want)
		}
	}
	if index, err := onePoint(grid, "lr=3e-4,size.width=256"); index != 3 || err != nil {
		t.Errorf("a shell got point %d, %v", index, err)
	}
	if _, err := onePoint(grid, "lr=3e-4"); err == nil || !strings.Contains(err.Error(), "picks 3 points") {
		t.Errorf("a shell for three points: %v", err)
	}
}
