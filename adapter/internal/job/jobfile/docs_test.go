package jobfile

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"sigs.k8s.io/yaml"

	"dispatch-slurm/launcher/launchfile"
	"dispatch-slurm/launcher/placeholder"
	"dispatch-slurm/launcher/yamlfile"
)

var update = flag.Bool("update", false, "rewrite the key tables in docs/")

const repository = "../../../.."

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestKeyTables(t *testing.T) {
	ownKeys := slices.DeleteFunc(slices.Collect(strings.Lines(yamlfile.Reference[stage](yamlfile.Keys[stage]()...))), func(row string) bool {
		return slices.ContainsFunc(yamlfile.Keys[settings](), func(key string) bool { return strings.HasPrefix(row, "| `"+key+"`") })
	})
	for _, c := range []struct{ page, marker, table string }{
		{"job-file.md", "keys", yamlfile.Reference[document]("launch", "steps[].launch", "checkpoint", "stages", "steps[].parallel")},
		{"job-file.md", "stage keys", strings.Join(ownKeys, "")},
		{"launch-file.md", "keys", yamlfile.Reference[launchfile.Config]()},
	} {
		path := filepath.Join(repository, "docs", c.page)
		start, end := "<!-- "+c.marker+" -->\n", "<!-- /"+c.marker+" -->\n"
		page := read(t, path)
		before, rest, _ := strings.Cut(page, start)
		_, after, found := strings.Cut(rest, end)
		switch want := before + start + c.table + end + after; {
		case !found:
			t.Errorf("%s has no place for the %s", c.page, c.marker)
		case *update:
			if err := os.WriteFile(path, []byte(want), 0o666); err != nil {
				t.Fatal(err)
			}
		default:
			same(t, c.page+" is stale; run go test ./adapter/internal/job/jobfile -update", want, page)
		}
	}
}

// passes checks a document against a schema, as an editor would.
func passes(t *testing.T, schema map[string]any, text string) error {
	t.Helper()
	decode := func(data []byte, err error) any {
		if err != nil {
			t.Fatal(err)
		}
		value, err := jsonschema.UnmarshalJSON(bytes.NewReader(data))
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("schema.json", decode(json.Marshal(schema))); err != nil {
		t.Fatal(err)
	}
	return compiler.MustCompile("schema.json").Validate(decode(yaml.YAMLToJSON([]byte(text))))
}

// schemaFor tells the three kinds of file apart by their keys.
func schemaFor(text string) (kind string, schema map[string]any) {
	switch root := yamlfile.Parse("", []byte(text), &yamlfile.Report{}); {
	case root.Get("train") != nil:
		return "launch", yamlfile.Schema[launchfile.Config]("")
	case root.Get("profiles") != nil:
		return "config", ConfigSchema()
	}
	return "job", Schema()
}

func TestExamplesPassTheSchemaAndLoad(t *testing.T) {
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	paths, err := doublestar.FilepathGlob(repository + "/docs/examples/**/*.{yaml,yml}")
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range append(paths, "starter.yaml") {
		text := read(t, path)
		kind, schema := schemaFor(text)
		if err := passes(t, schema, text); err != nil {
			t.Errorf("%s: %v", path, err)
		}
		if kind != "job" {
			continue // a launch file is loaded with the job that gives its placeholders their values
		}
		if job, err := Load(path, Options{}); err != nil {
			t.Error(err)
		} else if len(job.Warnings) > 0 {
			t.Errorf("an example earns warnings:\n%v", job.Warnings)
		}
	}
}

func TestPagesShowValidFiles(t *testing.T) {
	pages := read(t, repository+"/docs/job-file.md") + read(t, repository+"/docs/launch-file.md")
	var kinds []string
	for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(pages, -1) {
		kind, schema := schemaFor(block[1])
		kinds = append(kinds, kind)
		if err := passes(t, schema, block[1]); err != nil {
			t.Errorf("%s: %v", block[1], err)
		}
		switch kind {
		case "launch":
			if _, err := launchfile.Load("page", []byte(block[1]), placeholder.Values{}); err != nil {
				t.Error(err)
			}
		case "config":
			mustLoad(t, plain+"-- config.yaml --\n"+block[1])
		default:
			same(t, "warnings", "", mustLoad(t, block[1]).Warnings.Error())
		}
	}
	same(t, "kinds of file", []string{"job", "config", "launch"}, slices.Compact(kinds))
}

func TestSchema(t *testing.T) {
	for text, valid := range map[string]bool{
		`{x-a: 1, resources: {nodes: "{{n}}", time: 15, exclusive: true, partition: [a]}, env: {A: 1, B: null}}`: true,
		`{launch: {gpu: {health: off}}, snapshot: {maxSize: 1G}, sweep: {a: [1], b: {range: 0-9}}}`:              true,
		`{stages: [{name: a, needs: b, steps: [{parallel: [{command: a}]}]}]}`:                                   true,
		`{resources: {gpu: 4}}`:               false,
		`{resources: {nodes: 0}}`:             false,
		`{resources: {nodes: two}}`:           false,
		`{launch: {train: {runner: x}}}`:      false,
		`{stages: [{steps: [{comand: a}]}]}`:  false,
		`{command: {a: b}}`:                   false,
		`{recovery: {fatalExitCodes: [256]}}`: false,
		`{version: 2}`:                        false,
	} {
		if err := passes(t, Schema(), text); (err == nil) != valid {
			t.Errorf("%s: got %v", text, err)
		}
	}
}
