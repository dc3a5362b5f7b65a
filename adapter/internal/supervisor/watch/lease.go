package watch

import "time"

// Interval is how often a lease of the given length is renewed and checked.
func Interval(lease time.Duration) time.Duration { return lease / 8 }

// Margin is how long after a lease has run out its holder's processes are taken to be dead.
func Margin(lease time.Duration) time.Duration { return min(lease/4, 2*time.Second) }

// Outlived is how long to wait until whoever holds a lease has found it to be over, and has killed its processes.
func Outlived(lease time.Duration) time.Duration { return lease + 2*Interval(lease) + Margin(lease) }

// Lease runs out when it has not been renewed for its length. It must be checked at least once an Interval.
type Lease struct {
	length           time.Duration
	renewed, checked time.Time
}

// NewLease returns a lease that starts now.
func NewLease(length time.Duration, now time.Time) *Lease {
	return &Lease{length: length, renewed: now, checked: now}
}

// Renew starts the lease again from the given time, unless that would shorten it.
func (l *Lease) Renew(from time.Time) {
	if from.After(l.renewed) {
		l.renewed = from
	}
}

// Left returns how long the lease had to run when it was last checked.
func (l *Lease) Left() time.Duration { return l.length - l.checked.Sub(l.renewed) }

// Expired reports whether the lease has run out. A long gap between two checks means that this process was paused,
// as in a suspended job, and could hear nobody. The other side then gets half a lease in which to be heard.
func (l *Lease) Expired(now time.Time) bool {
	if now.Sub(l.checked) > l.length/2 {
		l.Renew(now.Add(-l.length / 2))
	}
	l.checked = now
	return now.Sub(l.renewed) > l.length
}
