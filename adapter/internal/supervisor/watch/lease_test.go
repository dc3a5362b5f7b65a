package watch

import (
	"testing"
	"time"
)

func TestLease(t *testing.T) {
	for name, c := range map[string]struct {
		checks  []int // in seconds; the lease is 8 s long
		renewal int   // made before the last check
		expired bool
	}{
		"in time":                {[]int{3, 6, 8}, 0, false},
		"run out":                {[]int{3, 6, 9}, 0, true},
		"renewed":                {[]int{3, 6, 9}, 5, false},
		"an older renewal":       {[]int{3, 6, 8}, -5, false},
		"just after a pause":     {[]int{3, 100, 104}, 0, false},
		"silent after a pause":   {[]int{3, 100, 103, 105}, 0, true},
		"a pause never shortens": {[]int{5, 8}, 5, false},
	} {
		at := func(seconds int) time.Time { return time.Unix(1000+int64(seconds), 0) }
		lease, last := NewLease(8*time.Second, at(0)), len(c.checks)-1
		for _, check := range c.checks[:last] {
			lease.Expired(at(check))
		}
		lease.Renew(at(c.renewal))
		if got := lease.Expired(at(c.checks[last])); got != c.expired {
			t.Errorf("%s: expired is %t", name, got)
		}
	}
}
