package remote

import (
	"maps"
	"os"
	"sync"
	"syscall"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/terminal"
)

const (
	// relayVariable is set for a command that a relay runs, and for all that it starts.
	relayVariable = "DISPATCH_RELAY"
	// errandWaiting is its value while an errand can be read from descriptor 3. Reports go to descriptor 4.
	errandWaiting = "errand"
)

// An Errand is what a command on the cluster knows of the laptop that it runs for.
type Errand struct {
	// Sent and Files are for jobfile.Options.
	Sent  plan.Sent
	Files map[string][]byte

	// The rest says how far the command had come when a connection was lost.

	// Run is the run that it was about, which a name may no longer mean.
	Run string
	// Queued says that the run has been queued, so that only following or waiting is left to do.
	Queued bool
	// Begun says that output has been followed, and Positions how far in each file.
	Begun     bool
	Positions map[string]int64

	relay *wire
}

// Relayed reports that a relay has started this process, or one above it. Such a command goes to no further host.
func Relayed() bool { return os.Getenv(relayVariable) != "" }

// CurrentErrand returns this process's errand, or nil if it is not run for a laptop. It must be called before the process
// starts another.
var CurrentErrand = sync.OnceValue(func() *Errand {
	if os.Getenv(relayVariable) != errandWaiting {
		return nil
	}
	os.Setenv(relayVariable, "1")
	syscall.CloseOnExec(3)
	syscall.CloseOnExec(4)
	w := newWire(os.NewFile(3, "errand"), os.NewFile(4, "reports"))
	m, err := w.receive()
	if err != nil || m.Errand == nil {
		os.Exit(1) // the relay has died, and without its files the command would be another
	}
	m.Errand.relay = w
	return m.Errand
})

func (e *Errand) report(m message) error {
	err := e.relay.send(m)
	if err == nil {
		_, err = e.relay.receive()
	}
	return err
}

// ReportFound says which run the command is about.
func (e *Errand) ReportFound(run string) {
	_ = e.report(message{Kind: found, Run: run}) // without the relay, there is nobody to tell
}

// ReportQueued says that the command's work is done but for following the run. The laptop prints text once.
func (e *Errand) ReportQueued(run, text string) {
	_ = e.report(message{Kind: queued, Run: run, Data: []byte(text)}) // without the relay, there is nobody to tell
}

// A Feed takes a run's output to the laptop's standard output or error, together with how far each file has been read.
type Feed struct {
	errand    *Errand
	to        *os.File
	text      []byte
	delivered map[string]int64
}

// Feed stands in for os.Stdout or os.Stderr.
func (e *Errand) Feed(to *os.File) *Feed {
	return &Feed{errand: e, to: to, delivered: map[string]int64{}}
}

// Write keeps text for the next Deliver.
func (f *Feed) Write(text []byte) (int, error) {
	f.text = append(f.text, text...)
	return len(text), nil
}

// Screen describes where the text will go.
func (f *Feed) Screen() terminal.Screen { return terminal.ScreenOf(f.to) }

// Earlier returns the positions that reached the laptop over earlier connections, and whether anything did.
func (f *Feed) Earlier() (positions map[string]int64, begun bool) {
	return f.errand.Positions, f.errand.Begun
}

// Deliver sends the text and the positions that follow it. The laptop gets both or neither.
func (f *Feed) Deliver(positions map[string]int64) error {
	maps.DeleteFunc(positions, func(path string, position int64) bool { return f.delivered[path] == position })
	if len(f.text) == 0 && len(positions) == 0 && f.errand.Begun {
		return nil
	}
	maps.Copy(f.delivered, positions)
	m := message{Kind: logged, Data: f.text, Positions: positions, Code: int(f.to.Fd())}
	f.text, f.errand.Begun = f.text[:0], true
	return f.errand.report(m)
}
