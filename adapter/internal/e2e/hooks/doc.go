// Package hooks tests notify, Slurm's mail and onCheckpoint with whole runs.
package hooks
