//go:build slurm

package steering

import (
	"testing"

	"dispatch-slurm/testdata/cluster"
)

func TestOnRealSlurm(t *testing.T) { runAll(t, cluster.Strict) }
