//go:build bench

package proof

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"dispatch-slurm/testdata/cluster"
)

// firstRelease is the commit to compare with, unless DISPATCH_BENCH_BESIDE names another.
const firstRelease = "68e43ff"

// TestBesideARelease takes today's code and an earlier commit's in turns.
func TestBesideARelease(t *testing.T) {
	commit := cmp.Or(os.Getenv("DISPATCH_BENCH_BESIDE"), firstRelease)
	c := cluster.Real(t, cluster.Options{Nodes: 4, KillWait: time.Second})
	earlier := filepath.Join(c.Bin(), "earlier", "dispatch")
	build := exec.Command("bash", "-eo", "pipefail", "-c",
		`git -C "$(git rev-parse --show-toplevel)" archive "$1" | tar -xC "$2"; go build -C "$2" -o "$3" ./adapter/cmd/dispatch`,
		"build", commit, t.TempDir(), earlier)
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("cannot build %s: %v\n%s", commit, err, out)
	}
	var start, restart [2]samples
	for turn := range 2 * 8 * repeats(t) {
		which := (turn + 1) / 2 % 2 // each goes first as often as the other
		r := newTrial(t, c).submit(func(r *trial, nodes, each int, program string) []string {
			return append([]string{[]string{"dispatch", earlier}[which]}, withDispatch(r, nodes, each, program)[1:]...)
		}, 4, 2, idleRank)
		start[which] = append(start[which], r.start())
		time.Sleep(time.Second) // until all that follows a start is over
		restart[which] = append(restart[which], r.restart())
		r.cancel()
	}
	row := func(name string, took [2]samples) []any {
		return []any{name, took[0], took[1], times(took[0].median() / took[1].median())}
	}
	table("Beside an earlier release", []string{"4 nodes x 2 ranks", "Today", commit, "Ratio"}, row("Start", start), row("Restart", restart))
}
