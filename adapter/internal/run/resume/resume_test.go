package resume

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"dispatch-slurm/adapter/internal/job/jobfile"
	"dispatch-slurm/adapter/internal/job/plan"
)

func load(t *testing.T, dir, job string) *plan.Work {
	t.Helper()
	loaded, err := jobfile.LoadText(filepath.Join(dir, "job.yaml"), []byte("checkpoint: {root: r, framework: hf}\nvars: {lr: 1, script: reads.py}\n"+job))
	if err != nil {
		t.Fatal(err)
	}
	return &loaded.Stages[0].Work
}

func TestAuthor(t *testing.T) {
	const want = "t {{run}} 1 {{env.A}}"
	for job, known := range map[string]bool{
		"command: [t, '{{run}}', '{{lr}}', '{{env.A}}']":                                       true,
		"launch: {train: {command: [t, '{{run}}', '{{lr}}', '{{env.A}}']}}":                    true,
		"steps: [{command: [s], background: true}, {command: [t, '{{run}}', 1, '{{env.A}}']}]": true,
		"launch: {train: {command: [t]}}\ncommand: launch train -- $A":                         false,
	} {
		work := load(t, t.TempDir(), job)
		got := Author(work, work.Values("r", "r-0", 0))
		if (got != nil) != known || known && (got.Unit != "r-0" || strings.Join(got.Command, " ") != want) {
			t.Errorf("%s: got %+v", job, got)
		}
	}
}

func TestAsks(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"reads.py": `path = os.environ["DISPATCH_RESUME"]`, "finds.py": "# not DISPATCH_RESUME\npath = newest()",
		"run.sh": "srun python 'reads.py'", "loop.sh": "bash loop.sh; python finds.py",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for command, want := range map[string]bool{
		"[python, reads.py]": true, "[python, '{{script}}']": true, "[python, -m, reads]": true, "[bash, run.sh]": true,
		`t --from "$DISPATCH_RESUME"`: true, "t --from $(launch publish resolve)": true,
		"[python, finds.py]": false, "[bash, loop.sh]": false, "[python, missing.py]": false,
	} {
		work := load(t, dir, "command: "+command)
		if got := Asks(work, work.Values("r", "r-0", 0), dir); got != want {
			t.Errorf("%s: got %v", command, got)
		}
	}
}
