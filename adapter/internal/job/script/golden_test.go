package script_test

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"dispatch-slurm/adapter/internal/job/jobfile"
	"dispatch-slurm/adapter/internal/job/script"
)

var update = flag.Bool("update", false, "rewrite the golden scripts")

// Each testdata/jobs/NAME.yaml renders to NAME.sbatch, or to NAME.STAGE.sbatch for each of its stages.
func TestGoldenScripts(t *testing.T) {
	compareWithGolden(t, "../../../../testdata/jobs", "../../../../testdata/jobs")
}

func TestExamplesHaveGoldenScripts(t *testing.T) {
	compareWithGolden(t, "../../../../docs/examples", "../../../../testdata/jobs/examples")
}

func compareWithGolden(t *testing.T, source, goldens string) {
	// A copy has a path that needs no quotes, wherever the repository is.
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(source)); err != nil {
		t.Fatal(err)
	}
	t.Setenv("HOME", dir)
	t.Setenv("XDG_CONFIG_HOME", dir)
	files, _ := filepath.Glob(filepath.Join(dir, "*.yaml"))
	if len(files) == 0 {
		t.Fatalf("no job files in %s", source)
	}
	for _, file := range files {
		job, err := jobfile.Load(file, jobfile.Options{})
		if err != nil {
			t.Fatal(err)
		}
		for _, stage := range job.Stages {
			name := strings.TrimSuffix(strings.TrimSuffix(filepath.Base(file), "yaml")+stage.Work.Stage, ".")
			t.Run(name, func(t *testing.T) {
				// Lines wrap by their length, so the path is replaced before rendering.
				stage.Work.Workdir = "/home/user/project"
				stage.Work.Output = strings.Replace(stage.Work.Output, dir, stage.Work.Workdir, 1)
				stage.Work.Error = strings.Replace(stage.Work.Error, dir, stage.Work.Workdir, 1)
				rendered, err := script.Render(stage)
				if err != nil {
					t.Fatal(err)
				}
				got, golden := strings.ReplaceAll(string(rendered), dir, stage.Work.Workdir), filepath.Join(goldens, name+".sbatch")
				if *update {
					if err := os.WriteFile(golden, []byte(got), 0o644); err != nil {
						t.Fatal(err)
					}
				}
				want, err := os.ReadFile(golden)
				if diff := cmp.Diff(string(want), got); err != nil || diff != "" {
					t.Errorf("%v; if the change is meant, run with -update (-golden +rendered):\n%s", err, diff)
				}
			})
		}
	}
}
