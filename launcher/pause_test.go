package launcher

import (
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"dispatch-slurm/launcher/link"
)

// untilFinish forks nothing, since a shell cannot be stopped in the middle of a vfork.
const untilFinish = `mkfifo nap$RANK; echo $$ > pid$RANK; until [ -e finish ]; do read -t 0.02 <>nap$RANK || :; done`

func isStopped(pid int) bool {
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	return strings.Contains(string(stat), ") T ")
}

// suspend does what Slurm does under proctrack/pgid, which reaches the fewest processes.
func (r *trial) suspend(length time.Duration) {
	workers := []int{r.pid("pid0"), r.pid("pid1")}
	keepers := []int{r.parent(r.parent(workers[0])), r.parent(r.parent(workers[1]))}
	signalAll(syscall.SIGTSTP, keepers...)
	r.eventually("the workers have stopped", func() bool { return isStopped(workers[0]) && isStopped(workers[1]) })
	tasks := append(keepers, r.cmd.Process.Pid)
	signalAll(syscall.SIGSTOP, tasks...)
	time.Sleep(length)
	signalAll(syscall.SIGCONT, tasks...)
	r.eventually("the workers go on", func() bool { return !isStopped(workers[0]) && !isStopped(workers[1]) })
}

func TestASuspendedAttemptCarriesOn(t *testing.T) {
	r := prepare(t, `train: {lease: 3s, hangTimeout: 6s, command: '`+untilFinish+`'}`).supervise(link.Brief{})
	r.suspend(7 * time.Second)
	time.Sleep(time.Second) // for a wrong verdict to show itself
	r.write("finish", "")
	r.finish(0, "as when a job is suspended")
}

func TestASuspensionDoesNotUseUpTheGrace(t *testing.T) {
	r := prepare(t, `train: {command: 'exec "$SELF" saver'}`).supervise(link.Brief{})
	r.pid("pid0")
	r.pid("pid1")
	_ = r.link.Send(link.Order{Grace: 5 * time.Second})
	r.await("saving0")
	r.await("saving1")
	r.suspend(6 * time.Second)
	r.write("finish", "")
	r.finish(75, "rank 0 saved", "rank 1 saved")
}

// The node may have been written off, so its workers must not run until the coordinator has answered.
func TestAThawedNodeHoldsItsWorkersAndKillsThemIfNobodyAnswers(t *testing.T) {
	r := prepare(t, `train: {lease: 3s, command: 'echo $$ > pid$RANK; exec sleep 1000'}`, "NODES=a").supervise(link.Brief{})
	worker := r.pid("pid0")
	node := []int{r.parent(worker), r.parent(r.parent(worker))}
	signalAll(syscall.SIGSTOP, append(node, r.cmd.Process.Pid)...)
	time.Sleep(4 * time.Second)
	signalAll(syscall.SIGCONT, node...)
	r.eventually("the worker is held", func() bool { return isStopped(worker) })
	r.eventually("the worker is killed", func() bool { return !alive(worker) })
	_ = r.cmd.Process.Signal(syscall.SIGCONT)
	if result := r.report(nil).Result; result.ExitCode == 0 {
		t.Errorf("the result is %+v", result)
	}
	_ = r.cmd.Wait()
}
