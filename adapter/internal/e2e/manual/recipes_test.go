package manual

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"

	"dispatch-slurm/testdata/cluster"
)

func recipe(t *testing.T, heading, language string) string {
	t.Helper()
	for _, b := range blocks(t, "recipes.md", language) {
		if b.heading == heading {
			return b.text
		}
	}
	t.Fatalf("the recipe %q has no %s", heading, language)
	return ""
}

func TestJobFilesValidateWithNoWarning(t *testing.T) {
	t.Parallel()
	c := cluster.Fake(t, cluster.Options{Nodes: 1})
	for _, b := range append(blocks(t, "recipes.md", "yaml"), blocks(t, "../README.md", "yaml")...) {
		c.WriteFile("job.yaml", b.text)
		if result := c.Run("dispatch", "validate", "job.yaml"); result.Code != 0 || strings.Contains(result.Stdout+result.Stderr, "warning") {
			t.Errorf("%s: %v", b.heading, result)
		}
	}
}

// A recipe names the tests in which it has run.
func TestNamedTestsExist(t *testing.T) {
	files, err := doublestar.FilepathGlob("../../**/*_test.go")
	if err != nil {
		t.Fatal(err)
	}
	var source strings.Builder
	for _, file := range files {
		source.WriteString(readPage(t, filepath.Join("../adapter/internal/e2e/manual", file)))
	}
	for _, name := range regexp.MustCompile("`(Test\\w+)`").FindAllStringSubmatch(readPage(t, "recipes.md"), -1) {
		if !strings.Contains(source.String(), "func "+name[1]+"(") {
			t.Errorf("there is no test %s", name[1])
		}
	}
}

// standIn has the job's python run this bash.
func standIn(c *cluster.Cluster, bash string) (setPath string) {
	return "PATH=" + filepath.Dir(c.WriteFile("programs/python", "#!/bin/bash\n"+bash+"\n")) + ":$PATH "
}

func TestWeightsAndBiases(t *testing.T) {
	t.Parallel()
	c := cluster.Fake(t, cluster.Options{Nodes: 1})
	c.WriteFile("job.yaml", recipe(t, "Weights & Biases", "yaml"))
	setPath := standIn(c, `[ "$RANK" = 0 ] || exit 0
echo "$WANDB_RUN_ID $WANDB_RESUME $WANDB_RUN_GROUP" >>seen
[ "$(wc -l <seen)" = 2 ]`)
	result := c.Shell(setPath + "dispatch submit job.yaml --wait")
	want := strings.Repeat(fmt.Sprintf("%[1]s-0 allow %[1]s\n", strings.TrimSpace(result.Stdout)), 2)
	if got := c.ReadFile("seen"); result.Code != 0 || got != want {
		t.Errorf("the attempts saw %q, want %q\n%v", got, want, result)
	}
}

func testDrivingFromPython(t *testing.T, start cluster.Start) {
	c := withPython(t, start)
	copyTutorial(t, c, ".")
	c.WriteFile("drive.py", recipe(t, "Driving dispatch from Python", "python"))
	if got, want := c.MustRun("python3", "drive.py"), "succeeded\n{} 0.0017"; got != want {
		t.Errorf("it printed %q, want %q", got, want)
	}
	c.WriteFile("job.yaml", "comand: x")
	if result := c.Run("python3", "drive.py"); !strings.Contains(result.Stderr, "RuntimeError: ") {
		t.Errorf("a refusal raised nothing: %v", result)
	}
}

func TestDrivingFromPython(t *testing.T) {
	t.Parallel()
	testDrivingFromPython(t, cluster.Fake)
}
