package slurm

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	"dispatch-slurm/adapter/internal/job/plan"
)

// Request is one call of sbatch.
type Request struct {
	Script     string       // path
	Directives plan.Options // those in the script
	Options    plan.Options // for the command line, where they beat the directives
	Args       []string     // the script's
	Env        []string     // the submitter's
	// Token names this submission in the job's comment. It is one word, from TokenStart on, that no other submission has.
	Token string
}

// Argv returns sbatch's arguments.
func (r Request) Argv() []string {
	argv := []string{"--parsable", "--no-requeue"}
	if r.Token != "" {
		argv = append(argv, commentFlag(r.Directives, r.Token))
	}
	for _, option := range r.Options {
		argv = append(argv, flagOf(option))
	}
	return append(append(argv, r.Script), r.Args...)
}

func flagOf(option plan.Option) string {
	if option.HasValue {
		return "--" + option.Name + "=" + option.Value
	}
	return "--" + option.Name
}

// commentFlag adds a token to the job's own comment.
func commentFlag(directives plan.Options, token string) string {
	comment, _ := directives.Get("comment")
	return "--comment=" + strings.TrimSpace(comment+" "+token)
}

// Token returns the token of the submission that made the job, if its comment has one.
// A site's plugin may have added words of its own after it.
func (j Job) Token() string {
	words := strings.FieldsFunc(j.Comment, func(r rune) bool { return strings.ContainsRune(" ,;", r) })
	for _, word := range slices.Backward(words) {
		if strings.HasPrefix(word, TokenStart) {
			return word
		}
	}
	return ""
}

// TokenStart is how every token starts.
const TokenStart = "dispatch:"

// Receipt is what sbatch said of a job that it queued.
type Receipt struct {
	ID      string
	Cluster string // set when sbatch named one
	Notes   string // the site's banners and warnings
}

// ErrUncertain marks a submission that may have been queued although Slurm has not said so.
var ErrUncertain = errors.New("the job may have been queued")

// Submit queues a job exactly once. sbatch can time out and still succeed, so the token is looked up
// before every further try. It gives up on a silent controller after patience.
func (c Client) Submit(ctx context.Context, request Request, patience time.Duration) (Receipt, error) {
	deadline := time.Now().Add(patience)
	if c.Cluster != "" {
		// Dependencies hold within one cluster, so a job that could go to several stays with the run's first.
		request.Options = append(slices.Clone(request.Options), plan.Option{Name: "clusters", Value: c.Cluster, HasValue: true})
	}
	for {
		stdout, stderr, err := execute(ctx, submitEnvironment(request.Env, request.Directives), "sbatch", request.Argv()...)
		if receipt, ok := parseReceipt(stdout); ok && err == nil {
			receipt.Notes = strings.TrimSpace(receipt.Notes + stderr)
			return receipt, nil
		}
		if err == nil {
			err = fmt.Errorf("sbatch printed no job id: %q", stdout)
		} else if errors.Is(err, exec.ErrNotFound) {
			return Receipt{}, err
		} else if !errors.Is(err, ErrUnreachable) {
			// Not every failure that sounds like a refusal is one: a site's wrapper can fail after its sbatch.
			if id, _ := c.FindToken(ctx, request.Token); id != "" {
				return Receipt{ID: id, Cluster: c.Cluster, Notes: strings.TrimSpace(stderr)}, nil
			}
			return Receipt{}, err
		}
		id, lookErr := c.awaitToken(ctx, request.Token, deadline)
		switch {
		case id != "":
			return Receipt{ID: id, Cluster: c.Cluster}, nil
		case lookErr != nil:
			return Receipt{}, fmt.Errorf("%w; %w", err, ErrUncertain)
		case !errors.Is(err, ErrUnreachable) || time.Now().After(deadline):
			return Receipt{}, err
		}
	}
}

// awaitToken returns the job that has the token. It takes two answers to say that there is none,
// since a controller that wakes up may serve the query before the submission.
func (c Client) awaitToken(ctx context.Context, token string, deadline time.Time) (string, error) {
	for answers := 0; ; {
		id, err := c.FindToken(ctx, token)
		if err == nil {
			answers++
		}
		if id != "" || answers == 2 || err != nil && time.Now().After(deadline) {
			return id, err
		}
		if !Pause(ctx, 2*time.Second) {
			return "", ctx.Err()
		}
	}
}

// FindToken returns the id of the job or array that was submitted with the token, or "".
func (c Client) FindToken(ctx context.Context, token string) (string, error) {
	jobs, err := c.Queue(ctx)
	if i := slices.IndexFunc(jobs, func(job Job) bool { return job.Token() == token }); i >= 0 && err == nil && token != "" {
		return ArrayID(jobs[i].ID), nil
	}
	return "", err
}

// parseReceipt finds the last line that is "123" or "123;cluster", or the sentence that a site's
// wrapper leaves when it drops --parsable.
func parseReceipt(stdout string) (Receipt, bool) {
	lines := slices.Collect(strings.Lines(stdout))
	for i, line := range slices.Backward(lines) {
		line = strings.TrimPrefix(strings.TrimSpace(line), "Submitted batch job ")
		id, cluster, _ := strings.Cut(strings.Replace(line, " on cluster ", ";", 1), ";")
		if id != "" && strings.Trim(id, "0123456789") == "" && !strings.Contains(cluster, " ") {
			return Receipt{ID: id, Cluster: cluster, Notes: strings.Join(slices.Delete(lines, i, i+1), "")}, true
		}
	}
	return Receipt{}, false
}

// Test asks whether Slurm would accept the request and could ever start it, and returns its estimate.
func (c Client) Test(ctx context.Context, request Request) (string, error) {
	argv := append([]string{"--test-only"}, request.Argv()...)
	_, stderr, err := execute(ctx, submitEnvironment(request.Env, request.Directives), "sbatch", argv...)
	return strings.TrimPrefix(strings.TrimSpace(stderr), "sbatch: "), err
}
