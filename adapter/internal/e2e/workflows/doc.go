// Package workflows runs the files in docs/examples, and the limits of sweeps and stages, with small
// stand-ins for the programs. Each test runs on fakeslurm and, with the slurm tag, on real Slurm.
package workflows
