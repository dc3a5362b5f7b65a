//go:build !linux

package record

// Cached reports whether what other machines write to the home can take a while to be seen.
func (h Home) Cached() bool { return true }
