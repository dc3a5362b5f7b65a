// Package proof holds no product code. Its tests run the real binary on real Slurm: the chaos run has the
// build tag chaos, and the benchmarks have the tag bench. docs/performance.md gives their method and results.
package proof
