//go:build !linux

package output

import "os"

func widen(*os.File) {}
