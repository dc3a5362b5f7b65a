package agent

import (
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"dispatch-slurm/launcher/internal/output"
	"dispatch-slurm/launcher/internal/proc"
	"dispatch-slurm/launcher/internal/wire"
	"dispatch-slurm/launcher/internal/worker"
	"dispatch-slurm/launcher/link"
	"dispatch-slurm/launcher/stream"
)

// The keeper is the scheduler's task, and the agent is its child in another session. Both adopt orphans,
// so whichever is killed, the other holds every process of the attempt and kills them. Two pipes join
// them: down one go the signals that the task gets, and up the other the lease.
const (
	keptVariable        = "DISPATCH_KEPT"
	signalsFD, leasesFD = 3, 4
	// consolePatience is how long the job's output may stall before workers go on without it.
	consolePatience = 5 * time.Second
)

// Main is the whole life of the keeper, and of the agent that it starts with its own command line.
func Main(host worker.Host) error {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, proc.Catchable...)
	// A write to a dead srun must fail, not kill.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	invitation, err := wire.ReadInvitation()
	if err != nil {
		return err
	}
	if err := proc.AdoptOrphans(); err != nil {
		return fmt.Errorf("cannot adopt the workers' orphans: %w", err)
	}
	if os.Getenv(keptVariable) == "" {
		return keep(host.Name, invitation, signals)
	}
	os.Unsetenv(keptVariable)
	serve(host, invitation, signals)
	return nil
}

func keep(node string, invitation wire.Invitation, signals <-chan os.Signal) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	signalsR, signalsW, err := os.Pipe()
	if err != nil {
		return err
	}
	defer signalsW.Close()
	leasesR, leasesW, err := os.Pipe()
	if err != nil {
		return err
	}
	cmd := &exec.Cmd{
		Path: self, Args: os.Args, Env: append(os.Environ(), keptVariable+"=1"), Stdout: os.Stdout, Stderr: os.Stderr,
		ExtraFiles: []*os.File{signalsR, leasesW}, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	suspensions := make(chan os.Signal, 2)
	signal.Notify(suspensions, syscall.SIGTSTP, syscall.SIGCONT)
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("cannot start the agent: %w", err)
	}
	signalsR.Close()
	leasesW.Close()
	memory := worker.WatchMemory()
	go func() {
		for sig := range signals {
			_, _ = signalsW.Write([]byte{byte(sig.(syscall.Signal))})
		}
	}()
	go followSuspension(suspensions)
	go enforce(leasesR, cmd.Process)
	failure := cmd.Wait()
	proc.Sweep(time.Minute, func(int) bool { return false })
	if failure == nil {
		return nil
	}
	problem := wire.Problem{Reason: link.WorkerFailed, Code: 1, Message: fmt.Sprintf("the agent on %s died (%v)", node, failure)}
	if cmd.ProcessState != nil {
		problem.Code = proc.Code(cmd.ProcessState.Sys().(syscall.WaitStatus))
	}
	if memory.RanOut() {
		problem.Reason, problem.Message = link.OutOfMemory, node+" ran out of memory, and the kernel killed its agent"
	}
	invitation.Patience = min(invitation.Patience, 2*time.Second)
	if conn, err := invitation.Dial(wire.Machine()); err == nil {
		conn.Send(wire.Up{Hello: &wire.Hello{Node: node, Swept: &problem}})
		conn.Flush()
		conn.Close()
	}
	output.Within(consolePatience, func() { _, _ = io.WriteString(os.Stdout, invitation.Farewell(node, "")) })
	return nil
}

// followSuspension stops and continues the agent and its workers with the scheduler's task. They have sessions of
// their own, so a scheduler that signals a process group would leave them running in a suspended job.
func followSuspension(signals <-chan os.Signal) {
	stopped := false
	for sig := range signals {
		if stop := sig == syscall.SIGTSTP; stop || stopped {
			proc.Hold(stop)
			stopped = stop
		}
	}
}

func serve(host worker.Host, invitation wire.Invitation, direct <-chan os.Signal) {
	for _, fd := range []int{signalsFD, leasesFD} {
		syscall.CloseOnExec(fd)
		_ = syscall.SetNonblock(fd, true)
	}
	fromKeeper := os.NewFile(signalsFD, "signals")
	signals, orphaned := make(chan Signal, 8), make(chan struct{})
	go func() {
		for sig := range direct {
			signals <- Signal{Number: sig.(syscall.Signal)}
		}
	}()
	go func() {
		defer close(orphaned)
		var number uint8
		for binary.Read(fromKeeper, binary.NativeEndian, &number) == nil {
			signals <- Signal{Number: syscall.Signal(number), Task: true}
		}
	}()
	console := stream.NewSpool(os.Stdout, consolePatience, output.GatherTime)
	agent := Agent{
		Node: host.Name, Machine: wire.Machine(), Invitation: invitation, Crew: worker.NewCrew(host, console),
		Signals: signals, Orphaned: orphaned,
		Renewed: func(left time.Duration) {
			_, _ = syscall.Write(leasesFD, binary.NativeEndian.AppendUint64(nil, uint64(left)))
		},
	}
	trouble := ""
	if err := agent.Run(); err != nil {
		trouble = err.Error()
	}
	_, _ = io.WriteString(console, invitation.Farewell(host.Name, trouble))
	console.Flush()
}
