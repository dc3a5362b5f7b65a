package remote

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/status"
)

// A relay is the cluster's end of a session.
type relay struct {
	*wire
	home record.Home
}

// Serve answers a laptop on standard input and output, until it has run a command or the connection ends.
func Serve() int {
	// A submit must be finished, whatever becomes of the connection. Unlike Ignore, this is not inherited.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE, syscall.SIGHUP)
	fmt.Printf("\n%s ready\n", marker)
	r := &relay{wire: newWire(os.Stdin, os.Stdout)}
	var err error
	if r.home, err = record.DefaultHome(); err != nil {
		_ = r.send(failure(err)) // there is nobody else to tell
		return exit.Usage
	}
	go func() {
		for range time.Tick(heartbeatInterval) {
			_ = r.send(message{Kind: heartbeat}) // a loss shows in what is received
		}
	}()
	r.serve()
	return 0
}

// serve answers until something fails, or it has dealt with a command or a pull.
func (r *relay) serve() {
	for last := false; !last; {
		m, err := r.receive()
		if err != nil {
			return
		}
		switch m.Kind {
		case findProject:
			err = r.findProject(m.Run)
		case settle:
			err = r.settle(m.Text)
		case offerCode:
			err = r.receiveCode(m.Offer)
		case listOutputs:
			last, err = true, r.sendOutputs(m.Run, m.Paths)
		case runCommand:
			last, err = true, r.run(m.Start)
		default:
			err = m.unexpected()
		}
		if err != nil && !errors.Is(err, errLost) {
			_ = r.send(failure(err)) // there is nobody else to tell
		}
		last = last || err != nil
	}
}

func (r *relay) notef(format string, args ...any) {
	_ = r.send(message{Kind: note, Text: fmt.Sprintf(format, args...)}) // a loss shows in what is received
}

func (r *relay) findProject(name string) error {
	run, err := status.Find(r.home, name)
	if err != nil {
		return err
	}
	return r.send(message{Kind: answer, Run: run.ID, Text: run.Project, Paths: []string{run.Stages[0].Workdir}})
}
