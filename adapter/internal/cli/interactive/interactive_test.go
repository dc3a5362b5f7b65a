package interactive

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/launcher/link"
)

func TestAShellHasNoSpares(t *testing.T) {
	stage := plan.Stage{Options: plan.Options{{Name: "cpus-per-task", Value: "8", HasValue: true}, {Name: "nodes", Value: "5", HasValue: true}}}
	stage.Work.Recovery.SpareNodes = 2
	if got := withoutSpares(stage); got[0].Value != "8" || got[1].Value != "3" || stage.Options[1].Value != "5" {
		t.Errorf("got %v from %v", got, stage.Options)
	}
}

func TestEachLauncherThatIsAllowedGetsTheBrief(t *testing.T) {
	var allowed atomic.Bool
	address, stop, err := serveBrief(link.Brief{Config: "train: {}"}, func() func() {
		if allowed.Load() {
			return func() {}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	if info, err := os.Stat(filepath.Dir(address)); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("others can reach the socket: %v, %v", info, err)
	}
	for _, want := range []bool{true, false, true} {
		allowed.Store(want)
		conn, err := net.Dial("unix", address)
		if err != nil {
			t.Fatal(err)
		}
		var brief link.Brief
		if err := link.NewConn(conn).Receive(&brief); (brief.Config == "train: {}") != want {
			t.Errorf("allowed is %v: got %+v, %v", want, brief, err)
		}
		conn.Close()
	}
	stop()
	if _, err := os.Stat(filepath.Dir(address)); err == nil {
		t.Error("the socket's folder is left behind")
	}
}

// A waiting salloc hangs if our HUP comes with a TERM that went to the whole group.
func TestHangUpFollowsTermAtADistance(t *testing.T) {
	start := time.Now()
	err := attend(exec.Command("sh", "-c", "trap 'exit 7' HUP; kill -TERM $PPID; while :; do sleep 0.02; done"))
	if waited := time.Since(start); exit.Code(err) != 7 || waited < time.Second {
		t.Errorf("got %v after %v", err, waited)
	}
}
