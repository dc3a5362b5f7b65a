// Package remote runs dispatch's commands on a cluster, through the user's own ssh.
//
//	laptop    dispatch --host delta submit job.yaml    a Client: logs in, sends the code, shows the output
//	cluster   login shell, then dispatch relay         Serve: keeps the project's folder, and relays
//	            dispatch submit job.yaml               the ordinary command, with an Errand
//
// Both sides are the same version of dispatch, so the messages between them are no promise.
package remote

import (
	"bufio"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"sync"
	"syscall"
	"time"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/run/snapshot"
)

const (
	// The relay sends a heartbeat, since the user's shared connection may never notice that the network has gone.
	heartbeatInterval = 5 * time.Second
	silenceLimit      = 30 * time.Second
	chunkSize         = 64 << 10
)

type kind int

const (
	// From the laptop. Each of the first five gets an answer.
	findProject kind = iota + 1 // Run; answered with Text, the project, and Paths, its folder
	settle                      // Text, a submit's suffix; answered with Run
	offerCode                   // Offer; answered with Wanted and Text, the project's folder, and again after the files
	listOutputs                 // Run and Paths; answered with Files, and followed by wanted
	runCommand                  // Start; answered with output, and at last with exited
	wanted                      // Wanted
	stdin                       // Data; none at its end
	signalled                   // Signal
	resized                     // Size

	// From the cluster.
	heartbeat
	answer
	failed // Code and Text
	note   // Text
	stdout // Data
	stderr // Data
	found  // Run, the one that the command is about
	queued // Run, and Data, the line with its id
	logged // Data for the descriptor Code, and the Positions in the log files that follow it
	exited // Code

	// A file's content, in either direction.
	chunk    // Data
	lastPart // Data
	vanished
)

// A message uses the fields that its kind names.
type message struct {
	Kind      kind
	Data      []byte
	Text, Run string
	Code      int
	Paths     []string
	Files     []output
	Wanted    []int
	Positions map[string]int64
	Signal    syscall.Signal
	Size      *window
	Offer     *offer
	Start     *start
	Errand    *Errand
}

// An offer is a project's code as the laptop has it.
type offer struct {
	Project string
	// Folder is the laptop's remoteDir, and Profile the name of the profile to look for on the cluster.
	Folder, Profile string
	// Place, if set, is the project's folder itself.
	Place  string
	Commit string
	Dirty  bool
	Files  []snapshot.File // folders before what they hold
}

type window struct{ Columns, Rows int }

// start asks for a command to be run.
type start struct {
	Args, Env []string
	Dir       string
	// Stdout and Stderr are set where the laptop's are terminals.
	Stdout, Stderr *window
	// Input says that the command reads the laptop's standard input, and Interactive that it gets a terminal for that.
	Input, Interactive bool
	// Disposable says that the command is of no use once the connection has gone.
	Disposable bool
	Errand     Errand
}

var errLost = errors.New("the connection was lost")

// A wire carries messages. Several goroutines may send, and one may receive.
type wire struct {
	decoder *gob.Decoder
	mutex   sync.Mutex
	buffer  *bufio.Writer
	encoder *gob.Encoder
}

func newWire(from io.Reader, to io.Writer) *wire {
	buffer := bufio.NewWriterSize(to, chunkSize)
	return &wire{decoder: gob.NewDecoder(from), buffer: buffer, encoder: gob.NewEncoder(buffer)}
}

func (w *wire) send(m message) error {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.encoder.Encode(m) != nil || w.buffer.Flush() != nil {
		return errLost
	}
	return nil
}

// enqueue sends a message along with the next ones.
func (w *wire) enqueue(m message) error {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.encoder.Encode(m) != nil {
		return errLost
	}
	return nil
}

func (w *wire) receive() (m message, err error) {
	if w.decoder.Decode(&m) != nil {
		return m, errLost
	}
	return m, nil
}

func failure(err error) message {
	return message{Kind: failed, Code: exit.Code(err), Text: err.Error()}
}

func (m message) unexpected() error {
	if m.Kind == failed {
		return exit.With(m.Code, errors.New(m.Text))
	}
	return fmt.Errorf("the other side sent a message of kind %d out of turn; is its dispatch another build of the same version?", m.Kind)
}
