package wire

import (
	"net"
	"sync"
	"testing"
	"time"
)

func TestAConnectionThatIsProvedLateIsKept(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	invitation := Invitation{Machine: "m", Port: listener.Addr().(*net.TCPAddr).Port, Secret: "s", Patience: 4 * time.Second}
	var ends sync.WaitGroup
	// A select between the connection and the time-out would lose only some, so there are many agents.
	for range 10 {
		ends.Go(func() {
			raw, err := listener.Accept()
			if err != nil {
				return
			}
			defer raw.Close()
			time.Sleep(invitation.Patience + 100*time.Millisecond) // the coordinator stalls
			_, _ = Prove(raw, invitation.Secret, true)
		})
		ends.Go(func() {
			if conn, err := invitation.Dial("m"); err != nil {
				t.Error(err)
				listener.Close()
			} else {
				conn.Close()
			}
		})
	}
	ends.Wait()
}
