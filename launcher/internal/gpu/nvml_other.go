//go:build !cgo || !linux

package gpu

import "time"

// Starting nvidia-smi costs far more than a call, so it is asked less often.
func newDriver(ids []string) (read driver, interval time.Duration) {
	return smiDriver(ids), 30 * time.Second
}
