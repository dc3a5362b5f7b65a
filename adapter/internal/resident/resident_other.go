//go:build !linux

package resident

// Keep does nothing here.
func Keep() error { return nil }
