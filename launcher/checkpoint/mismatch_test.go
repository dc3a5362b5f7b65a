package checkpoint

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"dispatch-slurm/launcher/launchfile"
	"dispatch-slurm/launcher/link"
	"dispatch-slurm/launcher/placeholder"
)

func author(unit, bash string) *Author {
	return NewAuthor(unit, []launchfile.Command{{Bash: bash}}, nil)
}

// attemptBy runs an attempt that does work, and returns its last update.
func (r *root) attemptBy(who *Author, work func(*Watcher)) (last Update) {
	r.t.Helper()
	r.SetAuthor(who)
	_, watcher, err := r.Begin(Request{})
	must(r.t, err)
	work(watcher)
	stop := make(chan struct{})
	close(stop)
	watcher.Run(time.Hour, stop, func(update Update) { last = update })
	return last
}

func TestOnMismatch(t *testing.T) {
	first, changed := author("a-0", "python t.py --lr 1"), author("b-0", "python t.py --lr 2")
	const both = "a-0 ran `python t.py --lr 1`, and this job runs `python t.py --lr 2`"
	for name, c := range map[string]struct {
		policy       string
		wrote, comes *Author
		tookOver     bool
		want         string
	}{
		"the default":                  {"", first, changed, false, "warning"},
		"refuse":                       {"refuse", first, changed, false, "refusal"},
		"resume":                       {"resume", first, changed, false, ""},
		"the same command":             {"refuse", first, author("b-0", "# again\npython t.py \\\n  --lr   1\n"), false, ""},
		"a change to the same unit":    {"refuse", first, author("a-0", "python t.py --lr 2"), false, ""},
		"a change after it took over":  {"refuse", first, changed, true, ""},
		"a record with no command":     {"refuse", nil, changed, false, ""},
		"a look on behalf of no job":   {"refuse", first, nil, false, ""},
		"launchers outside of any job": {"refuse", author("", "a"), author("", "b"), false, "refusal"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRoot(t, launchfile.Checkpoint{Framework: "hf", OnMismatch: c.policy})
			r.attemptBy(c.wrote, func(*Watcher) { r.write("checkpoint-5", hfSave(5, 1)) })
			r.SetAuthor(c.comes)
			var request Request
			if c.tookOver {
				request = Request{Saved: []string{r.at("checkpoint-5")}, OwnSince: r.clock.Add(time.Second)}
			}
			resolution, err := r.Resolve(request)
			got, text := "", strings.Join(resolution.Warnings, "\n")
			if _, refused := errors.AsType[MismatchError](err); refused && isUnusable(err) && resolution.Checkpoint == nil {
				got, text = "refusal", err.Error()
			} else if must(t, err); text != "" {
				got = "warning"
			}
			if got != c.want || got != "" && c.wrote == first && !strings.Contains(text, both) {
				t.Errorf("got %q (%s), want %q", got, text, c.want)
			}
		})
	}
}

func TestWhoWroteASave(t *testing.T) {
	first, second := author("a-0", "one"), author("b-0", "two")
	wrote := func(r *root, want *Author) {
		r.t.Helper()
		r.SetAuthor(second)
		for range 2 { // the first may publish it
			got, err := r.Resolve(Request{})
			must(r.t, err)
			if (got.Author == nil) != (want == nil) || want != nil && got.Author.Unit != want.Unit {
				r.t.Errorf("the author is %+v, want %+v", got.Author, want)
			}
		}
	}
	t.Run("nobody watched", func(t *testing.T) {
		r := hfRoot(t)
		r.write("checkpoint-5", hfSave(5, 1))
		wrote(r, nil)
	})
	t.Run("a file was added", func(t *testing.T) {
		r := hfRoot(t)
		r.attemptBy(first, func(*Watcher) { r.write("checkpoint-5", hfSave(5, 1)) })
		r.write("checkpoint-5", tree{"scores.txt": "1"})
		wrote(r, first)
		_, err := r.Commit(r.at("checkpoint-5"), 0)
		must(t, err)
		wrote(r, first)
	})
	t.Run("its watcher died before it was complete", func(t *testing.T) {
		r := hfRoot(t)
		r.attemptBy(first, func(*Watcher) { r.write("checkpoint-5", tree{"model.safetensors": safetensors}) })
		r.write("checkpoint-5", hfSave(5, 1))
		wrote(r, first)
	})
	t.Run("it was overwritten", func(t *testing.T) {
		r := newRoot(t, launchfile.Checkpoint{Framework: "generic", Pattern: "ckpt.pt"})
		r.attemptBy(first, func(*Watcher) { r.write("", tree{"ckpt.pt": tensors}) })
		r.attemptBy(second, func(*Watcher) {})
		wrote(r, first)
		r.attemptBy(second, func(*Watcher) { r.write("", tree{"ckpt.pt": tensors}) })
		wrote(r, second)
	})
	t.Run("a worker committed it", func(t *testing.T) {
		r := newRoot(t, launchfile.Checkpoint{Framework: "manual"})
		r.SetAuthor(first)
		_, value, _ := strings.Cut(r.Environment()[0], "=")
		worker, err := FromEnvironment(func(string) string { return value })
		must(t, err)
		r.write("checkpoint-5", tree{"state": "x"})
		_, err = worker.Commit(r.at("checkpoint-5"), 0)
		must(t, err)
		wrote(r, first)
	})
}

func TestAStoredAuthorOpens(t *testing.T) {
	r := newRoot(t, launchfile.Checkpoint{Framework: "generic", Complete: []string{"done"}})
	must(t, os.CopyFS(r.Root(), os.DirFS("../../testdata/records/author")))
	record, err := readRecord[publication](r.Store, publishedFolder, "checkpoint-20")
	must(t, err)
	if record == nil || record.Author == nil || record.Author.Unit == "" || !slices.Contains(record.Author.Command, "{{env.OUT}}") {
		t.Errorf("the record is %+v", record)
	}
}

func TestAnAuthorsCommand(t *testing.T) {
	values := Lasting(placeholder.Values{
		Scalars: map[string]string{"lr": "1", "run": "r", "unit": "r-0"}, Env: func(string) (string, bool) { return "private", true },
	})
	argv, err := values.Argv(strings.Fields("t {{lr}} {{run}} {{unit}} {{env.A}} --hub_token private --max_tokens 5 wandb.api_key=private \xff"))
	must(t, err)
	got := strings.Join(NewAuthor("", []launchfile.Command{{Argv: argv}}, []string{"more"}).Command, " ")
	hidden := Digest("private")
	if want := "t 1 {{run}} {{unit}} {{env.A}} --hub_token " + hidden + " --max_tokens 5 wandb.api_key=" + hidden + " \uFFFD more"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	long := strings.Repeat("a/file ", 100_000)
	one, two := author("", long+"1").Command, author("", long+"2").Command
	if len(strings.Join(one, " ")) > maxCommand || slices.Equal(one, two) {
		t.Errorf("long commands have %d words, and end in %s and %s", len(one), one[len(one)-1], two[len(two)-1])
	}
}

func TestContrast(t *testing.T) {
	pad := strings.Repeat("--same 1 ", 20)
	for _, c := range []struct{ ours, theirs, want string }{
		{"t --lr 1", "t --lr 2", "t --lr 1"},
		{pad + "--lr 1 --seed 0 " + pad, pad + "--lr 2 --seed 0 " + pad, "... --lr 1 --seed ..."},
		{pad + "--a 1", pad + "--a 1 --bf16", "... 1"},
		{pad + "--a 1 --bf16", pad + "--a 1", "... 1 --bf16"},
		{"t \x1b[2J", "t", `t "\x1b[2J"`},
	} {
		if got := contrast(strings.Fields(c.ours), strings.Fields(c.theirs)); got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}

func TestARestartFromZeroIsWarnedOf(t *testing.T) {
	for _, c := range []struct {
		request Request
		want    string
	}{
		{Request{}, ""},
		{Request{Worked: true}, "held no complete save"},
		{Request{Worked: true, Saved: []string{"/out/17/checkpoint-5"}}, "the last save was /out/17/checkpoint-5, but checkpoint.root is now"},
	} {
		got := strings.Join(hfRoot(t).resolves(c.request, "").Warnings, "\n")
		if !strings.Contains(got, c.want) || strings.Contains(got, "began from zero") != (c.want != "") {
			t.Errorf("%+v gave %q", c.request, got)
		}
	}
}

func TestASaveThatIsTornInPlaceIsReported(t *testing.T) {
	r := newRoot(t, launchfile.Checkpoint{Framework: "generic", Pattern: "ckpt.pt"})
	r.write("", tree{"ckpt.pt": tensors})
	last := r.attemptBy(nil, func(*Watcher) { r.write("", tree{"ckpt.pt": tensors[:40]}) })
	if !slices.Equal(last.Torn, []string{r.at("ckpt.pt")}) {
		t.Errorf("the last update is %+v", last)
	}
}

func TestAProgramThatFindsItsOwnSave(t *testing.T) {
	reads := func(answer bool) Request { return Request{ReadsResume: func() bool { return answer }} }
	for name, c := range map[string]struct {
		config  launchfile.Checkpoint
		request Request
		stops   bool
	}{
		"told nothing":           {launchfile.Checkpoint{}, reads(false), true},
		"told the root":          {launchfile.Checkpoint{ResumeArgs: []string{"--load", "{root}"}}, reads(false), true},
		"told the save":          {launchfile.Checkpoint{ResumeFlag: "--resume"}, reads(false), false},
		"told the step":          {launchfile.Checkpoint{ResumeArgs: []string{"{step}"}}, reads(false), false},
		"reads the variable":     {launchfile.Checkpoint{}, reads(true), false},
		"trusted":                {launchfile.Checkpoint{OnTorn: "skip"}, reads(false), false},
		"under the launcher":     {launchfile.Checkpoint{}, Request{}, false},
		"distrusted":             {launchfile.Checkpoint{OnTorn: "stop"}, Request{}, true},
		"latest names the whole": {launchfile.Checkpoint{Latest: "five"}, reads(false), false},
		"latest names the torn":  {launchfile.Checkpoint{Latest: "ten"}, reads(false), true},
	} {
		t.Run(name, func(t *testing.T) {
			c.config.Framework, c.config.Complete = "generic", []string{"done"}
			r := newRoot(t, c.config)
			r.write("", tree{"checkpoint-5/done": "", "checkpoint-10/state": "x", "five": "5", "ten": "10"})
			if c.stops {
				r.stops(c.request, "checkpoint-10 is torn (done is missing), and the program may load it")
			} else {
				r.resolves(c.request, "checkpoint-5", "checkpoint-10")
			}
		})
	}
	t.Run("its first save is torn", func(t *testing.T) {
		r, request := hfRoot(t), reads(false)
		r.config.ResumeFlag, request.OwnSince = "", time.Now().Add(-time.Hour)
		r.write("checkpoint-5", tree{"model.safetensors": safetensors})
		r.stops(request, "move it away, and the job starts from the beginning")
	})
	t.Run("it cannot fall back", func(t *testing.T) {
		r, request := newRoot(t, launchfile.Checkpoint{Framework: "hf"}), reads(false)
		r.write("checkpoint-5", hfSave(5, 1))
		r.write("checkpoint-10", hfSave(10, 1))
		request.Avoid = []link.Checkpoint{{Path: r.at("checkpoint-10")}}
		if got := r.resolves(request, "checkpoint-10").Warnings; len(got) != 1 || !strings.Contains(got[0], "cannot be made to fall back") {
			t.Errorf("the warnings are %q", got)
		}
	})
}
