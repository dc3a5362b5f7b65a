// Package roles tests whole runs whose steps have shares and failures of their own, or whose size or time is a range.
package roles
