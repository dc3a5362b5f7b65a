package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/urfave/cli/v2"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/job/jobfile"
)

func initCommand() *cli.Command {
	return &cli.Command{
		Name:      "init",
		Usage:     "write a job file to start from",
		ArgsUsage: "[FILE]",
		Description: `Writes job.yaml, or FILE, and never overwrites one. With - it prints the file.

Examples:
   dispatch init
   dispatch init finetune.yaml`,
		Action: func(c *cli.Context) error {
			own, _, err := arguments(c, 0, 1)
			if err != nil {
				return err
			}
			path := append(own[:len(own):len(own)], "job.yaml")[0]
			if path == "-" {
				_, err := fmt.Print(jobfile.Starter)
				return err
			}
			if info, err := os.Stat(path); err == nil && info.IsDir() {
				path = filepath.Join(path, "job.yaml")
			}
			if err := writeStarter(path); err != nil {
				return err
			}
			notef("wrote %s; edit it, then run 'dispatch submit %[1]s'", path)
			return nil
		},
	}
}

func writeStarter(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if errors.Is(err, fs.ErrExist) {
		return exit.Usagef("%s exists, and init never overwrites; name another file, as in 'dispatch init other.yaml'", path)
	} else if err != nil {
		return exit.Usagef("cannot write the job file: %w", err)
	}
	_, err = file.WriteString(jobfile.Starter)
	if err = errors.Join(err, file.Close()); err != nil {
		return errors.Join(fmt.Errorf("cannot write the job file: %w", err), os.Remove(path))
	}
	return nil
}
