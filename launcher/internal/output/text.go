package output

import (
	"bytes"
	"slices"
	"strings"
)

// crashTexts begin the report of a process that is about to die.
var crashTexts = []string{"Traceback (most recent call last)", "terminate called ", "Fatal Python error", " closing signal SIG", "failed (exitcode: "}

// peerTexts are what gloo, NCCL and torch's store say when another rank has gone.
var peerTexts = []string{
	"Connection closed by peer", "Connection reset by peer", "Connection closed by remote peer", "ncclRemoteError",
	"remote process exited", "Connection was likely closed", "failed to recv, got 0 bytes", "connectFullMesh failed",
	"DistNetworkError", "Broken pipe", "NCCL communicator was aborted", "Watchdog caught collective operation timeout",
}

func containsAny(text []byte, needles []string) bool {
	return slices.ContainsFunc(needles, func(needle string) bool { return bytes.Contains(text, []byte(needle)) })
}

// BlamesPeer reports whether a process's last lines say that it lost another rank.
func BlamesPeer(lines []string) bool {
	text := strings.ToLower(strings.Join(lines, "\n"))
	return slices.ContainsFunc(peerTexts, func(words string) bool { return strings.Contains(text, strings.ToLower(words)) })
}
