//go:build !linux

package output

import "os"

type intake struct{ *os.File }

func (*intake) widen()      {}
func (*intake) startRelay() {}
func (*intake) stopRelay()  {}
