package cli

import (
	"fmt"
	"os"
	"strings"

	"github.com/urfave/cli/v2"
	"mvdan.cc/sh/v3/syntax"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/slurm/allocation"
	"dispatch-slurm/launcher"
	"dispatch-slurm/launcher/link"
)

func launchCommand() *cli.Command {
	file := &cli.StringFlag{Name: "file", Aliases: []string{"f"}, Usage: "read `FILE` in place of launch.yaml", TakesFile: true}
	return &cli.Command{
		Name:  "launch",
		Usage: "start training on this job's nodes, or on this machine",
		Subcommands: []*cli.Command{
			{
				Name: "train", Usage: "run one attempt, from the latest complete checkpoint", ArgsUsage: "[-- ARGUMENT...]",
				Flags: []cli.Flag{
					file,
					&cli.BoolFlag{Name: "print", Usage: "show what would run, and run nothing"},
					&cli.BoolFlag{Name: "json", Usage: "print the result as JSON, and the workers' output on stderr"},
				},
				Action: launchTrain,
			},
			{
				Name: "validate", Usage: "check a launch file", ArgsUsage: "[FILE]",
				Flags:  []cli.Flag{file, &cli.BoolFlag{Name: "json", Usage: "print the result as JSON"}},
				Action: launchValidate,
			},
			publishCommand(),
		},
	}
}

func scheduler() launcher.Scheduler {
	if allocation.Inside() {
		return allocation.Scheduler{}
	}
	return launcher.Local{}
}

// launchAgent is the life of the processes that the launcher starts on each node.
func launchAgent(args []string) int {
	if err := launcher.Agent(scheduler(), args); err != nil {
		fmt.Fprintf(os.Stderr, "launch: %v\n", err)
		return exit.Failure
	}
	return 0
}

func launchTrain(c *cli.Context) error {
	_, passed, err := arguments(c, 0, 0)
	if err != nil {
		return err
	}
	options := launcher.Options{Scheduler: scheduler(), File: c.String("file"), Args: passed, Stdout: os.Stdout, Stderr: os.Stderr}
	if c.Bool("print") {
		return launchPrint(options, c.Bool("json"))
	}
	if c.Bool("json") {
		options.Stdout = os.Stderr
	}
	result := launcher.Train(options)
	if c.Bool("json") {
		err := printJSON(struct {
			Version int `json:"version"`
			link.Result
		}{1, result}, "")
		if err != nil && result.ExitCode == 0 {
			return err
		}
	}
	return exit.Silently(result.ExitCode)
}

func launchPrint(options launcher.Options, asJSON bool) error {
	preview, err := launcher.Print(options)
	if err != nil {
		return fileError(err)
	}
	if asJSON {
		return printJSON(preview, "")
	}
	for _, skipped := range preview.Skipped {
		publishNote("skipped " + skipped.Path + ": " + skipped.Reason)
	}
	fmt.Printf("# runner %s, world size %d, on %s\n", preview.Runner, preview.WorldSize, strings.Join(preview.Nodes, ","))
	fmt.Printf("# the agents: %s\n# the first process (the head's address and port are chosen at the start):\n", launchWords(preview.Step...))
	for _, entry := range preview.Env {
		name, value, _ := strings.Cut(entry, "=")
		fmt.Printf("%s=%s \\\n", name, launchWords(value))
	}
	fmt.Println(launchWords(preview.Command...))
	return nil
}

// launchWords quotes words for bash, and leaves the --name=value form readable.
func launchWords(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		name, value, isOption := strings.Cut(word, "=")
		if isOption && strings.HasPrefix(name, "-") {
			quoted[i] = launchWords(name) + "=" + launchWords(value)
		} else {
			quoted[i], _ = syntax.Quote(word, syntax.LangBash)
		}
	}
	return strings.Join(quoted, " ")
}

func launchValidate(c *cli.Context) error {
	own, _, err := arguments(c, 0, 1)
	if err != nil {
		return err
	}
	file := append(own, c.String("file"))[0]
	err = launcher.Validate(file)
	if c.Bool("json") {
		problems := []string{}
		if err != nil {
			problems = strings.Split(err.Error(), "\n")
		}
		if err := printJSON(map[string]any{"version": 1, "valid": err == nil, "errors": problems}, ""); err != nil {
			return err
		}
	}
	return fileError(err)
}
