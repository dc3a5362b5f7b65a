package record_test

import (
	"encoding/json"
	"os"
	"testing"

	"dispatch-slurm/adapter/internal/run/record"
)

func TestAStoredStallOpensWhole(t *testing.T) {
	const path = "../../../../testdata/records/stall/job.json"
	old, err := os.ReadFile(path)
	must(t, err)
	var job record.Job
	must(t, record.Read(path, &job))
	now, err := json.Marshal(job)
	must(t, err)
	keeps(t, path, old, now)
	if attempt := job.Attempts[0]; attempt.Stall == nil || *attempt.Stall.FirstRank() != 1 || attempt.Pauses.Starting == 0 {
		t.Errorf("read %+v", attempt)
	}
}
