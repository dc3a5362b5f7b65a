package queue

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
)

func TestExcludable(t *testing.T) {
	bad := strings.Fields("a b c d e")
	for want, starts := range map[string]func([]string) bool{
		"a b c d e": func([]string) bool { return true },
		"":          func([]string) bool { return false },
		"a b c":     func(nodes []string) bool { return len(nodes) <= 3 },
		"b c d e":   func(nodes []string) bool { return !slices.Contains(nodes, "a") },
	} {
		if got := strings.Join(excludable(bad, starts), " "); got != want {
			t.Errorf("excluded %q, want %q", got, want)
		}
	}
	for i := range 1000 {
		bad = append(bad, strconv.Itoa(i))
	}
	questions := 0
	if excludable(bad, func([]string) bool { questions++; return false }); questions > 16 {
		t.Errorf("Slurm was asked %d times", questions)
	}
}

func TestAFileOfExcludedNodesIsKept(t *testing.T) {
	file := filepath.Join(t.TempDir(), "nodes")
	order := Order{Stage: &record.Stage{Options: plan.Options{{Name: "exclude", Value: file, HasValue: true}}}, Submission: record.Submission{Exclude: []string{"bad"}}}
	if got := order.ExcludeList(); got != file {
		t.Errorf("a file that cannot be read became %q", got)
	}
	if err := os.WriteFile(file, []byte("# slow disks\na[1-2] # since May\nb\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if got := order.ExcludeList(); got != "a[1-2],b,bad" {
		t.Errorf("got %q", got)
	}
}
