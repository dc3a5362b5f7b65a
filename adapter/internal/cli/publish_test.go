package cli

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestPublish(t *testing.T) {
	const train = "train: {command: [python, train.py]}\n"
	run := inJobFolder(t, map[string]string{
		"launch.yaml": train + "checkpoint: {root: ., framework: manual}\n",
		"bidi.yaml":   train + `checkpoint: {root: "a\u202eb", framework: manual}`,
		"own.yaml":    "vars: {out: .}\ncommand: a\ncheckpoint: {root: '{{out}}', framework: manual}\n",
		"points.yaml": "sweep: {lr: [1, 2]}\ncommand: a\ncheckpoint: {root: 'out/{{lr}}', framework: hf}\n",
		"bare.yaml":   train,
		"sweep.yaml":  train + "checkpoint: {root: 'out/{{lr}}', framework: hf}\n",
	})
	t.Setenv("DISPATCH_CHECKPOINT", "")
	root, _ := os.Getwd()
	publish := func(args string, code int, stdout, stderr string) string {
		t.Helper()
		got := run(append([]string{"launch", "publish"}, strings.Fields(args)...)...)
		for _, stream := range [][2]string{{got.Stdout, stdout}, {got.Stderr, stderr}} {
			if got.Code != code || !strings.Contains(stream[0], stream[1]) || (stream[0] == "") != (stream[1] == "") {
				t.Fatalf("publish %s: got %+v, want %d, %q and %q", args, got, code, stdout, stderr)
			}
		}
		return got.Stdout
	}

	publish("resolve", 0, "", "")
	publish("resolve --json", 0, `"checkpoint": null`, "")
	publish("list", 0, "", "there are no saves")
	publish("list --json", 0, `"checkpoints": []`, "")
	for _, name := range []string{"checkpoint-1", "checkpoint-2"} {
		if err := os.WriteFile(name, []byte("state"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	publish("resolve", 64, "", "no usable checkpoint")
	publish("resolve --allow-fresh", 0, "", "never committed")
	publish("commit checkpoint-1", 0, "", "")
	publish("commit checkpoint-3", 64, "", "does not exist")
	if out := publish("resolve", 0, "checkpoint-1", "skipping "+root+"/checkpoint-2"); out != filepath.Join(root, "checkpoint-1")+"\n" {
		t.Errorf("resolve printed %q", out)
	}
	publish("list", 0, "checkpoint-2  incomplete: it was never committed", "")
	if err := os.Mkdir("a\u202eb", 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile("a\u202eb/checkpoint-1", []byte("state"), 0o600); err != nil {
		t.Fatal(err)
	}
	publish("list -f bidi.yaml", 0, "a?b/checkpoint-1", "")
	publish("list -f bidi.yaml --json", 0, `a\u202eb/checkpoint-1`, "")
	publish("resolve -f bare.yaml", 64, "", "no checkpoint section")
	publish("resolve -f sweep.yaml", 64, "", "{{lr}}")
	publish("list -f own.yaml", 0, "checkpoint-1  published", "")
	publish("list -f points.yaml", 64, "", "{{lr}}")
	publish("resolve -f none.yaml", 64, "", "there is no none.yaml")

	// A worker may be anywhere, and has no launch file.
	t.Chdir(t.TempDir())
	t.Setenv("DISPATCH_CHECKPOINT", `{"root": "`+root+`", "framework": "manual"}`)
	publish("commit "+root+"/checkpoint-2 --json --world-size 4", 0, `"worldSize": 4`, "")
	type save struct {
		Step  int
		State string
	}
	var listing struct{ Checkpoints []save }
	if err := json.Unmarshal([]byte(publish("list --json", 0, `"version": 1`, "")), &listing); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff([]save{{2, "published"}, {1, "published"}}, listing.Checkpoints); diff != "" {
		t.Error(diff)
	}
}
