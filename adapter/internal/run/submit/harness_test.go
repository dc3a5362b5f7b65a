package submit_test

import (
	"encoding/json"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/testdata/cluster"
)

// user is someone at the login prompt of a cluster of their own.
type user struct {
	*cluster.Cluster
	t *testing.T
}

// story is a test that holds on fakeslurm and on real Slurm alike.
type story struct {
	name string
	tell func(user)
}

var stories = []story{
	{"text stays text", textStaysText},
	{"time limits", timeLimits},
	{"from inside a job", fromInsideAJob},
	{"output files", outputFiles},
	{"queued jobs are fixed", queuedJobsAreFixed},
	{"setup", setupAndTeardown},
	{"login tools", loginTools},
	{"CPUs and GPUs", cpusAndGPUs},
	{"first failure", firstFailure},
	{"render into sbatch", renderIntoSbatch},
	{"spent options", spentOptions},
	{"export none", exportNone},
	{"one unit a root", oneUnitARoot},
	{"limits", limits},
	{"privacy", privacy},
	{"bad nodes", badNodes},
}

func tellStories(t *testing.T, start cluster.Start) {
	for _, story := range stories {
		t.Run(story.name, func(t *testing.T) {
			t.Parallel()
			story.tell(user{start(t, cluster.Options{Nodes: 3}), t})
		})
	}
}

func TestStories(t *testing.T) {
	t.Parallel()
	tellStories(t, cluster.Fake)
}

func onFake(t *testing.T) user {
	t.Parallel()
	return user{cluster.Fake(t, cluster.Options{}), t}
}

// submit writes job.yaml and submits it.
func (u user) submit(job string, args ...string) cluster.Result {
	u.t.Helper()
	u.WriteFile("job.yaml", job)
	return u.Run(append([]string{"dispatch", "submit", "job.yaml"}, args...)...)
}

// expect checks a command's exit code and what it said on stderr, and returns its stdout less surrounding space.
func (u user) expect(result cluster.Result, code int, said ...string) string {
	u.t.Helper()
	if result.Code != code {
		u.t.Fatalf("want exit code %d, got %v", code, result)
	}
	u.contains("stderr", result.Stderr, said...)
	return strings.TrimSpace(result.Stdout)
}

// queue submits a job that Slurm must accept, and returns the run's id.
func (u user) queue(job string, args ...string) string {
	u.t.Helper()
	return u.expect(u.submit(job, args...), 0)
}

// succeed runs a job to its end, and returns the run's id.
func (u user) succeed(job string, args ...string) string {
	u.t.Helper()
	return u.queue(job, append([]string{"--wait"}, args...)...)
}

func (u user) contains(what, text string, wanted ...string) {
	u.t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			u.t.Errorf("%s lacks %q:\n%s", what, want, text)
		}
	}
}

func (u user) lacks(what, text string, unwanted ...string) {
	u.t.Helper()
	for _, part := range unwanted {
		if strings.Contains(text, part) {
			u.t.Errorf("%s has %q:\n%s", what, part, text)
		}
	}
}

func (u user) equal(what string, got, want any) {
	u.t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		u.t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func (u user) parseStatus(text string) status.Run {
	u.t.Helper()
	var answer struct{ Runs []status.Run }
	if err := json.Unmarshal([]byte(text), &answer); err != nil || len(answer.Runs) != 1 {
		u.t.Fatalf("want the status of one run, got %v:\n%s", err, text)
	}
	return answer.Runs[0]
}

func (u user) status(run string) status.Run {
	u.t.Helper()
	return u.parseStatus(u.MustRun("dispatch", "status", run, "--json"))
}

// job returns the id of the run's current Slurm job.
func (u user) job(run string) string {
	u.t.Helper()
	return *u.status(run).Units[0].SlurmJob
}

func (u user) standby(run string) string {
	u.t.Helper()
	var id *string
	u.Eventually("the standby is queued", func() bool {
		id = u.status(run).Units[0].Standby
		return id != nil
	})
	return *id
}

func (u user) output(run string) string { return u.ReadFile(".dispatch/runs/" + run + "/output.log") }

// files lists what is under a folder, sorted.
func (u user) files(dir string) []string {
	var names []string
	_ = filepath.WalkDir(u.Path(dir), func(path string, _ fs.DirEntry, err error) error {
		if name, below := strings.CutPrefix(path, u.Path(dir)+"/"); below && err == nil {
			names = append(names, name)
		}
		return nil
	})
	slices.Sort(names)
	return names
}

// wrap puts a site's wrapper in front of one of Slurm's commands. Its text finds the real one in $real.
func (u user) wrap(command, text string) {
	u.t.Helper()
	path := u.MustRun("sh", "-c", "command -v "+command)
	u.WriteFile("wrappers/"+command, "#!/bin/bash\nreal="+path+"\n"+text+"\n")
}

// wrapped is a command line that finds the wrappers first.
func (u user) wrapped(args ...string) []string {
	return append([]string{"sh", "-c", `PATH=$HOME/wrappers:$PATH exec "$@"`, "sh"}, args...)
}

// training is a job that checkpoints. The flags are standin's.
func training(dir, flags string) string {
	return `
resources: {nodes: 2}
launch:
  train: {command: 'standin --dir ` + dir + ` ` + flags + ` "$@"'}
  checkpoint: {root: ` + dir + `, framework: generic, pattern: "checkpoint-{step}", complete: [done], resumeFlag: --resume}
`
}
