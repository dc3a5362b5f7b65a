package launcher

import (
	"strings"
	"testing"

	"dispatch-slurm/launcher/checkpoint"
)

func TestLastingArgs(t *testing.T) {
	got := lastingArgs(strings.Fields("--lr 1e-4 --hook private-url --hook=private-url --out logs/job-abc-0 --name job-abc"),
		map[string]string{"run": "job-abc", "unit": "job-abc-0"}, []string{"LR=1e-4", "HOOK=private-url", "DISPATCH_RUN=job-abc", "EMPTY="})
	hidden := checkpoint.Digest("private-url")
	if want := "--lr 1e-4 --hook " + hidden + " --hook=" + hidden + " --out logs/{{unit}} --name {{run}}"; strings.Join(got, " ") != want {
		t.Errorf("got %q, want %s", got, want)
	}
}
