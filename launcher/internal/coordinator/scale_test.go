package coordinator

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"dispatch-slurm/launcher/internal/agent"
	"dispatch-slurm/launcher/internal/wire"
	"dispatch-slurm/launcher/launchfile"
	"dispatch-slurm/launcher/link"
)

// idleCrew stands in for a node's processes.
type idleCrew struct {
	report func(wire.Up)
	places *sync.Map
}

func (c *idleCrew) Inspect(_ wire.Welcome, report func(wire.Up)) {
	c.report = report
	go report(wire.Up{Ready: &wire.Ready{Port: 1, Health: "ok", Devices: strings.Fields("0 1 2 3 4 5 6 7")}})
}

func (c *idleCrew) Start(start wire.Start) {
	c.places.Store(start.Place.First, start.Job.World)
	go c.report(wire.Up{Started: true})
}
func (c *idleCrew) Kill()               { go c.report(wire.Up{Done: true}) }
func (*idleCrew) Save(bool)             {}
func (*idleCrew) Hold(bool)             {}
func (*idleCrew) Dump()                 {}
func (*idleCrew) LastOutput() time.Time { return time.Time{} }
func (*idleCrew) Release(wire.Release)  {}

func attemptOn(nodes int) Attempt {
	attempt := Attempt{
		Config: &launchfile.Config{Train: launchfile.Train{Command: launchfile.Command{Argv: []string{"x"}}, Lease: time.Minute}},
		Signal: syscall.SIGTERM, SignalsAll: func() (bool, error) { return false, nil }, Note: func(string) {}, Report: func(link.Progress) {},
	}
	for i := range nodes {
		attempt.Brief.Nodes = append(attempt.Brief.Nodes, "n"+strconv.Itoa(i))
	}
	return attempt
}

// gather runs the real coordinator against real agent loops over loopback. It calls before ahead of the
// agents and running when all have started, and returns how long the start and the stop took.
func gather(t *testing.T, nodes int, before func(wire.Invitation), running func()) (start, stop time.Duration) {
	attempt, orders, begun := attemptOn(nodes), make(chan link.Order, 1), time.Now()
	var places sync.Map
	attempt.Orders = orders
	attempt.Agents = func(_ <-chan struct{}, invitation wire.Invitation, _ func(string, string)) StepEnd {
		before(invitation)
		var agents sync.WaitGroup
		for _, name := range attempt.Brief.Nodes {
			agents.Go(func() {
				a := agent.Agent{Node: name, Machine: invitation.Machine, Invitation: invitation, Crew: &idleCrew{places: &places}, Renewed: func(time.Duration) {}}
				if err := a.Run(); err != nil {
					t.Errorf("%s: %v", name, err)
				}
			})
		}
		agents.Wait()
		return StepEnd{}
	}
	attempt.Report = func(progress link.Progress) {
		if start == 0 && !progress.Started.IsZero() {
			start = time.Since(begun)
			running()
			begun = time.Now()
			orders <- link.Order{}
		}
	}
	attempt.Conclude = func(report link.Report) {
		if stop = time.Since(begun); report.Result.Reason != link.Interrupted {
			t.Errorf("the result is %+v", report.Result)
		}
	}
	Run(attempt)
	for i := range nodes {
		if world, _ := places.Load(8 * i); world != 8*nodes {
			t.Fatalf("the node with rank %d has a world of %v", 8*i, world)
		}
	}
	return start, stop
}

func TestManyAgentsMakeOneWorld(t *testing.T) {
	gather(t, 128, func(wire.Invitation) {}, func() {})
}

func TestStrangersAreDroppedAndDisturbNothing(t *testing.T) {
	gather(t, 2, func(invitation wire.Invitation) {
		dial := func() net.Conn {
			conn, err := net.Dial("tcp", net.JoinHostPort(loopback, strconv.Itoa(invitation.Port)))
			if err != nil {
				panic(err)
			}
			t.Cleanup(func() { conn.Close() })
			return conn
		}
		dropped := func(what string, conn net.Conn) {
			_ = conn.SetDeadline(time.Now().Add(time.Minute))
			if _, err := io.Copy(io.Discard, conn); os.IsTimeout(err) {
				t.Errorf("%s was not dropped", what)
			}
		}
		silent := dial()
		for range 300 {
			_, _ = dial().Write([]byte("GET /"))
		}
		dropped("a silent connection", silent)
		flood := dial()
		_, _ = flood.Write(bytes.Repeat([]byte("x"), 1<<20))
		dropped("a flood", flood)
		mirror := dial()
		_, _ = io.Copy(mirror, mirror)
		stale := invitation
		stale.Secret = "of an earlier attempt"
		if _, err := stale.Dial(invitation.Machine); err == nil {
			t.Error("an agent with a stale secret trusted the coordinator")
		}
		unknown, err := invitation.Dial(invitation.Machine)
		if err != nil {
			panic(err)
		}
		unknown.Send(wire.Up{Hello: &wire.Hello{Node: "elsewhere"}})
		dropped("an unknown node", unknown)
	}, func() {})
}

func TestAStepThatDoesNotStart(t *testing.T) {
	for want, agents := range map[string]func(farewell func(string, string)) StepEnd{
		"bad-config 64 [] cannot start the agents: no such option": func(func(string, string)) StepEnd {
			return StepEnd{Code: 1, Message: "no such option", Refused: true}
		},
		"worker-failed 3 [] cannot start the agents: busy": func(func(string, string)) StepEnd { return StepEnd{Code: 3, Message: "busy"} },
		"node-lost 75 [n1] lost n1: no answer": func(func(string, string)) StepEnd {
			return StepEnd{Code: 1, Message: "no answer", Dead: []string{"n1"}}
		},
		"bad-config 64 [] n1 cannot reach the coordinator (head:1: refused); set train.address": func(farewell func(string, string)) StepEnd {
			farewell("n1", "head:1: refused")
			return StepEnd{Message: "their step ended"}
		},
	} {
		attempt := attemptOn(2)
		attempt.Agents = func(_ <-chan struct{}, _ wire.Invitation, farewell func(string, string)) StepEnd {
			return agents(farewell)
		}
		got := ""
		attempt.Conclude = func(r link.Report) {
			got = fmt.Sprintf("%s %d %v %s", r.Result.Reason, r.Result.ExitCode, r.Result.BadNodes, r.Result.Message)
		}
		if Run(attempt); !strings.HasPrefix(got, want) {
			t.Errorf("got %q; want %q", got, want)
		}
	}
}
