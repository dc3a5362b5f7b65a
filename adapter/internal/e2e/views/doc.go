// Package views tests the commands of daily use as a user meets them, on fakeslurm and on real Slurm.
package views
