package wire

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"time"
)

// InvitationVariable carries the Invitation to the agents. Unlike argv, only its owner can read a
// process's environment.
const InvitationVariable = "DISPATCH_INVITATION"

// Invitation tells an agent how to reach its coordinator.
type Invitation struct {
	Secret string
	// Hosts are the coordinator's addresses, the likeliest first.
	Hosts []string
	Port  int
	// Machine is set if an agent that shares it may use loopback.
	Machine string
	// Patience is how long an agent tries to connect.
	Patience time.Duration
	// Mark begins the lines of an agent's output that are meant for the coordinator. It is no secret.
	Mark string
}

// Entry returns the environment entry that ReadInvitation reads.
func (i Invitation) Entry() string {
	text, _ := json.Marshal(i)
	return InvitationVariable + "=" + string(text)
}

// ReadInvitation finds the Invitation in this process's environment.
func ReadInvitation() (Invitation, error) {
	var i Invitation
	if json.Unmarshal([]byte(os.Getenv(InvitationVariable)), &i) != nil {
		return i, errors.New("agents are started by 'launch train', whose environment must reach them; check train.srun for --export")
	}
	return i, nil
}

// Farewell returns the last line of an agent's output. It travels with the workers' output, so it
// tells the coordinator that all of that has arrived, and it arrives even if the agent cannot connect.
func (i Invitation) Farewell(node, trouble string) string {
	return i.Mark + node + " " + strings.ReplaceAll(trouble, "\n", "; ") + "\n"
}

// Machine identifies this kernel and network namespace: processes that share it share a loopback.
func Machine() string {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		name, _ := os.Hostname()
		return name
	}
	namespace, _ := os.Readlink("/proc/self/ns/net")
	return strings.TrimSpace(string(boot)) + " " + namespace
}

// Dial returns the first connection on which the coordinator proves itself. Each address gets a
// head start on the next, so one that swallows packets costs little.
func (i Invitation) Dial(machine string) (*Conn, error) {
	hosts := i.Hosts
	if machine == i.Machine {
		hosts = []string{"127.0.0.1"}
	}
	if len(hosts) == 0 {
		return nil, errors.New("its node has no address but loopback")
	}
	ctx, cancel := context.WithTimeout(context.Background(), i.Patience)
	defer cancel()
	won, lost, returned := make(chan *Conn), make(chan error, len(hosts)), make(chan struct{})
	defer close(returned)
	for n, host := range hosts {
		go func() {
			conn, err := i.dial(ctx, host, time.Duration(n)*min(100*time.Millisecond, i.Patience/time.Duration(2*len(hosts))))
			if err != nil {
				lost <- err
				return
			}
			select {
			case won <- conn:
			case <-returned: // another address has won
				conn.Close()
			}
		}()
	}
	var failures []error
	for range hosts {
		select {
		case conn := <-won:
			return conn, nil
		case err := <-lost:
			failures = append(failures, err)
		}
	}
	return nil, errors.Join(failures...)
}

// dial tries one host until ctx ends or the host proves to be the wrong one.
func (i Invitation) dial(ctx context.Context, host string, delay time.Duration) (*Conn, error) {
	address := net.JoinHostPort(host, strconv.Itoa(i.Port))
	err := context.DeadlineExceeded
	for ctx.Err() == nil && !errors.Is(err, errProof) {
		time.Sleep(delay)
		delay = i.Patience / 20
		raw, dialErr := (&net.Dialer{KeepAlive: -1}).DialContext(ctx, "tcp", address)
		if failure, ok := errors.AsType[*net.OpError](dialErr); ok {
			if ctx.Err() == nil {
				err = failure.Err
			}
			continue
		}
		var conn *Conn
		if conn, err = Prove(raw, i.Secret, false); err == nil {
			return conn, nil
		}
	}
	if errors.Is(err, context.DeadlineExceeded) {
		err = errors.New("no answer")
	}
	return nil, fmt.Errorf("%s: %w", address, err)
}
