//go:build !linux

package output

import "os"

func widen(*os.File) {}

func readPipe(pipe *os.File, buffer []byte) (int, error) { return pipe.Read(buffer) }
