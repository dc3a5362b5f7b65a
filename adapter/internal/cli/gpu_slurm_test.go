//go:build slurm && cgo && linux

package cli_test

import (
	"testing"

	"dispatch-slurm/testdata/cluster"
)

func TestGPUHealthOnRealSlurm(t *testing.T) {
	t.Parallel()
	testGPUHealth(t, cluster.Strict)
}

func TestGPUFaultMovesTheUnitOnRealSlurm(t *testing.T) {
	t.Parallel()
	testGPUFaultMovesTheUnit(t, cluster.Strict)
}
