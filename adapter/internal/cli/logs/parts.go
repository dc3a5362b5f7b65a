// Package logs finds a run's output in the files that hold it, and prints it as harmless lines of text.
package logs

import (
	"cmp"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"dispatch-slurm/adapter/internal/run/record"
)

// LastAttempt stands for each unit's latest attempt.
const LastAttempt = -1

// Filter picks output. The zero Filter picks all of the job's own.
type Filter struct {
	record.Selection
	Attempt int // from 1, or LastAttempt
	// Rank or Step picks the log of one rank or step in place of the job's output. Both pick a rank of a role.
	Rank *int
	Step string
	// Tail, if set, is the number of lines of each unit's past to show.
	Tail *int
}

// whole reports that all of the job's own output is picked.
func (f Filter) whole() bool { return f.Attempt == 0 && f.Rank == nil && f.Step == "" }

// open is the end of a part that may yet grow.
const open = math.MaxInt64

// A part is a stretch of a file.
type part struct {
	path     string
	from, to int64
	unit     record.Key
	// attempt is set for a file that holds one attempt's output alone.
	attempt int
	// shared says that the file holds the output of other selected units too.
	shared bool
	// within is the job's stretch of the file, if the part is of one.
	within record.Output
}

// partsOf lists the parts of one unit's output, oldest first. They may overlap.
func partsOf(run *record.Run, key record.Key, jobs []record.Job, filter Filter) []part {
	wanted := filter.Attempt
	for _, job := range jobs {
		if n := len(job.Attempts); n > 0 && filter.Attempt == LastAttempt {
			wanted = job.Attempts[n-1].Number
		}
	}
	var parts []part
	for i, job := range jobs {
		output := jobPart(key, jobs[i:], func(job *record.Job) record.Output { return job.Output })
		errors := jobPart(key, jobs[i:], func(job *record.Job) record.Output { return job.Error })
		if wanted == 0 && filter.Rank == nil && filter.Step == "" {
			parts = append(parts, output, errors)
			continue
		}
		for n, attempt := range job.Attempts {
			dir := run.AttemptDir(key, attempt.Number)
			own := part{to: open, unit: key, attempt: attempt.Number}
			switch {
			case wanted != 0 && wanted != attempt.Number:
				continue
			case filter.Rank != nil && filter.Step != "":
				own.path = roleRankLog(dir, &attempt, filter.Step, *filter.Rank)
			case filter.Rank != nil:
				own.path = RankLog(dir, &attempt, *filter.Rank)
			case filter.Step != "":
				own.path = record.StepLog(dir, filter.Step)
			default:
				own = output
				own.from = attempt.OutputOffset
				if n+1 < len(job.Attempts) {
					own.to = job.Attempts[n+1].OutputOffset
				}
				parts = append(parts, own)
				// Nothing says where an attempt begins in a separate error file.
				own = errors
			}
			parts = append(parts, own)
		}
	}
	return slices.DeleteFunc(parts, func(p part) bool { return p.path == "" })
}

// jobPart returns what the first of jobs wrote to one of its two files.
func jobPart(key record.Key, jobs []record.Job, of func(*record.Job) record.Output) part {
	own := of(&jobs[0])
	p := part{path: own.Path, from: own.Offset, to: open, unit: key, within: own}
	if own.End > 0 {
		p.to = own.End
	}
	for i := 1; i < len(jobs); i++ {
		if next := of(&jobs[i]); next.Path == own.Path && next.Offset >= own.Offset {
			p.to = min(p.to, next.Offset)
		}
	}
	return p
}

// merge joins the parts of each file that touch, so that no byte is shown twice. Files keep the order
// in which they first appear.
func merge(parts []part) []part {
	order, owner, shared := map[string]int{}, map[string]record.Key{}, map[string]bool{}
	for i, p := range parts {
		if _, seen := order[p.path]; !seen {
			order[p.path], owner[p.path] = i, p.unit
		}
		shared[p.path] = shared[p.path] || owner[p.path] != p.unit
	}
	var merged []part
	for _, p := range slices.SortedStableFunc(slices.Values(parts), func(a, b part) int {
		return cmp.Or(order[a.path]-order[b.path], cmp.Compare(a.from, b.from))
	}) {
		if n := len(merged) - 1; n >= 0 && merged[n].path == p.path && p.from <= merged[n].to {
			merged[n].to = max(merged[n].to, p.to)
			continue
		}
		p.unit, p.shared = owner[p.path], shared[p.path]
		merged = append(merged, p)
	}
	return merged
}

// RankLog returns the path of the log that holds a rank's output.
func RankLog(attemptDir string, attempt *record.Attempt, rank int) string {
	if progress := attempt.Progress; progress.SharedLogs && rank < progress.WorldSize {
		first := 0
		for _, name := range logNames(attemptDir, "rank-") {
			if n, err := strconv.Atoi(name); err == nil && n <= rank {
				first = max(first, n)
			}
		}
		// A node that has printed nothing has no log, and an earlier node's is not its own.
		if nodes := len(attempt.Nodes); nodes > 0 && progress.WorldSize%nodes == 0 {
			first = max(first, rank-rank%(progress.WorldSize/nodes))
		}
		rank = first
	}
	return filepath.Join(attemptDir, fmt.Sprintf("rank-%d.log", rank))
}

// logNames lists what stands between prefix and ".log" in the names of a folder's files.
func logNames(dir, prefix string) []string {
	entries, _ := record.Names(dir)
	var names []string
	for _, entry := range entries {
		if rest, ok := strings.CutPrefix(entry, prefix); ok && strings.HasSuffix(rest, ".log") {
			names = append(names, strings.TrimSuffix(rest, ".log"))
		}
	}
	return names
}
