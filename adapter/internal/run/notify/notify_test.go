package notify

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
)

func send(ctx context.Context, key plan.Notify, text string) error {
	return (&Settings{Notify: key}).Send(ctx, Message{Event: Failed, Text: text, RunID: "r"}, Mailer{})[0].Err
}

func TestAURLGetsTheMessageOnce(t *testing.T) {
	for _, c := range []struct {
		answers []int
		want    string
	}{
		{[]int{204}, ""},
		{[]int{503, 200}, ""},
		{[]int{500}, "the server answered 500"}, // it may have taken the message
		{[]int{302}, "the server answered 302"},
	} {
		var calls atomic.Int32
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			var m Message
			if err := json.NewDecoder(r.Body).Decode(&m); err != nil || m.Event != Failed || strings.Contains(m.Text, "<!channel>") {
				t.Errorf("got %+v, %v", m, err)
			}
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(c.answers[min(int(calls.Add(1)), len(c.answers))-1])
		}))
		t.Setenv("HOOK", server.URL+"/s3cret\r\n")
		err := send(t.Context(), plan.Notify{URL: "{{env.HOOK}}"}, "it printed <!channel>")
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) || int(calls.Load()) != len(c.answers) {
			t.Errorf("%v: got %v after %d calls", c.answers, err, calls.Load())
		}
		server.Close()
	}
}

func TestErrorsNameTheCauseAndNeverTheURL(t *testing.T) {
	release := make(chan struct{})
	silent := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-release }))
	defer silent.Close()
	defer close(release)
	untrusted := httptest.NewTLSServer(http.NotFoundHandler())
	defer untrusted.Close()
	for _, c := range []struct {
		key   plan.Notify
		hangs bool
		want  string
	}{
		{plan.Notify{URL: silent.URL + "/s3cret"}, true, "did not answer in time"},
		{plan.Notify{URL: untrusted.URL + "/s3cret"}, false, "certificate"},
		{plan.Notify{URL: "s3cret"}, false, "starts with https://"},
		{plan.Notify{URL: "{{env.NO_SUCH_HOOK}}"}, false, "NO_SUCH_HOOK is not set"},
		{plan.Notify{Bash: "echo cannot reach " + untrusted.URL + "/s3cret; exit 6", URL: untrusted.URL + "/s3cret"}, false, "code 6: cannot reach URL"},
		{plan.Notify{Argv: []string{"./missing"}}, false, "cannot start it"},
		{plan.Notify{Bash: "sleep 600 & wait"}, true, "did not finish in time"},
	} {
		patience := time.Minute
		if c.hangs {
			patience = 500 * time.Millisecond
		}
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		err := send(ctx, c.key, "")
		cancel()
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "s3cret") || strings.Contains(err.Error(), "127.0.0.1") {
			t.Errorf("%+v: got %v", c.key, err)
		}
	}
}

func TestClaims(t *testing.T) {
	dir := t.TempDir()
	for i, c := range []struct {
		claim func() (*Claim, error)
		want  bool
	}{
		{func() (*Claim, error) { return ClaimOnce(dir, "ended", 1) }, true},
		{func() (*Claim, error) { return ClaimOnce(dir, "ended", 1) }, false},
		{func() (*Claim, error) { return ClaimOnce(dir, "ended", 2) }, true},
		{func() (*Claim, error) { return ClaimNext(dir, Stalled, time.Hour) }, true},
		{func() (*Claim, error) { return ClaimNext(dir, Stalled, time.Hour) }, false},
		{func() (*Claim, error) { return ClaimNext(dir, Restarted, time.Hour) }, true},
		{func() (*Claim, error) { return ClaimNext(dir, Stalled, 0) }, true},
	} {
		if claim, err := c.claim(); err != nil || (claim != nil) != c.want {
			t.Errorf("claim %d: got %v, %v", i, claim, err)
		}
	}
}

func TestMailFor(t *testing.T) {
	sweep := plan.Sweep{{Name: "i", Values: []string{"a", "b"}}}
	settings := &Settings{Notify: plan.Notify{Mail: "me", Events: []string{"succeeded", "failed"}}}
	for _, c := range []struct {
		types    string
		sweep    plan.Sweep
		maxJobs  int
		settings *Settings
		want     UnitMail
	}{
		{"", nil, 5, nil, UnitMail{}},
		{"none", nil, 5, nil, UnitMail{}},
		{"BEGIN,fail", nil, 5, nil, UnitMail{Queued: "BEGIN,fail", Last: "BEGIN,fail", Ends: map[Event]string{Failed: "BEGIN,fail"}}},
		{"END", nil, 5, settings, UnitMail{Queued: "END", Last: "END", Ends: map[Event]string{Succeeded: "END", Failed: "END", Cancelled: "END"}}},
		{"END", sweep, 1, nil, UnitMail{}},
		{"END", sweep, 5, nil, UnitMail{Queued: "END", Last: NoMail}},
		{"", nil, 5, settings, UnitMail{User: "me", Queued: NoMail, Last: "FAIL", Ends: map[Event]string{Succeeded: "END", Failed: "FAIL"}}},
		{"", sweep, 5, settings, UnitMail{}},
	} {
		stage := record.Stage{Sweep: c.sweep, Recovery: plan.Recovery{MaxJobs: c.maxJobs}, Options: plan.Options{{Name: "mail-type", Value: c.types}}}
		if diff := cmp.Diff(c.want, MailFor(&record.Run{Stages: []record.Stage{stage}}, &stage, c.settings)); diff != "" {
			t.Errorf("%+v: %s", c, diff)
		}
	}
}

func TestStoredRecordsOpen(t *testing.T) {
	dir := filepath.Join("..", "..", "..", "..", "testdata", "records", "notify-v1")
	settings, err := Load(dir)
	if err != nil {
		t.Fatal(err)
	}
	want := plan.Notify{
		Events: []string{"succeeded", "failed"}, Argv: []string{"./tell.sh", "{{team}}"}, Workdir: "/home/user/work", URL: "{{env.HOOK}}",
		Mail: "me@example.org", Vars: map[string]string{"name": "train", "team": "vision"},
	}
	if diff := cmp.Diff(want, settings.Notify); diff != "" {
		t.Error(diff)
	}
	if got := Warnings(dir); len(got) != 1 || !strings.Contains(got[0], "404") {
		t.Errorf("the warnings are %q", got)
	}
}

func TestTheURLIsInNoJSON(t *testing.T) {
	dir := t.TempDir()
	if err := Save(dir, &plan.Notify{URL: "https://example.org/s3cret"}); err != nil {
		t.Fatal(err)
	}
	if text, err := os.ReadFile(filepath.Join(dir, Folder, settingsFile)); err != nil || strings.Contains(string(text), "s3cret") {
		t.Errorf("%s, %v", text, err)
	}
}
