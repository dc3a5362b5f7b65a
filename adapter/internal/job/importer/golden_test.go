package importer

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"
)

var update = flag.Bool("update", false, "rewrite the job files and notes in testdata")

// An example is testdata/NAME.txtar: the script's arguments, the script, and what import makes of it.
type example struct {
	name, path, args, script string
	archive                  *txtar.Archive
}

func examples(t testing.TB) (all []example) {
	paths, _ := filepath.Glob("testdata/*.txtar")
	if len(paths) == 0 {
		t.Fatal("no examples")
	}
	for _, path := range paths {
		archive, err := txtar.ParseFile(path)
		if err != nil {
			t.Fatal(err)
		}
		args := strings.TrimSpace(strings.TrimPrefix(string(archive.Comment), "args:"))
		all = append(all, example{strings.TrimSuffix(filepath.Base(path), ".txtar"), path, args, string(archive.Files[0].Data), archive})
	}
	return all
}

func mustImport(t testing.TB, script string) *Result {
	t.Helper()
	result, err := Import("train.sbatch", []byte(script), Checkpoint{})
	if err != nil {
		t.Fatalf("%v\n%s", err, script)
	}
	return result
}

func notesOf(result *Result) string {
	var text strings.Builder
	for _, note := range result.Notes {
		fmt.Fprintf(&text, "%d: %s: %s\n", note.Line, note.Kind, note.Text)
	}
	return text.String()
}

func TestGolden(t *testing.T) {
	for _, e := range examples(t) {
		t.Run(e.name, func(t *testing.T) {
			result := mustImport(t, e.script)
			if result.Lifted != (e.name != "kept") {
				t.Errorf("lifted is %v:\n%s", result.Lifted, notesOf(result))
			}
			got := txtar.Format(&txtar.Archive{Comment: e.archive.Comment, Files: []txtar.File{
				e.archive.Files[0], {Name: "job.yaml", Data: []byte(result.Job)}, {Name: "notes", Data: []byte(notesOf(result))},
			}})
			if *update {
				if err := os.WriteFile(e.path, got, 0o644); err != nil {
					t.Fatal(err)
				}
			} else if diff := cmp.Diff(string(txtar.Format(e.archive)), string(got)); diff != "" {
				t.Errorf("if the change is meant, run with -update (-golden +got):\n%s", diff)
			}
		})
	}
}

func TestExampleInTheDocs(t *testing.T) {
	page, err := os.ReadFile("../../../../docs/import.md")
	if err != nil {
		t.Fatal(err)
	}
	block := func(language string) string {
		_, text, _ := strings.Cut(string(page), "```"+language+"\n")
		text, _, _ = strings.Cut(text, "```")
		return text
	}
	if diff := cmp.Diff(block("yaml"), mustImport(t, block("bash")).Job); diff != "" {
		t.Errorf("(-documented +got):\n%s", diff)
	}
}
