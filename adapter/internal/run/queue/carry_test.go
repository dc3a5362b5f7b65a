package queue

import (
	"fmt"
	"strings"
	"testing"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/slurm"
)

func optionsOf(text string) (options plan.Options) {
	for word := range strings.FieldsSeq(text) {
		name, value, has := strings.Cut(word, "=")
		options = append(options, plan.Option{Name: name, Value: value, HasValue: has})
	}
	return options
}

func termsOf(text string) slurm.Terms {
	terms := slurm.Terms{}
	for _, option := range optionsOf(text) {
		terms[option.Name] = option.Value
	}
	return terms
}

func TestWhatCarriesOver(t *testing.T) {
	for _, c := range []struct{ name, asked, queued, askedNow, started, want string }{
		{"nothing was changed", "time=1:00:00", "time=60 qos=normal", "time=1:00:00", "time=60 qos=normal", ""},
		{"the user's changes", "time=1:00:00", "time=60 qos=normal", "time=1:00:00", "time=90 qos=high", "qos=high time=90"},
		{"one of several partitions", "partition=a,b", "partition=a,b time=60", "partition=a,b", "partition=b time=120", ""},
		{"another partition", "partition=a,b", "partition=a,b", "partition=a,b", "partition=c", "partition=c"},
		{"a shorter limit that Slurm chose", "time=60 time-min=10", "time=60", "time=60 time-min=10", "time=15", ""},
		{"dispatch update", "time=60", "time=60", "time=2:00:00", "time=120", ""},
		{"scontrol update after it", "time=60", "time=60", "time=2:00:00", "time=180", "time=180"},
		{"a term that is not known", "", "account=a", "", "", ""},
		{"a default in another form", "mem-per-gpu=1G", "mem=100", "mem-per-gpu=1G", "mem=200", ""},
	} {
		now := optionsOf(c.askedNow)
		terms := Compare(Baseline(optionsOf(c.asked), termsOf(c.queued), nil), now, termsOf(c.started))
		for _, job := range []string{"the next job", "the one after"} {
			var got []string
			for _, term := range Carried(terms, now) {
				got = append(got, term.Name+"="+term.Given)
			}
			if strings.Join(got, " ") != c.want {
				t.Errorf("%s: %s gets %v, not %q", c.name, job, got, c.want)
			}
			terms = Compare(terms, now, termsOf(c.started))
		}
	}
}

func TestAmendments(t *testing.T) {
	for _, c := range []struct{ from, to, want string }{
		{"time=10 nodes=2 no-requeue", "time=10 nodes=2 no-requeue", "[] []"},
		{"time=10 mem=1G", "time=20 mem=2G qos=high", "[TimeLimit=20 MinMemoryNode=2048 QOS=high] []"},
		{"nodes=2 qos=high", "nodes=4 exclusive", "[] [--nodes --qos --exclusive]"},
	} {
		if got := fmt.Sprint(Amendments(optionsOf(c.from), optionsOf(c.to))); got != c.want {
			t.Errorf("from %q to %q: got %s, not %s", c.from, c.to, got, c.want)
		}
	}
}

func TestAJobsOwnPathsDoNotReachOneThatItSubmits(t *testing.T) {
	t.Setenv("DISPATCH_RUN_DIR", "/run")
	got := outsideJob([]string{"PATH=/run/units/a/bin:/bin", "PYTHONPATH=/run/units/a/python/.", "TORCH_FR_DUMP_TEMP_FILE=/run/units/a/fr", "A=/run/units/a"})
	if want := "[PATH=/bin A=/run/units/a]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, not %s", got, want)
	}
}
