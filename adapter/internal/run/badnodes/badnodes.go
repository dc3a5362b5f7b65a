// Package badnodes remembers the nodes that have failed this user's runs. Each failure is a file of its
// own under DISPATCH_HOME/bad-nodes, since supervisors on many nodes write them.
package badnodes

import (
	"cmp"
	"crypto/rand"
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"dispatch-slurm/adapter/internal/run/record"
)

const (
	// Memory is how long a failure counts.
	Memory = 72 * time.Hour
	// Strikes is the number of failures at which submit leaves a node out.
	Strikes = 2
	// incident is how close together failures must be to count as one: a node that dies takes every job on it along.
	incident = 5 * time.Minute
)

// Failure is one loss of a node, or one fault of its GPUs.
type Failure struct {
	record.Versioned
	Cluster string        `json:"cluster"`
	Node    string        `json:"node"`
	Time    time.Time     `json:"time"`
	Reason  record.Reason `json:"reason"`
	Message string        `json:"message"`
	Unit    string        `json:"unit"`

	path string
}

// Node is what is remembered of one node.
type Node struct {
	Cluster  string    `json:"cluster"`
	Name     string    `json:"name"`
	Excluded bool      `json:"excluded"`
	Failures []Failure `json:"failures"` // oldest first
}

// Remember records the bad nodes of an ending.
func Remember(home record.Home, cluster, unit string, ending *record.Ending) error {
	var errs []error
	for _, node := range ending.BadNodes {
		failure := &Failure{Cluster: cluster, Node: node, Time: time.Now(), Reason: ending.Reason, Message: ending.Message, Unit: unit}
		errs = append(errs, os.MkdirAll(home.Path("bad-nodes"), 0o700), record.Write(home.Path("bad-nodes", rand.Text()+".json"), failure))
	}
	return errors.Join(errs...)
}

// failures reads what is remembered, and removes what has expired.
func failures(home record.Home, now time.Time) ([]Failure, error) {
	names, err := record.Names(home.Path("bad-nodes"))
	var all []Failure
	for _, name := range names {
		failure := Failure{path: home.Path("bad-nodes", name)}
		switch {
		case strings.HasPrefix(name, ".") || record.Read(failure.path, &failure) != nil:
		case now.Sub(failure.Time) > Memory:
			os.Remove(failure.path)
		default:
			all = append(all, failure)
		}
	}
	slices.SortFunc(all, func(a, b Failure) int {
		return cmp.Or(cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.Node, b.Node), a.Time.Compare(b.Time))
	})
	return all, err
}

// List returns the nodes that have failed within Memory.
func List(home record.Home, now time.Time) ([]Node, error) {
	all, err := failures(home, now)
	nodes := []Node{}
	for _, failure := range all {
		if n := len(nodes); n == 0 || nodes[n-1].Cluster != failure.Cluster || nodes[n-1].Name != failure.Node {
			nodes = append(nodes, Node{Cluster: failure.Cluster, Name: failure.Node})
		}
		node := &nodes[len(nodes)-1]
		node.Failures = append(node.Failures, failure)
		node.Excluded = incidents(node.Failures) >= Strikes
	}
	return nodes, err
}

// incidents counts failures, taking as one the losses that several units saw together.
func incidents(failures []Failure) int {
	count := 0
	for i, failure := range failures {
		if i == 0 || failure.Reason != record.NodeLost || failure.Unit == failures[i-1].Unit || failure.Time.Sub(failures[i-1].Time) > incident {
			count++
		}
	}
	return count
}

// Excluded returns the nodes of a cluster that new jobs should avoid.
func Excluded(home record.Home, cluster string) []string {
	nodes, _ := List(home, time.Now()) // a list that cannot be read is no reason to refuse a job
	var names []string
	for _, node := range nodes {
		if node.Excluded && node.Cluster == cluster {
			names = append(names, node.Name)
		}
	}
	return names
}

// Forget clears the named nodes, or all, and returns those that it cleared.
func Forget(home record.Home, nodes []string) ([]string, error) {
	all, err := failures(home, time.Now())
	var cleared []string
	for _, failure := range all {
		if len(nodes) == 0 || slices.Contains(nodes, failure.Node) {
			err = errors.Join(err, os.Remove(failure.path))
			cleared = append(cleared, failure.Node)
		}
	}
	slices.Sort(cleared)
	return slices.Compact(cleared), err
}
