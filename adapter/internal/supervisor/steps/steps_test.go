package steps

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/slurm/allocation"
	"dispatch-slurm/adapter/internal/supervisor/shell"
	"dispatch-slurm/launcher/placeholder"
)

// parse reads groups such as "serve& --gpus=1; a n=2 | b N=2".
func parse(text string) [][]plan.Step {
	var groups [][]plan.Step
	for group := range strings.SplitSeq(text, ";") {
		var steps []plan.Step
		for item := range strings.SplitSeq(group, "|") {
			words := strings.Fields(item)
			step := plan.Step{}
			step.Name, step.Background = strings.CutSuffix(words[0], "&")
			for _, word := range words[1:] {
				switch word[0] {
				case 'n':
					step.Ntasks = int(word[2] - '0')
				case 'N':
					step.Nodes = int(word[2] - '0')
				default:
					step.Srun = append(step.Srun, word)
				}
			}
			steps = append(steps, step)
		}
		groups = append(groups, steps)
	}
	return groups
}

func TestPlace(t *testing.T) {
	rooms := map[string]room{"n1": {8, 2}, "n2": {8, 2}}
	for steps, want := range map[string]string{
		"a; b --gpus=1":    "a n1; b n1 --gpus=1",
		"a | b":            "a n1; b n1",
		"a N=1 | b N=1":    "a n1; b n2",
		"a n=4 -c4":        "a n1,n2 --ntasks-per-node=2 -c4",
		"a N=2 --gpus=t:4": "a n1,n2 --ntasks-per-node=1 --gpus-per-node=t:2",
		"s& --gpus=1; a":   "s n1 --gpus=1; a n1",
		"s& --gpus=2; a --gpus=1; b -c6": "s n1 apart --mem=0 --cpus-per-task=2 --gpus=2; a n2 apart --mem=0 --cpus-per-task=8 --gpus=1; " +
			"b n1 apart --mem=0 --gres=none -c6",
		"a --gres=gpu --mem=1G | b -c7": "a n1 apart --overcommit --gres=gpu --mem=1G; b n1 apart --mem=0 --gres=none -c7",
		"a -c6 | b n=5 -c2":             "a n1 apart --mem=0 --gres=none -c6; b n2,n1 apart --mem=0 --gres=none -c2",
		"a -c8 | b -c8 --overlap":       "a n1 -c8; b n1 -c8 --overlap",
		"a -c6 | b -c6 | c -c4": "step c does not fit beside the steps that run with it, on nodes with 8 CPUs and 2 GPUs; " +
			"ask for fewer CPUs or GPUs, or raise resources",
		"a N=3": "step a asks for 3 nodes, and the job has 2; ask for fewer, or raise resources",
	} {
		groups, err := place(parse(steps), []string{"n1", "n2"}, rooms, nil)
		var got []string
		for _, p := range slices.Concat(groups...) {
			words := []string{p.Name, strings.Join(p.srun.Nodes, ",")}
			if p.srun.Apart {
				words = append(words, "apart")
			}
			got = append(got, strings.Join(append(words, p.srun.Options...), " "))
		}
		if err != nil {
			got = []string{err.Error()}
		}
		if got := strings.Join(got, "; "); got != want {
			t.Errorf("%s:\n got %s\nwant %s", steps, got, want)
		}
	}
}

func TestRetrySkipsWhatSucceeded(t *testing.T) {
	groups := parse("a; s&; b | c; t&; d; u&")
	failed, unfinished := &record.Ending{Reason: record.WorkerFailed}, &record.Ending{Reason: record.Unfinished}
	for want, attempts := range map[string][]record.Attempt{
		"s c t d":     {{DoneSteps: []string{"a"}}, {DoneSteps: []string{"b"}, Ending: failed}},
		"":            {{DoneSteps: []string{"a", "b", "c", "d"}}},
		"a s b c t d": {{DoneSteps: []string{"a"}, Ending: failed}, {DoneSteps: []string{"b", "c", "d"}, Ending: unfinished}},
	} {
		var got []string
		for _, step := range slices.Concat(pending(groups, Done(attempts))...) {
			got = append(got, step.Name)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestTranscript(t *testing.T) {
	var log, job strings.Builder
	var codes []int
	output := &transcript{log: &log, prefix: "[a] ", noticed: func(n allocation.Notice) { codes = append(codes, n.Code) }}
	s := &outlet{transcript: output, to: &job}
	const text = "one\r\n\r10%\r99%\nsrun: error: n1: task 0: Exited with exit code 3\nlast"
	for piece := range slices.Chunk([]byte(text), 3) {
		_, _ = s.Write(piece)
	}
	s.close()
	lines, _ := output.last()
	want := []any{text + "\n", "[a] one\r\n\r[a] 10%\r[a] 99%\n[a] srun: error: n1: task 0: Exited with exit code 3\n[a] last\n", []string{"one", "99%", "last"}, []int{3}}
	if diff := cmp.Diff(want, []any{log.String(), job.String(), lines, codes}); diff != "" {
		t.Error(diff)
	}
}

func TestProbe(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	values := placeholder.Values{Scalars: map[string]string{"port": server.URL[strings.LastIndexByte(server.URL, ':')+1:]}}
	for ready, want := range map[plan.Ready]bool{{TCP: "{{port}}"}: true, {HTTP: "http://localhost:{{port}}/"}: false, {File: "."}: false} {
		p, err := newProbe(ready, shell.Session{Dir: t.TempDir()}, values, "")
		if err != nil {
			t.Fatal(err)
		}
		if err := p.await(t.Context(), true, 0); (err == nil) != want {
			t.Errorf("%+v: got %v", ready, err)
		}
	}
	if p, _ := newProbe(plan.Ready{HTTP: "http://127.0.0.1:80/up"}, shell.Session{}, values, "n2"); p.target != "http://n2:80/up" {
		t.Errorf("a server on another node is asked at %s", p.target)
	}
}

func TestTakenPortIsNotReadiness(t *testing.T) {
	defer func(before time.Duration) { portPatience = before }(portPatience)
	portPatience = 0
	other := httptest.NewServer(http.NotFoundHandler())
	defer other.Close()
	groups := parse("serve&; client")
	groups[0][0].Ready = &plan.Ready{TCP: other.Listener.Addr().String()}
	result := Run(t.Context(), Attempt{Steps: groups, Nodes: []string{os.Getenv("SLURMD_NODENAME")}, Dir: t.TempDir(), Stderr: io.Discard, Host: quietHost{}})
	if result.Step != "serve" || !strings.Contains(result.Message, "another program already answers") {
		t.Errorf("got %+v", result)
	}
}

// quietHost never stops the steps.
type quietHost struct{ Host }

func (quietHost) WasStopped() bool { return false }
