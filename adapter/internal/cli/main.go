// Package cli is dispatch's command line: one file for each command or family of commands.
//
// Results go to stdout and everything else to stderr. Messages are lower case, start with the
// program's name, and have no full stop.
package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/remote"
	"dispatch-slurm/adapter/internal/slurm/allocation"
	"dispatch-slurm/adapter/internal/supervisor/steps"
	"dispatch-slurm/adapter/internal/terminal"
	"dispatch-slurm/launcher"
)

// version is set by the linker.
var version = "devel"

func commands() []*cli.Command {
	return []*cli.Command{
		badNodesCommand(), cancelCommand(), cleanCommand(), completionCommand(), doctorCommand(), doctorJobCommand(),
		importCommand(), initCommand(), launchCommand(), logsCommand(), manCommand(), nodesCommand(), pullCommand(),
		renderCommand(), reportCommand(), resultsCommand(), retryCommand(), updateCommand(), restartCommand(), pauseCommand(), resumeCommand(), schemaCommand(), shellCommand(), shellJobCommand(),
		shrinkCommand(), shrinkJobCommand(), stacksCommand(), stacksJobCommand(), statusCommand(),
		submitCommand(), superviseCommand(), tellCommand(), validateJobCommand(),
		waitCommand(), watchCommand(), whyCommand(),
	}
}

// Main runs the command line args, and returns the exit code.
func Main(args []string) int {
	if launcher.IsAgent(args) {
		return launchAgent(args)
	}
	if len(args) > 1 && args[1] == steps.TaskCommand {
		return steps.RunTask(args[2:])
	}
	if len(args) > 1 && args[1] == allocation.ExecCommand {
		return allocation.Exec(args[2:])
	}
	if len(args) > 1 && args[1] == remote.RelayCommand {
		return remote.Serve()
	}
	remote.CurrentErrand() // before anything is started
	program := "dispatch"
	if filepath.Base(args[0]) == "launch" {
		program = "launch"
	}
	printedJSON = false
	app := newApp(program)
	if len(args) > 1 && args[1] == completeWords {
		return printChoices(app, args[2:])
	}
	host, rest := cutHost(args[1:])
	if program == "dispatch" {
		routeToHost(app.Commands, rest)
	}
	ordered, err := flagsFirst(app, rest)
	if err == nil {
		err = app.Run(slices.Concat([]string{program}, host, ordered))
	}
	code := exit.Code(err)
	if _, unknownTopic := errors.AsType[cli.ExitCoder](err); unknownTopic && slices.Contains(ordered, "help") {
		code = exit.Usage
	}
	reportError(program, args[1:], err, code)
	return code
}

func newApp(program string) *cli.App {
	app := &cli.App{
		Name:                      program,
		Usage:                     "run training jobs on Slurm, and carry them through failures",
		Version:                   version,
		Commands:                  commands(),
		DisableSliceFlagSeparator: true,
		ExitErrHandler:            func(*cli.Context, error) {},
	}
	if launch := app.Command("launch"); program == "launch" && launch != nil {
		app.Usage, app.Description, app.Commands = launch.Usage, launch.Description, launch.Subcommands
	} else {
		app.Flags = []cli.Flag{hostFlag()}
		app.CustomAppHelpTemplate = groupedHelp(app.Commands)
	}
	app.OnUsageError = usageError
	prepare(app.Commands)
	return app
}

func prepare(commands []*cli.Command) {
	for _, command := range commands {
		command.OnUsageError = usageError
		// Otherwise a run or file called "help" or "h" would be taken for a subcommand.
		command.HideHelpCommand = len(command.Subcommands) == 0
		prepare(command.Subcommands)
	}
}

func usageError(c *cli.Context, err error, _ bool) error {
	return exit.Usagef("%v; see '%s --help'", err, c.Command.HelpName)
}

// notef tells the user something that is not a result.
func notef(format string, args ...any) {
	say("dispatch", fmt.Sprintf(format, args...))
}

// say prints a message that may quote a job or Slurm, whose text must neither act on the terminal nor pass
// for a message of its own.
func say(program, message string) {
	lines := strings.Split(strings.TrimRight(message, "\r\n"), "\n")
	for i, line := range lines {
		lines[i] = terminal.Clean(line)
	}
	fmt.Fprintf(os.Stderr, "%s: %s\n", program, strings.Join(lines, "\n  "))
}
