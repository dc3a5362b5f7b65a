//go:build bench

package coordinator

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"dispatch-slurm/launcher/internal/wire"
)

// TestScale prints figures that include the agents' loops, which share the process.
func TestScale(t *testing.T) {
	fmt.Print("\nSimulated nodes\n\n| Agents | Rendezvous | Stop | Heap and stacks | Target |\n|---|---|---|---|---|\n")
	for _, nodes := range []int{256, 1024, 4096} {
		var memory runtime.MemStats
		start, stop := gather(t, nodes, func(wire.Invitation) {}, func() {
			runtime.GC()
			runtime.ReadMemStats(&memory)
		})
		target := ""
		if nodes == 1024 && start < 500*time.Millisecond {
			target = "under 0.5 s: met "
		} else if nodes == 1024 {
			target = "under 0.5 s: MISSED "
		}
		fmt.Printf("| %d | %.3f s | %.3f s | %d MiB | %s|\n", nodes, start.Seconds(), stop.Seconds(), (memory.HeapInuse+memory.StackInuse)>>20, target)
	}
}
