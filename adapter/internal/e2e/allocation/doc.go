// Package allocation has only tests: that a job's programs get all that Slurm gave the job.
package allocation
