package record_test

import (
	"encoding/json"
	"os"
	"testing"

	"dispatch-slurm/adapter/internal/run/record"
)

func TestEveryFieldOfARoleIsStillRead(t *testing.T) {
	const path = "../../../../testdata/records/roles-v1/job.json"
	old, err := os.ReadFile(path)
	must(t, err)
	var job record.Job
	must(t, record.Read(path, &job))
	now, err := json.Marshal(job)
	must(t, err)
	keeps(t, path, old, now)
}
