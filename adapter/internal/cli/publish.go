package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/urfave/cli/v2"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/terminal"
	"dispatch-slurm/launcher/checkpoint"
	"dispatch-slurm/launcher/launchfile"
	"dispatch-slurm/launcher/link"
	"dispatch-slurm/launcher/placeholder"
)

func publishCommand() *cli.Command {
	flags := func(more ...cli.Flag) []cli.Flag {
		return append([]cli.Flag{
			&cli.StringFlag{Name: "file", Aliases: []string{"f"}, TakesFile: true,
				Usage: "read the configuration from `FILE`", DefaultText: "the running job's, else launch.yaml or job.yaml"},
			numberFlag("world-size", "the job has `N` ranks", "$WORLD_SIZE"),
			&cli.BoolFlag{Name: "json", Usage: "print JSON"},
		}, more...)
	}
	return &cli.Command{
		Name:  "publish",
		Usage: "find, list and commit complete checkpoints",
		Subcommands: []*cli.Command{
			{
				Name:   "resolve",
				Usage:  "print the path of the newest complete checkpoint, or nothing if there are no saves",
				Flags:  flags(&cli.BoolFlag{Name: "allow-fresh", Usage: "print nothing, and succeed, if there are saves but none is usable"}),
				Action: publishResolve,
			},
			{Name: "commit", Usage: "declare a save complete", ArgsUsage: "DIR", Flags: flags(), Action: publishCommit},
			{Name: "list", Usage: "list the saves, newest first, and say which are complete", Flags: flags(), Action: publishList},
		},
	}
}

// openCheckpoints returns the store that the command is about, and what is known of the job's size.
func openCheckpoints(c *cli.Context) (*checkpoint.Store, checkpoint.Request, error) {
	request := checkpoint.Request{WorldSize: c.Int("world-size"), Job: os.Getenv("SLURM_JOB_ID")}
	if !c.IsSet("world-size") {
		size, _ := strconv.Atoi(os.Getenv("WORLD_SIZE"))
		request.WorldSize = max(size, 0)
	} else if request.WorldSize < 1 {
		return nil, request, exit.Usagef("--world-size must be at least 1")
	}
	if !c.IsSet("file") {
		if store, err := checkpoint.FromEnvironment(os.Getenv); store != nil || err != nil {
			return store, request, exit.With(exit.Usage, err)
		}
	}
	name := cmp.Or(c.String("file"), defaultCheckpointFile())
	data, err := os.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, request, exit.Usagef("there is no %s; name the launch file or job file with -f", name)
	}
	if err != nil {
		return nil, request, exit.With(exit.Usage, err)
	}
	config := new(launchfile.Config)
	if hasJobKeys(name, data) {
		if config.Checkpoint, err = checkpointOfJob(name); err != nil {
			return nil, request, err
		}
	} else if config, err = launchfile.Load(name, data, placeholder.Values{Env: os.LookupEnv}); err != nil {
		return nil, request, fileError(err)
	}
	if config.Checkpoint == nil {
		return nil, request, exit.Usagef("%s has no checkpoint section; add one, such as checkpoint: {root: /shared/run, framework: hf}", name)
	}
	// Otherwise a root that does not exist would be searched, and the answer would be "no checkpoint".
	if place := config.Checkpoint.Root + " " + config.Checkpoint.Pattern; strings.Contains(place, "{{") {
		return nil, request, exit.Usagef("%s: checkpoint.root or pattern has a placeholder that only a job can fill in (%s); write its value in a copy of the file",
			name, strings.TrimSpace(place))
	}
	nodes, _ := strconv.Atoi(os.Getenv("SLURM_JOB_NUM_NODES"))
	if runner := config.Train.Runner; runner == "direct" || runner == "torchrun" {
		request.MinWorldSize = config.Train.ProcsPerNode * max(nodes, 1)
	}
	store, err := checkpoint.Open(*config.Checkpoint)
	return store, request, exit.With(exit.Usage, err)
}

func publishResolve(c *cli.Context) error {
	if _, _, err := arguments(c, 0, 0); err != nil {
		return err
	}
	store, request, err := openCheckpoints(c)
	if err != nil {
		return err
	}
	resolution, err := store.Resolve(request)
	for _, skipped := range resolution.Skipped {
		publishNote("skipping " + skipped.Path + ": " + skipped.Reason)
	}
	for _, warning := range resolution.Warnings {
		publishNote(warning)
	}
	_, unusable := errors.AsType[*checkpoint.UnusableError](err)
	switch {
	case unusable && c.Bool("allow-fresh"):
		err = nil
	case unusable:
		err = exit.Usagef("%s", terminal.Clean(err.Error()))
	case err != nil:
		return err
	}
	if c.Bool("json") {
		var chosen *saveJSON
		if resolution.Checkpoint != nil {
			chosen = new(describeSave(*resolution.Checkpoint))
		}
		return cmp.Or(err, printPublishJSON(map[string]any{
			"root": store.Root(), "checkpoint": chosen, "skipped": append([]link.Skipped{}, resolution.Skipped...),
		}))
	}
	if resolution.Checkpoint != nil {
		_, err = fmt.Println(resolution.Checkpoint.Path)
	}
	return err
}

func publishCommit(c *cli.Context) error {
	own, _, err := arguments(c, 1, 1)
	if err != nil {
		return err
	}
	store, request, err := openCheckpoints(c)
	if err != nil {
		return err
	}
	entry, err := store.Commit(own[0], request.WorldSize)
	if _, refused := errors.AsType[*checkpoint.IncompleteError](err); refused {
		return exit.Usagef("%s", terminal.Clean(err.Error()))
	}
	if err != nil || !c.Bool("json") {
		return err
	}
	return printPublishJSON(map[string]any{"root": store.Root(), "checkpoint": describeEntry(entry)})
}

func publishList(c *cli.Context) error {
	if _, _, err := arguments(c, 0, 0); err != nil {
		return err
	}
	store, request, err := openCheckpoints(c)
	if err != nil {
		return err
	}
	entries, err := store.List(request)
	if err != nil {
		return err
	}
	if c.Bool("json") {
		saves := []entryJSON{}
		for _, entry := range entries {
			saves = append(saves, describeEntry(entry))
		}
		return printPublishJSON(map[string]any{"root": store.Root(), "checkpoints": saves})
	}
	if len(entries) == 0 {
		publishNote("there are no saves in " + store.Root())
		return nil
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "STEP\tSAVED\tPATH\tSTATE")
	for _, entry := range entries {
		step, state := "-", describeEntry(entry).State
		if entry.Step != checkpoint.UnknownStep {
			step = strconv.FormatInt(entry.Step, 10)
		}
		if entry.Reason != "" {
			state += ": " + entry.Reason
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", step, entry.Time.Local().Format(time.DateTime), terminal.Clean(entry.Path), terminal.Clean(state))
	}
	return table.Flush()
}

type saveJSON struct {
	Path string    `json:"path"`
	Step *int64    `json:"step"`
	Time time.Time `json:"time"`
}

type entryJSON struct {
	saveJSON
	State     string `json:"state"`
	Reason    string `json:"reason,omitempty"`
	WorldSize *int   `json:"worldSize"`
	Bytes     int64  `json:"bytes"`
}

func describeSave(c link.Checkpoint) saveJSON {
	save := saveJSON{Path: c.Path, Time: c.Time}
	if c.Step != checkpoint.UnknownStep {
		save.Step = &c.Step
	}
	return save
}

func describeEntry(entry checkpoint.Entry) entryJSON {
	described := entryJSON{saveJSON: describeSave(entry.Checkpoint), State: "complete", Reason: entry.Reason, Bytes: entry.Bytes}
	if entry.Reason != "" {
		described.State = "incomplete"
	} else if entry.Published {
		described.State = "published"
	}
	if entry.WorldSize > 0 {
		described.WorldSize = &entry.WorldSize
	}
	return described
}

func printPublishJSON(fields map[string]any) error {
	fields["version"] = 1
	return printDocument(fields)
}

func publishNote(text string) { fmt.Fprintln(os.Stderr, "launch: "+terminal.Clean(text)) }
