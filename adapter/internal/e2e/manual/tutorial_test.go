package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"dispatch-slurm/testdata/cluster"
)

// withPython starts a cluster whose user has python3. The lab always has, and make test does not require it.
func withPython(t *testing.T, start cluster.Start) *cluster.Cluster {
	t.Helper()
	c := start(t, cluster.Options{Nodes: 2, Proctrack: "pgid"})
	if !c.IsReal() && c.Shell("command -v python3").Code != 0 {
		t.Skip("this machine has no python3; make test-slurm runs this test")
	}
	return c
}

func copyTutorial(t *testing.T, c *cluster.Cluster, to string) {
	t.Helper()
	files, err := os.ReadDir(filepath.Join(docs, "examples/tutorial"))
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range files {
		c.WriteFile(filepath.Join(to, file.Name()), readPage(t, "examples/tutorial/"+file.Name()))
	}
}

// packArchive leaves the user an archive that is laid out as a release is, with links to the programs under test.
func packArchive(t *testing.T, c *cluster.Cluster) {
	t.Helper()
	const name = "dispatch-test-linux-amd64"
	copyTutorial(t, c, name+"/share/doc/dispatch/docs/examples/tutorial")
	c.MustRun("mkdir", name+"/bin")
	c.MustRun("ln", "-s", c.Bin()+"/dispatch", c.Bin()+"/launch", name+"/bin")
	c.MustRun("tar", "--remove-files", "-czf", name+".tar.gz", name)
}

var (
	changesShell = regexp.MustCompile(`^(cd|export) `)
	// A reader repeats such a command until it shows what the page does.
	onlyLooks = regexp.MustCompile(`^dispatch (status|logs|why|stacks) `)
)

func testTutorial(t *testing.T, start cluster.Start) {
	c := withPython(t, start)
	packArchive(t, c)
	shell := "exec 2>&1\n"
	for _, e := range exchanges(t, "tutorial.md") {
		var result cluster.Result
		asShown := func() bool {
			before := result
			if result = c.Shell(shell + e.command); result != before {
				t.Logf("$ %s\n%s", e.command, result.Stdout)
			}
			return result.Code == 0 && e.missing(result.Stdout) == ""
		}
		if onlyLooks.MatchString(e.command) {
			c.Eventually(e.command+" shows what the page does", asShown)
		} else if !asShown() {
			t.Fatalf("%s exited with code %d; the line that it lacks, if any: %s", e.command, result.Code, e.missing(result.Stdout))
		}
		if changesShell.MatchString(e.command) {
			shell += e.command + "\n"
		}
	}
	if log := c.MustRun("dispatch", "logs"); !strings.Contains(log, "the total is 180300\n") {
		t.Errorf("not every step counted once:\n%s", log)
	}
	c.AssertClean()
}

func TestTutorial(t *testing.T) {
	t.Parallel()
	testTutorial(t, cluster.Fake)
}

func TestPagesShowTheirExamples(t *testing.T) {
	for example, shown := range map[string]string{
		"examples/tutorial/job.yaml": blocks(t, "tutorial.md", "yaml")[0].text,
		"examples/loop/job.yaml":     recipe(t, "A plain PyTorch loop", "yaml"),
	} {
		if !strings.HasSuffix(readPage(t, example), shown) {
			t.Errorf("%s is not what its page shows:\n%s", example, shown)
		}
	}
}
