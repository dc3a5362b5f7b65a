// Package sbatchopt knows sbatch's options, from Slurm 22.05 to 26.05, and reads them as sbatch does:
// from argument words and from a script's #SBATCH lines.
package sbatchopt

import (
	"fmt"
	"slices"
	"strings"
	"sync"
)

// The long names, by whether they take a value. An optional value must be attached to its option.
const (
	withValue = "account acctg-freq array batch bb bbf begin chdir cluster cluster-constraint clusters comment " +
		"constraint container container-id container-type context core-spec cores-per-socket cpu-freq cpus-per-gpu cpus-per-task " +
		"deadline delay-boot dependency distribution error exclude export export-file extra extra-node-info gid " +
		"gpu-bind gpu-freq gpus gpus-per-node gpus-per-socket gpus-per-task gres gres-flags hint input job-name " +
		"kill-on-invalid-dep licenses mail-type mail-user mcs-label mem mem-bind mem-per-cpu mem-per-gpu mem-update " +
		"mincpus network nodefile nodelist nodes ntasks ntasks-per-core ntasks-per-gpu ntasks-per-node " +
		"ntasks-per-socket ntasks-per-tres open-mode output partition power prefer priority profile qos reservation " +
		"resources segment signal sockets-per-node switches tasks-per-node thread-spec threads-per-core time " +
		"time-min tmp tres-bind tres-per-task uid wait-all-nodes wckey wrap"
	withOptionalValue = "exclusive get-user-env nice no-kill oom-kill-step propagate requeue resv-ports"
	withoutValue      = "consolidate-segments contiguous external help hold ignore-pbs no-requeue overcommit " +
		"oversubscribe parsable quiet reboot spread-job spread-segments stepmgr test-only usage use-min-nodes " +
		"verbose version wait"
)

var shortNames = map[byte]string{
	'A': "account", 'a': "array", 'B': "extra-node-info", 'b': "begin", 'C': "constraint", 'c': "cpus-per-task",
	'D': "chdir", 'd': "dependency", 'e': "error", 'F': "nodefile", 'G': "gpus", 'H': "hold", 'h': "help",
	'i': "input", 'J': "job-name", 'k': "no-kill", 'L': "licenses", 'M': "clusters", 'm': "distribution",
	'N': "nodes", 'n': "ntasks", 'O': "overcommit", 'o': "output", 'p': "partition", 'Q': "quiet", 'q': "qos",
	'S': "core-spec", 's': "oversubscribe", 't': "time", 'V': "version", 'v': "verbose", 'W': "wait",
	'w': "nodelist", 'x': "exclude",
}

// synonyms maps second names to the usual ones.
var synonyms = map[string]string{"cluster": "clusters", "tasks-per-node": "ntasks-per-node"}

// Names returns every long name, sorted.
func Names() []string { return slices.Clone(allNames()) }

var allNames = sync.OnceValue(func() []string {
	names := strings.Fields(withValue + " " + withOptionalValue + " " + withoutValue)
	slices.Sort(names)
	return names
})

// Known reports whether name is the full long name of one of Slurm's own options.
func Known(name string) bool { return slices.Contains(allNames(), name) }

// NeedsValue reports whether the option with this full name must have a value.
func NeedsValue(name string) bool { return slices.Contains(strings.Fields(withValue), name) }

func refusesValue(name string) bool { return slices.Contains(strings.Fields(withoutValue), name) }

// newer holds options that 22.05 lacks. They do not make an abbreviation ambiguous that works there.
const newer = "consolidate-segments container-id container-type external extra mem-update oom-kill-step resources resv-ports " +
	"segment spread-segments stepmgr tres-bind tres-per-task"

// complete returns the full name for a long name or its abbreviation. An unknown name is its own.
func complete(name string) (string, error) {
	matches := slices.DeleteFunc(Names(), func(full string) bool { return !strings.HasPrefix(full, name) })
	older := slices.DeleteFunc(slices.Clone(matches), func(full string) bool { return slices.Contains(strings.Fields(newer), full) })
	switch {
	case len(matches) == 0 || slices.Contains(matches, name):
	case len(matches) == 1:
		name = matches[0]
	case len(older) == 1:
		name = older[0]
	default:
		return "", fmt.Errorf("--%s is ambiguous; write one of --%s", name, strings.Join(matches, ", --"))
	}
	if usual, ok := synonyms[name]; ok {
		return usual, nil
	}
	return name, nil
}
