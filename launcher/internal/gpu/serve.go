package gpu

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"dispatch-slurm/launcher/usage"
)

// ProbeCommand is the argument with which the binary must call Serve, passing the arguments after it.
const ProbeCommand = "gpu-probe"

// A greeting is the probe's first message, sent before it touches the driver.
type greeting struct {
	// Interval is how often it can afford to be asked.
	Interval time.Duration `json:"interval"`
}

// A reading is the probe's answer to each byte on its standard input.
type reading struct {
	// Working is no answer yet. It says that one slow call has returned, so that the next is timed by itself.
	Working bool `json:"working,omitempty"`
	// Absent is why there is no driver to ask.
	Absent string `json:"absent,omitempty"`
	// Failure is the driver's own word that it cannot start.
	Failure string `json:"failure,omitempty"`
	// Unanswered says that the driver is silent or keeps crashing, which leaves the GPUs' state unknown.
	Unanswered string `json:"unanswered,omitempty"`
	// Lost says that one of the devices is lost, where the driver does not say which.
	Lost string `json:"lost,omitempty"`
	// Crash holds the last words of a probe that crashed before another gave this reading.
	Crash   string   `json:"-"`
	Devices []device `json:"devices"`
}

// troubled reports whether something is wrong beyond the state of single devices.
func (r reading) troubled() bool {
	return r.Absent != "" || r.Failure != "" || r.Unanswered != "" || r.Lost != ""
}

// A driver takes readings. It may call working between the calls that make up one.
type driver func(working func()) reading

// A device is the state of one allocated GPU or MIG device. What the driver does not support is zero.
type device struct {
	ID      string `json:"id"`
	Parent  string `json:"parent,omitempty"` // a MIG device's GPU, whose health this is
	Missing bool   `json:"missing,omitempty"`
	// Lost completes "GPU 0 ...".
	Lost         string          `json:"lost,omitempty"`
	Recovery     string          `json:"recovery,omitempty"`
	RemapFailed  bool            `json:"remapFailed,omitempty"`
	RemapPending bool            `json:"remapPending,omitempty"`
	ECC          *uint64         `json:"ecc,omitempty"`  // uncorrected, since the driver was loaded
	Xids         []uint64        `json:"xids,omitempty"` // since the last reading
	Sample       usage.GPUSample `json:"sample"`
}

const (
	isLost     = "is lost: it has fallen off the bus, or does not answer"
	needsReset = "needs a reset"
)

// answers is the descriptor that the probe writes to, since a driver may print to the standard ones.
const answers = 3

// Serve is the probe: it reports on the devices with these ids, or on all if there are none, until
// its standard input closes.
func Serve(ids []string) error { return serve(newDriver(ids)) }

func serve(read driver, interval time.Duration) error {
	var stat syscall.Stat_t
	if err := syscall.Fstat(answers, &stat); err != nil || stat.Mode&syscall.S_IFMT != syscall.S_IFIFO {
		return errors.New(ProbeCommand + " is only for the launcher's own use")
	}
	syscall.CloseOnExec(answers)
	// Slurm may send the save signal to every process of the step, and the save is worth watching.
	signal.Ignore(syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2)
	requests := make(chan struct{}, 1)
	go func() {
		for {
			if _, err := io.ReadFull(os.Stdin, make([]byte, 1)); err != nil {
				// The agent has gone. A call may be hanging, so this goroutine ends the whole group.
				_ = syscall.Kill(-os.Getpid(), syscall.SIGKILL)
				os.Exit(0)
			}
			requests <- struct{}{}
		}
	}()
	out := json.NewEncoder(os.NewFile(answers, "answers"))
	err := out.Encode(greeting{interval})
	for err == nil {
		<-requests
		err = out.Encode(read(func() { _ = out.Encode(reading{Working: true}) }))
	}
	return err
}
