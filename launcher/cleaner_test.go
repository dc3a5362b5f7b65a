package launcher

import (
	"os"
	"testing"
)

// tracker.sh stands for Python's resource tracker, which removes a program's shared memory when its pipe closes.
func TestAResourceTrackerOutlivesTheKillToCleanUp(t *testing.T) {
	r := prepare(t, `train: {command: [bash, work.sh]}`)
	r.write("tracker.sh", `trap '' INT TERM; mkfifo idle; echo >taken; read -r; read -rt 0.1 <>idle; exec 3>cleaned`)
	r.write("work.sh", `if ((RANK == 0)); then
	exec 3> >(exec bash tracker.sh 'from multiprocessing.resource_tracker import main')
	exec sleep 1000
fi
until [ -e taken ]; do sleep 0.01; done; exit 3`)
	r.start().finish(3)
	if _, err := os.Stat(r.dir + "/cleaned"); err != nil {
		t.Errorf("the tracker was killed with its worker: %v", err)
	}
}
