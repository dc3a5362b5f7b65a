package cli

import (
	"embed"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/run/record"
)

//go:embed completion
var completionScripts embed.FS

// completeWords is the argument with which the scripts ask for the choices for their last word.
const completeWords = "complete-words"

// filesToo is the first choice where the shell should add its own names of files.
const filesToo = ":files"

func completionCommand() *cli.Command {
	return &cli.Command{
		Name:      "completion",
		Usage:     "print the script that completes commands, flags and runs in a shell",
		ArgsUsage: "bash|zsh|fish",
		Description: `Examples:
   echo 'source <(dispatch completion bash)' >> ~/.bashrc
   echo 'source <(dispatch completion zsh)' >> ~/.zshrc
   dispatch completion fish > ~/.config/fish/completions/dispatch.fish`,
		Action: func(c *cli.Context) error {
			own, _, err := arguments(c, 1, 1)
			if err != nil {
				return err
			}
			script, err := completionScripts.ReadFile("completion/dispatch." + own[0])
			if err != nil {
				return exit.Usagef("there is no completion for %q; use bash, zsh or fish", own[0])
			}
			_, err = os.Stdout.Write(script)
			return err
		},
	}
}

func printChoices(app *cli.App, words []string) int {
	if len(words) > 0 {
		last := words[len(words)-1]
		for _, choice := range choices(app, words[:len(words)-1], last) {
			if choice == filesToo || strings.HasPrefix(choice, last) {
				fmt.Println(choice)
			}
		}
	}
	return 0
}

// choices lists what may follow the words before. It never asks Slurm.
func choices(app *cli.App, before []string, current string) []string {
	if host, rest := cutHost(before); len(host) > 1 {
		before = rest
	}
	command := &cli.Command{Subcommands: app.Commands, Flags: append([]cli.Flag{cli.VersionFlag}, app.Flags...)}
	for ; len(before) > 0 && len(command.Subcommands) > 0; before = before[1:] {
		if command = command.Command(before[0]); command == nil {
			return nil
		}
	}
	var all []string
	switch n := len(before); {
	case slices.Contains(before, "--"):
		return []string{filesToo}
	case n > 0 && strings.HasPrefix(before[n-1], "-") && takesValue(command, strings.TrimLeft(before[n-1], "-")):
		if name := strings.TrimLeft(before[n-1], "-"); name == "f" || name == "file" || name == "o" || name == "output" {
			return []string{filesToo}
		}
	case strings.HasPrefix(current, "-"):
		for _, flag := range append(command.VisibleFlags(), cli.HelpFlag) {
			all = append(all, "--"+flag.Names()[0])
		}
	case len(command.Subcommands) > 0:
		for _, sub := range command.VisibleCommands() {
			all = append(all, sub.Name)
		}
	case command.Name == "completion":
		return strings.Split(command.ArgsUsage, "|")
	default:
		if slices.ContainsFunc([]string{"JOB", "FILE", "SCRIPT", "DIR"}, func(kind string) bool { return strings.Contains(strings.ToUpper(command.ArgsUsage), kind) }) {
			all = append(all, filesToo)
		}
		if home, err := record.DefaultHome(); err == nil && strings.Contains(command.ArgsUsage, "RUN") {
			all = append(all, runIDs(home)...)
		}
	}
	return all
}

func runIDs(home record.Home) []string {
	names, _ := record.Names(home.Path("runs")) // there is nowhere to show an error
	slices.Sort(names)
	return slices.DeleteFunc(names, func(name string) bool {
		// A shell puts a choice on the command line as it is.
		if strings.Trim(strings.ToLower(name), "abcdefghijklmnopqrstuvwxyz0123456789_-") != "" {
			return true
		}
		_, err := os.Stat(filepath.Join(home.Path("runs", name), "run.json"))
		return err != nil
	})
}
