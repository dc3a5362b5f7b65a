package signals

import (
	"os"
	"strings"
	"testing"

	"dispatch-slurm/testdata/cluster"
)

// A named pipe that nobody reads stands for a disk that hangs. So does one that nobody has opened.
const hangingLogs = `output: out.fifo
recovery: {hangTimeout: 20s, retries: 0}
resources: {mem: 1G}
setup: d=$DISPATCH_RUN_DIR/units/job.0/attempt-1; mkdir -p "$d"; mkfifo "$d/step-work.log"
`

func testHangingDisk(t *testing.T, c *cluster.Cluster) {
	for _, role := range roles {
		dir := "disk-" + string(role)
		c.WriteFile(dir+"/job.yaml", hangingLogs+role.work(`"seq 1000000; touch finished"`))
		c.MustRun("mkfifo", dir+"/out.fifo")
		unread, err := os.OpenFile(c.Path(dir+"/out.fifo"), os.O_RDWR, 0)
		if err != nil {
			t.Fatal(err)
		}
		defer unread.Close()
		c.MustRun("sh", "-c", "cd "+dir+" && dispatch submit job.yaml >run")
	}
	for _, role := range roles {
		dir := "disk-" + string(role)
		if result := c.Run("dispatch", "wait", strings.TrimSpace(c.ReadFile(dir+"/run"))); result.Code != 0 || !c.Exists(dir+"/finished") {
			t.Errorf("the %s did not finish: %v", role, result)
		}
	}
}

func TestAHangingDiskStopsNothing(t *testing.T) {
	t.Parallel()
	testHangingDisk(t, cluster.Fake(t, cluster.Options{Nodes: 1}))
}
