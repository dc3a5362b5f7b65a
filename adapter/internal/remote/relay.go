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
	go func() {
		for range time.Tick(heartbeatInterval) {
			_ = r.send(message{Kind: heartbeat}) // a loss shows in what is received
		}
	}()
	err := r.serve()
	if err != nil && !errors.Is(err, errLost) {
		_ = r.send(failure(err))
	}
	return exit.Code(err)
}

func (r *relay) serve() (err error) {
	r.home, err = record.DefaultHome()
	for err == nil {
		var m message
		if m, err = r.receive(); err != nil {
			break
		}
		switch m.Kind {
		case findProject:
			err = r.findProject(m.Run)
		case settle:
			err = r.settle(m.Text)
		case offerCode:
			err = r.receiveCode(m.Offer)
		case listOutputs:
			return r.sendOutputs(m.Run, m.Paths)
		case runCommand:
			return r.run(m.Start)
		default:
			err = m.unexpected()
		}
	}
	return err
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
