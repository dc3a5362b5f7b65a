//go:build slurm

package conformance

import (
	"testing"

	"dispatch-slurm/testdata/cluster"
)

// The fake follows 22.05, so that is what the recordings are held to.
func TestReal(t *testing.T) {
	conform(t, func(t testing.TB, options cluster.Options) *cluster.Cluster {
		options.Slurm = "22.05"
		return cluster.Real(t, options)
	})
}
