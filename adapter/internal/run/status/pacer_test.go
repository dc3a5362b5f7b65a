package status

import (
	"testing"
	"testing/synctest"
	"time"

	"dispatch-slurm/adapter/internal/run/record"
)

// paced is a waiting command, on a clock that the test drives. Its run has the stages of a pipeline.
type paced struct {
	pipeline
	pacer Pacer
}

// looksIn counts the looks in a stretch of time. With a job, stage a's supervisor writes it at every heartbeat.
func (p *paced) looksIn(d time.Duration, job *record.Job) (looks int) {
	for second := range int(d / time.Second) {
		if job != nil && second%15 == 0 {
			job.Updated = time.Now()
			p.must(record.Write(p.run.JobPath(record.Key{Stage: "a"}, job.Turn), job))
		}
		if p.pacer.Due() {
			looks++
			rounds, err := p.run.Rounds()
			p.must(err)
			p.pacer.Looked(&Run{Record: p.run, Rounds: rounds, Units: []*Unit{{Stage: "b", Round: 1}, {Stage: "a", Round: 1}}})
		}
		time.Sleep(time.Second)
	}
	return looks
}

func TestWaitingAsksSlurmSeldom(t *testing.T) {
	p := &paced{pipeline: newPipeline(t, "success")}
	job := &record.Job{Turn: record.Turn{Round: 1, Number: 1}}
	synctest.Test(t, func(t *testing.T) {
		p.T = t
		expect := func(when string, got, least, most int) {
			t.Helper()
			if got < least || got > most {
				t.Errorf("%s: %d looks, want %d to %d", when, got, least, most)
			}
		}
		expect("the first minute in the queue", p.looksIn(time.Minute, nil), 5, 7)
		expect("ten more minutes there", p.looksIn(10*time.Minute, nil), 8, 10)

		p.must(p.run.ClaimTurn(record.Key{Stage: "a"}, job.Turn))
		expect("while a supervisor writes", p.looksIn(5*time.Minute, job), 0, 0)
		p.must(p.run.MarkCancelled(1, record.Selection{Stage: new("b")}))
		expect("after a cancel", p.looksIn(time.Minute, job), 1, 1)
		expect("when the supervisor has died", p.looksIn(silentAfter, nil), 1, 5)

		p.looksIn(time.Minute, job)
		job.Final = &failure
		expect("when a stage has ended, and one has not", p.looksIn(3*time.Second, job), 1, 1)
		p.end(1, "b", success)
		expect("when all have ended", p.looksIn(time.Second, nil), 1, 1)
	})
}
