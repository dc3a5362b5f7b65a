package supervisor

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"time"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/recovery"
	"dispatch-slurm/launcher/link"
)

// links accepts the coordinators that an attempt's command starts.
type links struct {
	address string
	events  chan linkEvent
}

// linkEvent is a coordinator's arrival, one of its reports, or its going.
type linkEvent struct {
	conn   *link.Conn
	pid    int
	report *link.Report
	gone   bool
}

// listen opens a socket that is in no file system, and so needs no room and leaves nothing behind. When
// ctx ends all links close, whereupon their coordinators kill their workers.
func listen(ctx context.Context) (*links, error) {
	l := &links{address: link.Owned("@dispatch-"+rand.Text(), os.Getenv("SLURM_JOB_ID")), events: make(chan linkEvent)}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: l.address, Net: "unix"})
	if err != nil {
		return nil, fmt.Errorf("cannot listen for the launcher: %w", err)
	}
	context.AfterFunc(ctx, func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.AcceptUnix()
			if err != nil {
				return
			}
			pid, ours := peer(conn)
			if !ours {
				conn.Close()
				continue
			}
			go l.serve(ctx, link.NewConn(conn), pid)
		}
	}()
	return l, nil
}

func (l *links) serve(ctx context.Context, conn *link.Conn, pid int) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	for event := (linkEvent{conn: conn, pid: pid}); ; {
		select {
		case l.events <- event:
		case <-ctx.Done():
			return
		}
		if event.gone {
			return
		}
		event = linkEvent{conn: conn, report: &link.Report{}}
		event.gone = conn.Receive(event.report) != nil
	}
}

func (a *attempt) onLink(event linkEvent) {
	switch {
	case event.gone:
		if a.coordinators[event.conn] {
			a.unconfirmed = time.Now()
		}
		delete(a.coordinators, event.conn)
	case event.report != nil:
		a.onReport(event.conn, event.report)
	case a.isStopping():
		event.conn.Close()
	default:
		brief := a.brief
		if a.s.launches() {
			brief.Args = a.s.work.Args
		}
		call := identify(event.pid, a.session.Env)
		brief.DoneRanks = recovery.DoneRanks(a.standing, a.newNames(call))
		a.coordinators[event.conn], a.calls[event.conn] = true, call
		_ = event.conn.Send(brief) // one that has gone is noticed by its reader
	}
}

func (a *attempt) onReport(conn *link.Conn, report *link.Report) {
	job := a.s.journal.read()
	old, now := job.Attempts[len(job.Attempts)-1].Progress, report.Progress
	// A later call of launch train must not hide the checkpoints of an earlier one.
	if len(now.Published) == 0 && (len(old.Published) > 0 || now.ResumedFrom == nil && old.ResumedFrom != nil) {
		now.ResumedFrom, now.Skipped, now.Published = old.ResumedFrom, old.Skipped, old.Published
	} else {
		a.loaded = now.ResumedFrom != nil && report.Result != nil && report.Result.Reason == link.Succeeded
	}
	write := a.s.journal.note
	if n := len(now.Published); !old.Started.Equal(now.Started) || n != len(old.Published) || n > 0 && !now.Published[n-1].Time.Equal(old.Published[n-1].Time) {
		write = a.s.journal.update
	}
	a.edit(write, func(rec *record.Attempt) { rec.Progress = now })
	if now.Interrupted && !old.Interrupted {
		a.s.monitor.nudge()
	}
	if report.Result != nil {
		delete(a.coordinators, conn)
		// A command may launch several times. Its first failure is the one that counts.
		if a.result == nil || a.result.Reason == link.Succeeded {
			a.result, a.resultOf = report.Result, a.calls[conn]
		}
	}
}
