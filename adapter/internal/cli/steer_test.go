package cli

import (
	"testing"

	"github.com/urfave/cli/v2"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
)

func TestRetryWithSetTakesTheLastPoint(t *testing.T) {
	home := record.Home(t.TempDir())
	t.Setenv("DISPATCH_HOME", string(home))
	run := &record.Run{ID: "r", Stages: []record.Stage{{Sweep: plan.Sweep{{Name: "i", Values: []string{"a", "b", "c"}}}}}}
	if err := home.ClaimRun(run); err != nil {
		t.Fatal(err)
	}
	if err := run.Save(); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"retry": "point 2 of r", "update": "point 1, point 2 of r"} {
		app, got := newApp("dispatch"), ""
		app.Command(name).Action = func(c *cli.Context) error {
			command, err := readSteering(c)
			got = partNames(run, command.Parts...)
			return err
		}
		if err := app.Run([]string{"dispatch", name, "--point", "1", "--point", "2", "--set", "env.A=b", "r"}); err != nil || got != want {
			t.Errorf("%s acts on %q, with the error %v; want %q", name, got, err, want)
		}
	}
}
