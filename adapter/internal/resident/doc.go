// Package resident keeps a running dispatch alive while the file system that holds its binary and its log hangs.
//
// The kernel reads a program's code from its file when it is first needed, and again after it has been evicted.
// Jobs run the binary under DISPATCH_HOME, so a home that hangs would stop the very processes whose silence means
// that a node is lost. mlock is no remedy, since many sites allow 8 MiB or less of it, and running a copy would
// delay every start. So each process maps a copy in memory over its own code, while it runs. A user's processes on
// one node share that copy, and it goes with the last of them.
package resident
