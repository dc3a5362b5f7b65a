package cli

import (
	"strings"

	"github.com/urfave/cli/v2"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/job/jobfile"
	"dispatch-slurm/launcher/launchfile"
	"dispatch-slurm/launcher/yamlfile"
)

func schemaCommand() *cli.Command {
	return &cli.Command{
		Name:      "schema",
		Usage:     "print a JSON Schema for editors",
		ArgsUsage: "[job|launch|config]",
		Description: `Prints the schema of job.yaml, of launch.yaml, or of the profiles in config.yaml.

Example:
   dispatch schema > job.schema.json
   # and as the first line of job.yaml:
   # yaml-language-server: $schema=job.schema.json`,
		Flags: []cli.Flag{&cli.BoolFlag{Name: "json", Usage: "print JSON, as without this flag"}},
		Action: func(c *cli.Context) error {
			own, _, err := arguments(c, 0, 1)
			if err != nil {
				return err
			}
			var schema map[string]any
			switch file := strings.Join(own, ""); strings.TrimSuffix(file, ".yaml") {
			case "", "job":
				schema = jobfile.Schema()
			case "launch":
				schema = yamlfile.Schema[launchfile.Config]("dispatch launch file")
			case "config":
				schema = jobfile.ConfigSchema()
			default:
				return exit.Usagef("there is no schema for %q; use job, launch or config", file)
			}
			return printDocument(schema)
		},
	}
}
