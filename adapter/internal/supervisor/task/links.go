package task

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"os"

	"dispatch-slurm/adapter/internal/supervisor/event"
	"dispatch-slurm/launcher/link"
)

// listen opens the socket for the launchers that the task starts. It is in no file system, and so needs no room and
// leaves nothing behind. When the task's context ends all connections close, whereupon the launchers kill their workers.
func (b *base) listen() (*net.UnixListener, error) {
	address := link.Owned("@dispatch-"+rand.Text(), os.Getenv("SLURM_JOB_ID"))
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: address, Net: "unix"})
	if err != nil {
		return nil, fmt.Errorf("cannot listen for the launcher: %w", err)
	}
	context.AfterFunc(b.ctx, func() { listener.Close() })
	b.Session = b.Session.With(link.AddressVariable + "=" + address)
	return listener, nil
}

func (b *base) accept(listener *net.UnixListener) {
	brief := b.attempt.Brief
	brief.Config, brief.Values, brief.Dir, brief.Wrap, brief.Srun = b.Work.Launch, b.Values, b.dir, b.Wrapping.Argv, b.Wrapping.Srun
	brief.Metrics = b.Work.Patterns()
	for {
		conn, err := listener.AcceptUnix()
		if err != nil {
			return
		}
		if pid, ours := peer(conn); ours {
			go b.serve(&connection{conn: link.NewConn(conn), brief: brief, outbox: make(chan any, 16)}, pid)
		} else {
			conn.Close()
		}
	}
}

// serve turns what one launcher says into events.
func (b *base) serve(c *connection, pid int) {
	ctx, hangUp := context.WithCancel(b.ctx)
	defer hangUp()
	context.AfterFunc(ctx, c.Refuse)
	go c.send(ctx)
	b.curves.takeOutput(+1)
	defer b.curves.takeOutput(-1)
	b.Post(event.LauncherJoined{Attempt: b.attempt.Number, Launcher: c, Call: identify(pid, b.Session.Env)})
	for {
		var report link.Report
		if c.conn.Receive(&report) != nil {
			b.Post(event.LauncherLeft{Launcher: c})
			return
		}
		b.curves.takeSamples(report.Samples)
		b.Post(event.LauncherReported{Launcher: c, Report: report})
	}
}

// connection implements [event.Launcher].
type connection struct {
	conn  *link.Conn
	brief link.Brief
	// outbox keeps a launcher that has stopped reading from holding the supervisor up.
	outbox chan any
}

func (c *connection) Admit(doneRanks []int) {
	c.brief.DoneRanks = doneRanks
	c.outbox <- c.brief
}

func (c *connection) Refuse() { c.conn.Close() }

func (c *connection) Order(order link.Order) {
	select {
	case c.outbox <- order:
	default: // it has not read the earlier ones either
	}
}

func (c *connection) send(ctx context.Context) {
	for {
		select {
		case message := <-c.outbox:
			_ = c.conn.Send(message) // serve notices a launcher that has gone
		case <-ctx.Done():
			return
		}
	}
}
