// Package nfs tests dispatch on real Slurm with the home on NFS and jobs confined by cgroup v2.
// The tests have the build tag nfs, and each boots a guest kernel: see docs/testing.md.
package nfs
