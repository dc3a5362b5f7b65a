package cli

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/job/jobfile"
	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/remote"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/adapter/internal/terminal"
)

// localCommands never go to a host, and neither do hidden ones. All others do. pull finds its own way there.
var localCommands = []string{"completion", "import", "init", "launch", "pull", "schema"}

func hostFlag() cli.Flag {
	return &cli.StringFlag{Name: "host", Usage: "run the command on the cluster `ALIAS`, over ssh", DefaultText: "$DISPATCH_HOST, or the profile's host"}
}

// cutHost takes a --host from the front of a command line.
func cutHost(args []string) (flag, rest []string) {
	n := 0
	for n < len(args) {
		if name, _, joined := strings.Cut(args[n], "="); name != "--host" && name != "-host" {
			break
		} else if n++; !joined && n < len(args) {
			n++
		}
	}
	return args[:n], args[n:]
}

// routeToHost makes the commands that do not stay here go to a host, if there is one. args is the command line for that.
func routeToHost(commands []*cli.Command, args []string) {
	for _, command := range commands {
		if command.Hidden || command.Name == "launch" {
			continue
		}
		command.Flags = append(command.Flags, hostFlag())
		if slices.Contains(localCommands, command.Name) {
			continue
		}
		routeToHost(command.Subcommands, args)
		if here := command.Action; here != nil {
			command.Action = func(c *cli.Context) error { return runRouted(c, here, args) }
		}
	}
}

func runRouted(c *cli.Context, here cli.ActionFunc, args []string) error {
	if errand := remote.CurrentErrand(); errand != nil && errand.Queued {
		return attachAgain(c, errand.Run)
	}
	client, err := clientFor(c)
	if err != nil {
		return err
	} else if client == nil {
		return here(c)
	}
	command, err := remoteCommand(c, client, args)
	if err != nil {
		return err
	}
	if c.Command.Name == "report" && c.Bool("html") && terminal.ScreenOf(os.Stdout).Columns > 0 {
		var page bytes.Buffer
		command.Stdout = &page
		run, err := client.Run(c.Context, command)
		if err != nil {
			return err
		}
		return writePage(filepath.Base(run), page.Bytes())
	}
	_, err = client.Run(c.Context, command)
	return err
}

// clientFor returns nil if the command is to run here.
func clientFor(c *cli.Context) (*remote.Client, error) {
	var host *string
	if name := os.Getenv("DISPATCH_HOST"); name != "" {
		host = &name
	}
	// A job has its submitter's variables, and a cluster may have a copy of the laptop's profiles.
	if os.Getenv("SLURM_JOB_ID") != "" {
		host = new("")
	}
	for _, level := range slices.Backward(c.Lineage()) {
		if level.Command != nil && slices.Contains(level.LocalFlagNames(), "host") {
			host = new(level.String("host"))
		}
	}
	if remote.Relayed() || host != nil && *host == "" {
		return nil, nil
	}
	profile := os.Getenv("DISPATCH_PROFILE")
	if c.IsSet("profile") {
		profile = c.String("profile")
	}
	target, err := jobfile.FindTarget(host, profile)
	if err != nil {
		return nil, fileError(err)
	} else if target.Host == "" {
		return nil, nil
	}
	return &remote.Client{Target: target, Version: version, Notef: notef}, remote.CheckHost(target.Host)
}

// remoteCommand tells what a command needs from this machine, and what a lost connection means for it.
func remoteCommand(c *cli.Context, client *remote.Client, args []string) (remote.Command, error) {
	name := c.Command.Name
	command := remote.Command{
		Args:       args,
		Submits:    name == "submit" && !c.Bool("dry-run"),
		Repeatable: name == "wait" || name == "logs" && c.Bool("follow") || c.Bool("watch"),
		Stays:      c.Bool("wait") || c.Bool("follow"),
		Input:      name == "shell",
	}
	command.Document = c.Bool("json") && (name == "wait" || c.Value("wait") != nil)
	if c.Value("profile") != nil {
		if err := client.Check(); err != nil {
			return command, fileError(err)
		}
	}
	var err error
	switch usage := c.Command.ArgsUsage; {
	case name == "restart":
		command.CodeOf, err = runName(c, true)
	case strings.Contains(usage, "JOB.yaml") && c.NArg() > 0 && (!strings.Contains(usage, "|RUN") || isJobFile(c.Args().First())):
		var own []string
		if own, _, err = arguments(c, 1, 1); err != nil {
			break
		}
		options := jobfile.Options{Sets: c.StringSlice("set"), Sent: plan.Sent{Profile: client.Profile}}
		if command.Job, err = jobfile.LoadOutline(own[0], options); err != nil && name == "validate" && c.Bool("json") {
			err = validateAsJSON(c) // whose verdict says that the file cannot be read
		} else if err != nil {
			err = fileError(err)
		}
	}
	return command, err
}

// The rest is for a command that runs on a cluster for a laptop.

// jobOptions returns what the flags of jobFlags, and a laptop, add to a job file.
func jobOptions(c *cli.Context, args ...string) jobfile.Options {
	options := jobfile.Options{Profile: c.String("profile"), Sets: c.StringSlice("set"), Args: args}
	if errand := remote.CurrentErrand(); errand != nil {
		options.Sent, options.Files = errand.Sent, errand.Files
	}
	return options
}

// runMeant is status.Find, except that a command which goes on after a lost connection stays with its run.
func runMeant(home record.Home, name string) (*record.Run, error) {
	errand := remote.CurrentErrand()
	if errand == nil {
		return status.Find(home, name)
	} else if errand.Run != "" {
		name = errand.Run
	}
	run, err := status.Find(home, name)
	if err == nil {
		errand.ReportFound(run.ID)
	}
	return run, err
}

// announceRun prints the id of a run that has been queued, unless its JSON is to come.
func announceRun(c *cli.Context, run *record.Run) {
	line := run.ID + "\n"
	if c.Bool("json") {
		line = ""
	}
	if errand := remote.CurrentErrand(); errand != nil {
		errand.ReportQueued(run.ID, line)
	} else {
		fmt.Print(line)
	}
}

// followTo returns the writer through which a run's output is followed.
func followTo(file *os.File) io.Writer {
	if errand := remote.CurrentErrand(); errand != nil {
		return errand.Feed(file)
	}
	return file
}

// attachAgain does what is left of a command whose connection was lost after it had queued its run.
func attachAgain(c *cli.Context, id string) error {
	home, err := record.DefaultHome()
	if err != nil {
		return exit.With(exit.Usage, err)
	}
	run, err := status.Find(home, id)
	if err != nil {
		return err
	}
	ctx, stop := interruptible(c)
	defer stop()
	return attach(ctx, c, run)
}
