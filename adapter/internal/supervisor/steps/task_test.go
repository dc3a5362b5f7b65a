package steps

import (
	"os/exec"
	"strings"
	"testing"
)

func TestATaskRunsInAnImageWhereDispatchCannot(t *testing.T) {
	argv := (&Attempt{Signal: "TERM", Srun: []string{"--container-image=alpine"}}).taskParent()
	argv[4] = "/no/such/dispatch"
	output, err := exec.Command(argv[0], append(argv[1:], "echo", "two  words")...).CombinedOutput()
	if err != nil || !strings.Contains(string(output), "cannot run in this image") || !strings.HasSuffix(string(output), "\ntwo  words\n") {
		t.Errorf("got %q, %v", output, err)
	}
}
