package launchfile

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"dispatch-slurm/launcher/internal/runner"
	"dispatch-slurm/launcher/placeholder"
	"dispatch-slurm/launcher/yamlfile"
)

// Load reads a launch document, which messages call name. Its error is a [yamlfile.Problems].
//
// When values.Env is nil, {{env.NAME}} stays as it is in text, and a value of another type that holds
// one gets its default.
func Load(name string, data []byte, values placeholder.Values) (*Config, error) {
	return load(name, data, values, Decode)
}

// LoadCheckpoint is [Load] for a document whose only key is checkpoint.
func LoadCheckpoint(name string, data []byte, values placeholder.Values) (*Checkpoint, error) {
	return load(name, data, values, DecodeCheckpoint)
}

func load[T any](name string, data []byte, values placeholder.Values, decode func(*yamlfile.Node, placeholder.Values, *yamlfile.Report) *T) (*T, error) {
	var report yamlfile.Report
	root := yamlfile.Parse(name, data, &report)
	if root == nil {
		return nil, report.Err()
	}
	config := decode(root, values, &report)
	if err := report.Err(); err != nil {
		return nil, err
	}
	return config, nil
}

// Decode is Load for a document that has been parsed. The result means nothing if it reports an error.
func Decode(root *yamlfile.Node, values placeholder.Values, report *yamlfile.Report) *Config {
	root = replace(root, values, report)
	config := new(yamlfile.Decode[Config](root, "", report))
	config.Train.check(root, report)
	if config.Checkpoint != nil {
		config.Checkpoint.check(root, report)
		if c := config.Checkpoint; (c.ResumeFlag != "" || len(c.ResumeArgs) > 0) && runner.DropsResume(config.Train.Command.Bash) {
			report.Warnf(root.At("train", "command"), `train.command uses neither "$@" nor $DISPATCH_RESUME, so the program would start from nothing each time; add "$@" after its arguments`)
		}
	}
	config.Signal.Check(root.Get("signal"), report)
	return config
}

// DecodeCheckpoint is [Decode] for a document whose only key is checkpoint.
func DecodeCheckpoint(root *yamlfile.Node, values placeholder.Values, report *yamlfile.Report) *Checkpoint {
	root = replace(root, values, report)
	config := new(yamlfile.Decode[Checkpoint](root.Get("checkpoint"), "checkpoint", report))
	config.check(root, report)
	return config
}

func replace(root *yamlfile.Node, values placeholder.Values, report *yamlfile.Report) *yamlfile.Node {
	command := root.Get("train", "command")
	root = root.Rewrite(func(path []string, scalar *yamlfile.Node) {
		if !strings.Contains(scalar.Text, "{{") {
			return
		}
		expand := values.Text
		if len(path) >= 2 && path[0] == "train" && path[1] == "command" {
			if command.Kind != yamlfile.Scalar {
				return
			}
			expand = values.Bash
		}
		if values.Env == nil && strings.Contains(scalar.Text, "{{env.") {
			scalar.Unknown = true
		}
		text, err := expand(scalar.Text)
		if err != nil {
			report.Errorf(scalar.Position, "%v", err)
			return
		}
		scalar.Text = text
	})
	if command == nil || command.Kind != yamlfile.List {
		return root
	}
	argv := &yamlfile.Node{Kind: yamlfile.List, Position: command.Position}
	for _, item := range command.Items {
		words, err := values.Argv([]string{item.Text})
		if err != nil {
			report.Errorf(item.Position, "%v", err)
			words = []string{item.Text}
		}
		for _, word := range words {
			replaced := *item
			replaced.Text = word
			argv.Items = append(argv.Items, &replaced)
		}
	}
	return root.With(argv, "train", "command")
}

func (t *Train) check(root *yamlfile.Node, report *yamlfile.Report) {
	n := root.Get("train", "command")
	if n == nil {
		report.Errorf(root.At("train", "command"), "train.command is missing; name the program, as in train: {command: [python, train.py]}")
	} else {
		t.Command.Check(n, report)
	}
	runner := root.Get("train", "runner")
	known := runner == nil || runner.Text == t.Runner
	if launcher, advice := t.Command.launcher(); launcher != "" && known && (t.Runner == "direct" || t.Runner == "torchrun") {
		report.Errorf(n.Position, "train.command starts workers with %s, and so does runner %s; %s", launcher, t.Runner, advice)
	}
	if t.Lease < 100*time.Millisecond {
		report.Errorf(root.At("train", "lease"), "a lease of %v would take every node for lost; use 5s or more", t.Lease)
	}
	CheckStallAfter(t.StallAfter, root.At("train", "stallAfter"), report)
	if len(t.Srun) > 0 && !strings.HasPrefix(t.Srun[0], "-") && !strings.HasPrefix(t.Srun[0], "{{env.") {
		report.Errorf(root.At("train", "srun", "0"), "%q is no option of srun; write it as --name=value", t.Srun[0])
	}
	for i, item := range t.Srun {
		name, _, _ := strings.Cut(item, "=")
		if slices.Contains([]string{"--nodes", "--ntasks", "--ntasks-per-node", "--nodelist"}, name) || len(item) > 1 && slices.Contains([]string{"-N", "-n", "-w"}, item[:2]) {
			report.Errorf(root.At("train", "srun", strconv.Itoa(i)), "%s cannot be given in train.srun, which starts one agent on each of the job's nodes; for the number of workers, use train.procsPerNode", item)
		}
	}
}

func (c *Checkpoint) check(root *yamlfile.Node, report *yamlfile.Report) {
	n := root.Get("checkpoint")
	switch noFramework := n.Get("framework") == nil; {
	case c.Root == "" && noFramework:
		report.Errorf(n.At("root"), "checkpoint needs root and framework; write, for example, checkpoint: {root: /shared/run, framework: hf}")
	case c.Root == "":
		report.Errorf(n.At("root"), "checkpoint.root is missing; name the folder in which the program saves")
	case noFramework:
		report.Errorf(n.Position, "checkpoint.framework is missing; use one of %s", strings.Join(slices.Sorted(maps.Keys(frameworks)), ", "))
	}
	for key, fault := range c.Faults() {
		report.Errorf(n.At(key...), "%s", fault)
	}
	if c.hasOneName() && n.Get("backup") == nil {
		report.Warnf(n.At("pattern"), "each save overwrites %s, so a kill in mid-save would lose all training; "+
			"add backup: true to checkpoint, or backup: false if the program renames a finished save into place", c.Pattern)
	}
}

// Check completes a Signal that was decoded from n, which may be nil, and reports its faults.
func (s *Signal) Check(n *yamlfile.Node, report *yamlfile.Report) {
	s.Explicit = n.Get("grace") != nil
	if name := n.Get("name"); name == nil || name.Unknown {
		return
	}
	s.Name = strings.TrimPrefix(strings.ToUpper(s.Name), "SIG")
	names := []string{"TERM", "INT", "HUP", "QUIT", "USR1", "USR2", "ALRM", "URG", "XCPU", "WINCH"}
	if !slices.Contains(names, s.Name) {
		report.Errorf(n.At("name"), "signal.name cannot be %q; name a signal that a program can catch: %s", n.Get("name").Text, strings.Join(names, ", "))
	}
}
