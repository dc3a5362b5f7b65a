package record_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/testdata/cluster"
)

// sample is what a run on Slurm 22.05 left in its folder, renamed to /home/user/work, and what status
// said of it then. Users have such records, so it is never written again: a new format gets a new folder.
const sample = "../../../../testdata/records/v1"

// lost names the first value of old that now lacks, or returns "". now may have more fields.
func lost(old, now any) string {
	switch old := old.(type) {
	case map[string]any:
		fields, _ := now.(map[string]any)
		for name, value := range old {
			if where := lost(value, fields[name]); where != "" {
				return "." + name + where
			}
		}
	case []any:
		items, _ := now.([]any)
		if len(items) != len(old) {
			return fmt.Sprintf(" had %d items, and has %d", len(old), len(items))
		}
		for i := range old {
			if where := lost(old[i], items[i]); where != "" {
				return fmt.Sprintf("[%d]%s", i, where)
			}
		}
	default:
		if old != now {
			return fmt.Sprintf(" was %v, and is %v", old, now)
		}
	}
	return ""
}

func keeps(t *testing.T, what string, old, now []byte) {
	t.Helper()
	var before, after any
	must(t, json.Unmarshal(old, &before))
	must(t, json.Unmarshal(now, &after))
	if where := lost(before, after); where != "" {
		t.Errorf("%s: %s", what, where)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestEveryFieldOfVersion1IsStillRead(t *testing.T) {
	for pattern, blank := range map[string]func() record.Record{
		"run.json":               func() record.Record { return &record.Run{} },
		"round-*/round.json":     func() record.Record { return &record.Round{} },
		"units/*/job-*/job.json": func() record.Record { return &record.Job{} },
	} {
		paths, _ := filepath.Glob(sample + "/work/.dispatch/runs/*/" + pattern)
		if len(paths) == 0 {
			t.Errorf("the sample has no %s", pattern)
		}
		for _, path := range paths {
			old, err := os.ReadFile(path)
			must(t, err)
			read := blank()
			must(t, record.Read(path, read))
			now, err := json.Marshal(read)
			must(t, err)
			keeps(t, path, old, now)
		}
	}
}

// unpack copies the sample to the user's home, and gives each save the time that its publish record knows.
func unpack(t *testing.T, c *cluster.Cluster) {
	work := os.DirFS(sample + "/work")
	must(t, fs.WalkDir(work, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(work, path)
		if strings.HasSuffix(path, ".json") {
			data = bytes.ReplaceAll(data, []byte("/home/user/work"), []byte(c.Home()))
		}
		c.WriteFile(path, string(data))
		return err
	}))
	for step := 1; step <= 3; step++ {
		var published struct{ Files []struct{ Modified int64 } }
		must(t, json.Unmarshal([]byte(c.ReadFile(fmt.Sprintf("out/2e-5/.dispatch/published/save=checkpoint-%d.json", step))), &published))
		must(t, os.Chtimes(c.Path(fmt.Sprintf("out/2e-5/checkpoint-%d/step", step)), time.Time{}, time.Unix(0, published.Files[0].Modified)))
	}
}

func TestTheCommandsOpenVersion1(t *testing.T) {
	c := cluster.Fake(t, cluster.Options{})
	c.Setenv("TZ", "UTC")
	unpack(t, c)
	old, err := os.ReadFile(sample + "/status.json")
	must(t, err)
	keeps(t, "status --json", old, []byte(strings.ReplaceAll(c.MustRun("dispatch", "status", "sample", "--json"), c.Home(), "/home/user/work")))

	c.WriteFile("launch.yaml", "{train: {command: [true]}, checkpoint: {root: out/2e-5, framework: manual}}")
	for command, wanted := range map[string][]string{
		"dispatch wait sample":                                  nil,
		"dispatch logs sample --stage train --point 0":          {"saved step 1", "saved step 2", "saved step 3"},
		"dispatch logs sample --stage train --point 1 --rank 0": {"saved step 3"},
		"dispatch logs sample --stage report":                   {"No such file", "approved"},
		"dispatch why sample --stage train --point 0":           {"succeeded"},
		"dispatch report sample --json":                         {`"peak": 4820992`},
		"launch publish resolve":                                {"checkpoint-3"},
	} {
		result := c.Shell(command)
		for _, want := range append(wanted, "") {
			if result.Code != 0 || !strings.Contains(result.Stdout, want) || strings.Contains(result.Stderr, "damaged") {
				t.Errorf("%s should print %q: %v", command, want, result)
			}
		}
	}
}
