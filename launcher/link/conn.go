package link

import (
	"encoding/json"
	"net"
	"sync"
)

// AddressVariable names the variable that holds the address of the supervisor's Unix socket.
const AddressVariable = "DISPATCH_SUPERVISOR"

// Owned returns an address that says which of the scheduler's jobs it serves. A job that is submitted from
// inside that one inherits the variable.
func Owned(address, job string) string { return address + "#" + job }

// Conn carries JSON messages. Send may be called from several goroutines, Receive from one.
type Conn struct {
	conn    net.Conn
	decoder *json.Decoder
	sending sync.Mutex
}

// NewConn wraps either end of the socket.
func NewConn(conn net.Conn) *Conn {
	return &Conn{conn: conn, decoder: json.NewDecoder(conn)}
}

// Send writes one message.
func (c *Conn) Send(message any) error {
	c.sending.Lock()
	defer c.sending.Unlock()
	return json.NewEncoder(c.conn).Encode(message)
}

// Receive waits for the next message. It fails when the other side has gone.
func (c *Conn) Receive(message any) error { return c.decoder.Decode(message) }

// Close ends the conversation. A coordinator whose link closes kills its workers.
func (c *Conn) Close() error { return c.conn.Close() }
