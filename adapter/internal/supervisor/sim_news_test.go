package supervisor

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"dispatch-slurm/adapter/internal/run/notify"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/recovery"
)

// simNews is what the user has heard. One job in two has --mail-type=END, and one hook in four hangs.
type simNews struct {
	told []notify.Event
	// mailing holds the MailType of the starts whose supervisors have set it.
	mailing map[*simJob]string
	// carried counts the mails that jobs of their own have carried.
	carried int
}

func (s *sim) mail() notify.UnitMail {
	if s.seed%2 == 1 {
		return notify.UnitMail{}
	}
	ends := map[notify.Event]string{notify.Succeeded: "END", notify.Failed: "END", notify.Cancelled: "END"}
	return notify.UnitMail{Queued: "END", Last: "END", Ends: ends}
}

// simAudience implements audience for one job.
type simAudience struct{ *simJob }

func (a simAudience) Tell(_ context.Context, e notify.Event) {
	s := a.s
	a.access("tell", func() {
		s.news.told = append(s.news.told, e)
		if e == notify.Ended && slices.ContainsFunc(s.attempts, func(t *simTask) bool { return t.alive && t.j == a.simJob }) {
			s.violate("job %s told of the end while its workers were alive", a.ID)
		}
	})
	if s.seed%4 == 3 {
		a.spend(notify.Patience)
	}
}

func (a simAudience) SetMail(_ context.Context, types string) error {
	var refusal error
	err := a.request("mail", func() {
		if !a.Running() {
			refusal = errors.New("the job has ended")
		} else if a.s.news.mailing == nil {
			a.s.news.mailing = map[*simJob]string{a.simJob: types}
		} else {
			a.s.news.mailing[a.simJob] = types
		}
	})
	return errors.Join(err, refusal)
}

func (a simAudience) MailOutcome(context.Context, notify.Event) error {
	return a.request("carrier", func() { a.s.news.carried++ })
}

// mails reports whether Slurm has mailed of the job's end. The type cannot change once that has begun.
func (j *simJob) mails() bool {
	if types, set := j.s.news.mailing[j]; set {
		return types != notify.NoMail
	}
	return j == j.s.jobs[0] && j.s.mail().Queued != ""
}

// checkNews is called when the history has ended.
func (s *sim) checkNews(jobs []record.Job) {
	last := jobs[len(jobs)-1]
	j := s.start(last)
	ended := last.Final != nil && notify.Outcome(last.Final.Reason) != ""
	if ended && j.exited && s.store.hangsUntil.IsZero() && j.disklessUntil.IsZero() && !slices.Contains(s.news.told, notify.Ended) {
		s.violate("job %s ended the unit, and told nobody", j.ID)
	}
	if restarts := s.timesTold(notify.Restarted); restarts >= max(len(s.attempts), 1)+s.unopened(jobs) {
		s.violate("%d restarts were told of, and there were %d attempts", restarts, len(s.attempts))
	}
	// Mail is true only as far as the controller can be reached.
	if s.mail().Queued == "" || !s.cluster.downUntil.IsZero() || slices.ContainsFunc(s.jobs, func(j *simJob) bool { return !j.offlineUntil.IsZero() }) {
		return
	}
	for _, job := range jobs[:len(jobs)-1] {
		// A job that Slurm ends in its first moments has had no time to turn its mail off.
		if early := s.start(job); early.exited && early.termed.IsZero() && len(early.causes) == 0 && job.Final == nil && early.mails() {
			s.violate("Slurm mailed of job %s, which handed over", job.SlurmJob)
		}
	}
	if ended && j.exited && !j.mails() && s.news.carried == 0 {
		s.violate("job %s ended the unit, and no mail says so", j.ID)
	}
	if ended && j.mails() && s.news.carried > 0 {
		s.violate("the end of job %s was mailed twice", j.ID)
	}
}

func (s *sim) timesTold(e notify.Event) int {
	return len(slices.DeleteFunc(slices.Clone(s.news.told), func(other notify.Event) bool { return other != e }))
}

// unopened counts the attempts that are on record although their supervisor died before it had opened them.
func (s *sim) unopened(jobs []record.Job) int {
	return max(len(recovery.Attempts(jobs))-len(s.attempts), 0)
}

func TestAHookThatHangsHoldsNoRestartUp(t *testing.T) {
	hangs := func(s *sim) { s.seed, s.work.Recovery.Retries = 3, 1 }
	s := scripted(t, hangs, at(10, "a worker crashes", 0))
	if want := []notify.Event{notify.Started, notify.Restarted, notify.Ended}; !slices.Equal(s.news.told, want) {
		t.Errorf("told of %v, want %v", s.news.told, want)
	}
	if len(s.attempts) != 2 || s.attempts[1].since.Sub(s.began) > 12*time.Second {
		t.Error(s.story())
	}
}

func TestAHandOverIsNeitherToldAsAnEndNorMailed(t *testing.T) {
	short := func(s *sim) { s.needed, s.timeLimit, s.work.Recovery.MaxJobs = 150*time.Second, 2*time.Minute, 5 }
	s := scripted(t, short)
	if s.timesTold(notify.Ended) != 1 || s.jobs[0].mails() || !s.jobs[1].mails() || s.jobs[2].mails() || s.news.carried > 0 {
		t.Errorf("%+v\n%s", s.news, s.story())
	}
}
