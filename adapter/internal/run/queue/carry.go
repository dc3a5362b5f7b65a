package queue

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/slurm"
)

// What a user gives a pending job with scontrol update carries over to the unit's later jobs. It is told from a site's
// own defaults by comparing what the job starts with to what it had just after sbatch.

// Baseline notes what Slurm has given a job that was just queued with the options, and with the terms carried over.
func Baseline(options plan.Options, given slurm.Terms, carried []record.Term) (terms []record.Term) {
	for _, name := range slices.Sorted(maps.Keys(given)) {
		asked, _ := options.Get(name)
		wasCarried := slices.ContainsFunc(carried, func(term record.Term) bool { return term.Name == name })
		terms = append(terms, record.Term{Name: name, Asked: asked, Given: given[name], Carried: wasCarried})
	}
	return terms
}

// Expected returns what a job will start with if nobody changes it.
func Expected(terms []record.Term) slurm.Terms {
	expected := slurm.Terms{}
	for _, term := range terms {
		expected[term.Name] = term.Given
	}
	return expected
}

// Compare returns the terms of a job that has started with actual, given those of the job before it, or its baseline.
// options are those of the job's script.
func Compare(terms []record.Term, options plan.Options, actual slurm.Terms) []record.Term {
	terms = slices.Clone(terms)
	severalPartitions := strings.Contains(Expected(terms)["partition"], ",")
	_, flexibleTime := options.Get("time-min")
	for i := range terms {
		term := &terms[i]
		asked, _ := options.Get(term.Name)
		now := actual[term.Name]
		switch {
		case asked != term.Asked && (now == term.Given || asked == ""): // dispatch update has not reached this job
			*term = record.Term{Name: term.Name, Asked: asked, Given: cmp.Or(slurm.TermOf(term.Name, asked), now)}
			continue
		case asked != term.Asked: // it outranks what has carried over so far
			*term = record.Term{Name: term.Name, Asked: asked, Given: slurm.TermOf(term.Name, asked)}
		}
		switch {
		case now == "" || term.Given == "" || term.Given == "0" || slices.Contains(strings.Split(term.Given, ","), now):
		case term.Name == "time" && flexibleTime: // Slurm has chosen it
		case term.Name != "partition" && asked == "" && severalPartitions: // each has defaults of its own
		default:
			term.Given, term.Carried = now, true
		}
	}
	return terms
}

// Carried returns those of the terms that a job with the options is to be given.
func Carried(terms []record.Term, options plan.Options) []record.Term {
	return slices.DeleteFunc(slices.Clone(terms), func(term record.Term) bool {
		asked, _ := options.Get(term.Name)
		// sbatch refuses two forms of memory.
		rival := strings.HasPrefix(term.Name, "mem") && slices.ContainsFunc(options, func(option plan.Option) bool {
			return option.Name != term.Name && slices.Contains([]string{"mem", "mem-per-cpu", "mem-per-gpu"}, option.Name)
		})
		return !term.Carried || asked != term.Asked || rival
	})
}

// LatestTerms returns those of the last of a unit's jobs that has any.
func LatestTerms(jobs []record.Job) []record.Term {
	for _, job := range slices.Backward(jobs) {
		if job.Terms != nil {
			return job.Terms
		}
	}
	return nil
}
