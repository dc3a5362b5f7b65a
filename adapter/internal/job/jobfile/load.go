// Package jobfile reads job.yaml, with its profile, overrides and launch file, into a plan. It needs no
// Slurm and writes nothing.
//
// Settings are merged as YAML nodes, each of which knows where it was written, so that an error found
// in the merged job points to the profile, file or flag that caused it.
package jobfile

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/launcher/placeholder"
	"dispatch-slurm/launcher/yamlfile"
)

// Options is what the command line adds to a job file.
type Options struct {
	Profile string   // empty: the default one
	Sets    []string // path=value
	Args    []string // for the user's program
	// Sent is what a laptop adds, and Files holds its job file and launch files by their names.
	Sent  plan.Sent
	Files map[string][]byte
}

// Load reads the job file at path, where "-" is standard input. Unless the file cannot be read at all,
// the error is a [yamlfile.Problems] with every fault that was found.
func Load(path string, options Options) (*plan.Job, error) {
	l := newLoader(path)
	l.options, l.config, l.readFile = options, configPath(), readFrom(options.Files)
	return l.loadFile(path)
}

func (l *loader) loadFile(path string) (*plan.Job, error) {
	if path == "-" {
		path, l.name = "/dev/stdin", "stdin"
	}
	data, err := l.readFile(path)
	if err != nil {
		return nil, err
	}
	if path == "/dev/stdin" || strings.HasPrefix(path, "/dev/fd/") || strings.HasPrefix(path, "/proc/self/fd/") {
		path = "job.yaml" // a pipe has no folder, so it stands in the current one
	}
	return l.loadData(path, data)
}

// LoadText reads data as the job file name, with no profile and no overrides.
func LoadText(name string, data []byte) (*plan.Job, error) {
	return newLoader(name).loadData(name, data)
}

func newLoader(name string) *loader {
	return &loader{report: &yamlfile.Report{}, name: name, readFile: yamlfile.ReadFile, folder: os.DirFS, listed: map[string][]string{},
		kept: map[string][]byte{}}
}

// loadData reads data as if it were the file at path.
func (l *loader) loadData(path string, data []byte) (*plan.Job, error) {
	file, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	l.dir, l.shownDir = filepath.Dir(file), filepath.Dir(path)
	l.job = &plan.Job{File: file, Sent: l.options.Sent}
	if root := yamlfile.Parse(l.name, data, l.report); root != nil {
		l.load(root)
	}
	if err := l.report.Err(); err != nil {
		return nil, err
	}
	l.job.Warnings, l.job.Source = l.report.Warnings(), l.source(data)
	return l.job, nil
}

type loader struct {
	options       Options
	report        *yamlfile.Report
	name          string // the job file, as messages call it
	dir, shownDir string // its folder: absolute, and as it was typed
	config        string // the path of the profiles
	root          *yamlfile.Node
	job           *plan.Job
	listed        map[string][]string // globs that have been listed, so that all stages see the same files
	kept          map[string][]byte   // the files of settings that have been read
	outline       *Outline            // set where the job is read only to be sent

	// The files that a job names are read through these.
	readFile func(path string) ([]byte, error)
	folder   func(path string) fs.FS
}

func (l *loader) load(root *yamlfile.Node) {
	if root.Kind != yamlfile.Mapping {
		fix := `write "key: value" lines, with a space after each colon; 'dispatch import' converts an sbatch script`
		l.report.Errorf(root.Position, "this is not a job file; %s", fix)
		return
	}
	if root.Get("train") != nil && !slices.ContainsFunc([]string{"resources", "command", "launch"}, func(key string) bool { return root.Get(key) != nil }) {
		l.report.Errorf(root.Position, "this is a launch file; name it in a job file as \"launch: %s\", or check it with 'launch validate -f'", filepath.Base(l.name))
		return
	}
	profile := l.allProfileLayers()
	var sets []layer
	for _, text := range l.options.Sets {
		if set, ok := parseSet(text, l.report); ok && l.checkSet(root, set) {
			sets = append(sets, set)
		}
	}
	l.root = root
	doc := l.loadTop(profile, sets)
	var stages []*stageLoader
	for _, layers := range l.stageLayers(profile, sets) {
		stages = append(stages, l.loadStage(layers))
	}
	if l.job.Snapshot != nil || l.sendsCode() {
		l.loadSnapshot(doc.Snapshot, stages)
	}
	l.loadNotify(stages)
	l.checkAcross(stages, sets)
	l.outline.findUnsent(stages)
	for _, s := range l.inOrder(stages) {
		l.job.Stages = append(l.job.Stages, s.planned)
	}
}

// checkSet reports whether a --set starts with a key of the file, and explains the usual mistake.
func (l *loader) checkSet(root *yamlfile.Node, set layer) bool {
	key := set.path[0]
	if (key == "stages" || key == "steps") && len(set.path) > 1 && root.Get(key) == nil {
		l.report.Errorf(set.value.Position, "the job has no %s at its top level; correct the path", key)
		return false
	}
	if slices.Contains(yamlfile.Keys[document](), key) {
		return true
	}
	for _, parent := range []string{"sweep", "vars", "env"} {
		if root.Lookup(parent, key) != nil {
			l.report.Errorf(set.value.Position, "unknown key %q; did you mean --set %s.%[1]s?", key, parent)
			return false
		}
	}
	if slices.Contains(yamlfile.Keys[resources](), key) {
		l.report.Errorf(set.value.Position, "unknown key %q; did you mean --set resources.%[1]s?", key)
		return false
	}
	yamlfile.Decode[document]((*yamlfile.Node)(nil).With(set.value, key), "", l.report)
	return false
}

// loadTop checks the keys and types of the whole file, and reads what no stage can change.
func (l *loader) loadTop(profile, sets []layer) document {
	// A launch document may be in a file, so its keys are checked when it has been put together.
	sets = slices.DeleteFunc(slices.Clone(sets), func(set layer) bool { return set.path[0] == "launch" })
	for i, set := range sets {
		if !set.shared && len(set.path) > 2 && set.path[2] == "launch" {
			sets[i] = layer{path: set.path[:3], value: &yamlfile.Node{Position: set.value.Position}}
		}
	}
	top := merge(nil, slices.Concat(profile, []layer{{value: l.root}}, sets), l.report)
	values := placeholder.Values{Scalars: map[string]string{}}
	for _, pair := range yamlfile.Decode[yamlfile.Map[string]](top.Get("vars"), "vars", l.report) {
		values.Scalars[pair.Key] = pair.Value
	}
	for _, key := range []string{"name", "snapshot"} {
		top = top.With(top.Get(key).Rewrite(func(_ []string, scalar *yamlfile.Node) {
			l.replaceAtLoad(key, scalar, values, top.Get("sweep"))
		}), key)
	}
	doc := yamlfile.Decode[document](withOpenPlaceholders(top), "", l.report)
	l.job.Name = doc.Name
	if top.Get("name") == nil {
		base := filepath.Base(l.job.File)
		l.job.Name = strings.TrimSuffix(base, filepath.Ext(base))
	}
	switch name, at := l.job.Name, top.At("name"); {
	case strings.TrimSpace(name) == "":
		l.report.Errorf(at, "the job's name is empty; give it one, as in name: train")
	case strings.ContainsFunc(name, unicode.IsControl) || !validText(name):
		l.report.Errorf(at, "the job's name %q has a newline or another control character, which Slurm cannot carry; set name without it", name)
	case len(name) > 200:
		l.report.Errorf(at, "the job's name has %d bytes; use at most 200", len(name))
	}
	if doc.Snapshot.On || doc.Snapshot.Options != nil {
		l.job.Snapshot = &plan.Snapshot{}
	}
	return doc
}

func (l *loader) loadSnapshot(s snapshot, stages []*stageLoader) {
	if s.Options == nil {
		s = yamlfile.Decode[snapshot](&yamlfile.Node{Kind: yamlfile.Mapping}, "", l.report)
	}
	l.job.Snapshot = &plan.Snapshot{MaxBytes: int64(s.Options.MaxSize)}
	for _, other := range stages {
		if other.work.Workdir != stages[0].work.Workdir {
			l.report.Errorf(other.tree.At("workdir"), "a snapshot is of one folder, and the stages have different workdirs; set workdir at the top only")
		}
	}
}

// withOpenPlaceholders exempts scalars that hold placeholders from checks of their type.
func withOpenPlaceholders(n *yamlfile.Node) *yamlfile.Node {
	return n.Rewrite(func(_ []string, scalar *yamlfile.Node) {
		scalar.Unknown = scalar.Unknown || strings.Contains(scalar.Text, "{{")
	})
}

// validText reports whether text survives being written as YAML or JSON, and passed to a program.
func validText(text string) bool { return utf8.ValidString(text) && !strings.ContainsRune(text, 0) }
