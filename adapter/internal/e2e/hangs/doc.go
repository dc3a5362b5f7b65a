// Package hangs tests stalls, hangs and dispatch stacks in whole runs: on fakeslurm with programs that give no stacks,
// and with the slurm tag on real Slurm with Python and PyTorch.
package hangs
