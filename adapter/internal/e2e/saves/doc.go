// Package saves holds tests of whole runs whose saves are at risk: programs that overwrite their only save, on fakeslurm
// and with the slurm tag on real Slurm, and the real accelerate and JAX when a rank is killed in mid-save.
package saves
