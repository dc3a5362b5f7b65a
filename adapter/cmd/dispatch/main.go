// Command dispatch runs training jobs on Slurm clusters. Under the name launch it is the launcher.
package main

import (
	"os"
	"time"

	"dispatch-slurm/adapter/internal/cli"
	"dispatch-slurm/adapter/internal/resident"
)

func main() {
	if os.Getenv("SLURM_JOB_ID") != "" {
		// The delay keeps the copying out of a job's start, and out of commands that end at once. Where the
		// system forbids it, a job is no worse off than any program whose file is on a server.
		time.AfterFunc(time.Second, func() { _ = resident.Keep() })
	}
	os.Exit(cli.Main(os.Args))
}
