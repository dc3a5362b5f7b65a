package record

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Request asks the supervisor of one turn to do something. It is an empty file in the unit's folder, where the
// supervisor looks every few seconds anyway. The supervisor lists it in [Job.Served] once it has acted.
type Request struct {
	Kind RequestKind
	// ID tells requests apart, and sorts by their time.
	ID string
}

// RequestKind says what is asked. A supervisor ignores the kinds that it does not know.
type RequestKind string

// Restart asks for a save, and a new attempt in the same allocation.
const Restart RequestKind = "restart"

func requestPrefix(turn Turn) string { return "request-" + turn.String() + "-" }

// Ask leaves a request for a turn.
func (r *Run) Ask(key Key, turn Turn, kind RequestKind) error {
	id := fmt.Sprintf("%d.%s", time.Now().UnixMilli(), strings.ToLower(rand.Text()[:6]))
	return os.WriteFile(filepath.Join(r.UnitDir(key), requestPrefix(turn)+id+"-"+string(kind)), nil, 0o600)
}

// TurnsAndRequests is Turns, and with the same look finds the requests for one of them, oldest first.
func (r *Run) TurnsAndRequests(key Key, turn Turn) (turns []Turn, requests []Request, err error) {
	names, err := Names(r.UnitDir(key))
	slices.Sort(names)
	for _, name := range names {
		if rest, ok := strings.CutPrefix(name, requestPrefix(turn)); ok {
			id, kind, _ := strings.Cut(rest, "-")
			requests = append(requests, Request{RequestKind(kind), id})
		} else if claimed, ok := ParseTurn(strings.TrimPrefix(name, "job-")); ok {
			turns = append(turns, claimed)
		}
	}
	slices.SortFunc(turns, Turn.Compare)
	return turns, requests, err
}

// KnownRequests are the kinds that this program's supervisor acts on.
var KnownRequests = []RequestKind{Restart}
