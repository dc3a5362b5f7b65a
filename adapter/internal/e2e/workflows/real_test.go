//go:build slurm

package workflows

import (
	"testing"

	"dispatch-slurm/testdata/cluster"
)

func TestOnRealSlurm(t *testing.T) { runAll(t, cluster.Strict) }
