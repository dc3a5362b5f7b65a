package views

import (
	"slices"
	"testing"
	"time"

	"dispatch-slurm/testdata/cluster"
)

func TestWaitAndFollowAskNothingWhileTheJobWrites(t *testing.T) {
	u := onFake(t, cluster.Options{})
	queries := func() int {
		return len(slices.DeleteFunc(u.Calls("squeue"), func(call cluster.Call) bool { return call.Node != "login" }))
	}
	u.submit("job", "sbatch: [--hold]\n"+waits)
	before := queries()
	both := u.Command("bash", "-c", "dispatch logs -f >followed & dispatch wait && wait $!")
	if err := both.Start(); err != nil {
		t.Fatal(err)
	}
	u.Eventually("each has asked Slurm", func() bool { return queries() >= before+2 })
	u.MustRun("scontrol", "release", "1")
	u.WaitForText("followed", "begun")
	before = queries()
	time.Sleep(5 * time.Second)
	// Each may have had a look under way when the job began.
	if asked := queries() - before; asked > 2 {
		t.Errorf("squeue was called %d times", asked)
	}
	u.WriteFile("go", "")
	if err := both.Wait(); err != nil {
		t.Error(err)
	}
}
