package launcher

import (
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"dispatch-slurm/launcher/internal/output"
	"dispatch-slurm/launcher/link"
	"dispatch-slurm/launcher/progress"
)

// mostSamples is how many samples one report holds.
const mostSamples = 8192

// supervisor is the coordinator's end of the link.
type supervisor struct {
	conn *link.Conn
	// latest holds the one report that waits to be sent. Each says all that the ones before it did.
	latest chan link.Report
	sent   chan struct{}
	// samples wait for the next report that is sent.
	samples *progress.Collector
}

// dialSupervisor returns nil if the job has none.
func dialSupervisor(job string) (*supervisor, link.Brief, error) {
	var brief link.Brief
	address := os.Getenv(link.AddressVariable)
	if name, _, owned := strings.Cut(address, "#"); owned && job != "" && address != link.Owned(name, job) {
		os.Unsetenv("DISPATCH_ATTEMPT") // that is the other job's too
		return nil, brief, nil
	}
	if address == "" {
		return nil, brief, nil
	}
	conn, err := net.Dial("unix", address)
	if err != nil {
		return nil, brief, fmt.Errorf("cannot reach the supervisor: %w; run 'launch train' once, on the batch node, and not under srun", err)
	}
	s := &supervisor{conn: link.NewConn(conn), latest: make(chan link.Report, 1), sent: make(chan struct{}), samples: progress.NewCollector(mostSamples)}
	if err := s.conn.Receive(&brief); err != nil {
		conn.Close()
		return nil, brief, fmt.Errorf("the supervisor gave no brief: %w", err)
	}
	go func() {
		defer close(s.sent)
		for report := range s.latest {
			report.Samples = s.samples.Take()
			_ = s.conn.Send(report)
		}
	}()
	return s, brief, nil
}

// forward passes the supervisor's orders on, and takes its end for an order to kill.
func (s *supervisor) forward(orders chan<- link.Order, over <-chan struct{}) {
	for gone := false; !gone; {
		var order link.Order
		gone = s.conn.Receive(&order) != nil
		select {
		case orders <- order:
		case <-over:
			return
		}
	}
}

// report never blocks. It is for one goroutine.
func (s *supervisor) report(report link.Report) {
	if s == nil {
		return
	}
	select {
	case <-s.latest:
	default:
	}
	s.latest <- report
}

func (s *supervisor) close() {
	if s == nil {
		return
	}
	close(s.latest)
	output.Within(10*time.Second, func() { <-s.sent })
	s.conn.Close()
}
