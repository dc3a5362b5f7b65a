//go:build bench

package proof

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// repeats is how many samples most medians have.
func repeats(t *testing.T) int { return setting(t, "DISPATCH_BENCH_REPEATS", 5) }

// samples are times in seconds.
type samples []float64

func (s samples) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[len(s)/2] + sorted[(len(s)-1)/2]) / 2
}

func (s samples) String() string {
	format := "%.3f s (%.3f-%.3f, n=%d)"
	if s.median() >= 1 {
		format = "%.1f s (%.1f-%.1f, n=%d)"
	}
	return fmt.Sprintf(format, s.median(), slices.Min(s), slices.Max(s), len(s))
}

// table prints Markdown, ready for docs/performance.md. A missed target is printed and fails nothing.
func table(title string, header []string, rows ...[]any) {
	fmt.Printf("\n%s (load %s)\n\n| %s |\n|%s\n", title, load(), strings.Join(header, " | "), strings.Repeat("---|", len(header)))
	for _, row := range rows {
		for _, cell := range row {
			fmt.Printf("| %v ", cell)
		}
		fmt.Println(strings.Repeat("| ", len(header)-len(row)) + "|")
	}
	fmt.Println()
}

func target(text string, met bool) string {
	if met {
		return text + ": met"
	}
	return text + ": MISSED"
}

func times(ratio float64) string {
	if ratio < 10 {
		return fmt.Sprintf("%.2fx", ratio)
	}
	return fmt.Sprintf("%.0fx", ratio)
}
