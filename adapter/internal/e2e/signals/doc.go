// Package signals holds plain commands, steps and workers to one behaviour: who gets the save signal in each shape
// of process tree, and what a disk that hangs does to them. Its tests run on fakeslurm and, with the slurm tag,
// on real Slurm.
package signals
