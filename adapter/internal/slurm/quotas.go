package slurm

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// Quotas holds what accounting knows of how many jobs this user may have in the queue.
type Quotas struct {
	// Associations are the user's on one cluster.
	Associations []Association
	qos          map[string]qosLimits
}

// An Association ties the user to an account, in one partition or in all.
type Association struct {
	Account, Partition string
	// Default says that the account is the user's default.
	Default bool
	// DefaultQOS is the one of QOS that a job gets if it names none.
	DefaultQOS string
	QOS        []string
	maxSubmit  *int
}

type qosLimits struct {
	perUser, perAccount *int
	beatsPartition      bool
}

// A SubmitLimit is the most jobs that may be running or pending at once. Each element of an array counts.
type SubmitLimit struct {
	Jobs int
	// Source names the setting, as in "MaxSubmitJobsPerUser of QOS normal".
	Source string
}

// EnforcesLimits reports whether the limits in accounting have any effect.
func (c Config) EnforcesLimits() bool {
	return strings.Contains(c.Settings["AccountingStorageEnforce"], "limits")
}

// Quotas asks accounting, and not the controller, which shows a user's limits only after the first job.
func (c Client) Quotas(ctx context.Context, cluster string) (Quotas, error) {
	user := cmp.Or(os.Getenv("USER"), os.Getenv("LOGNAME"))
	if user == "" {
		return Quotas{}, errors.New("USER is not set")
	}
	// A database that is down can keep sacctmgr waiting for minutes, and its answer is never required.
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	var associations, qos string
	var group errgroup.Group
	show := func(out *string, args ...string) {
		group.Go(func() (err error) {
			*out, err = Client{}.run(ctx, "sacctmgr", append([]string{"-nP", "show"}, args...)...) // it takes no -M
			return err
		})
	}
	show(&associations, "user", "name="+user, "withassoc", "format=Cluster,DefaultAccount,Account,Partition,DefaultQOS,QOS,MaxSubmitJobs")
	show(&qos, "qos", "format=Name,Flags,MaxSubmitJobsPerUser,MaxSubmitJobsPerAccount")
	if err := group.Wait(); err != nil {
		return Quotas{}, err
	}
	return ParseQuotas(cluster, associations, qos), nil
}

// ParseQuotas reads the two answers that Quotas gets from sacctmgr.
func ParseQuotas(cluster, associations, qos string) Quotas {
	limit := func(text string) *int {
		if n, err := strconv.Atoi(text); err == nil {
			return &n
		}
		return nil
	}
	quotas := Quotas{qos: map[string]qosLimits{}}
	for _, f := range rows(qos, 4) {
		quotas.qos[f[0]] = qosLimits{limit(f[2]), limit(f[3]), strings.Contains(f[1], "OverPartQOS")}
	}
	for _, f := range rows(associations, 7) {
		if f[0] != cluster {
			continue
		}
		a := Association{Account: f[2], Partition: f[3], Default: f[1] == f[2], QOS: strings.Split(f[5], ","), maxSubmit: limit(f[6])}
		if a.DefaultQOS = cmp.Or(f[4], "normal"); f[4] == "" && len(a.QOS) == 1 {
			a.DefaultQOS = a.QOS[0]
		}
		quotas.Associations = append(quotas.Associations, a)
	}
	return quotas
}

// SubmitLimit returns the limit on a job, if there is one. account and qos are empty where the job names none.
// Limits on a whole group are left out, since what they leave depends on other people.
func (q Quotas) SubmitLimit(account, qos, partition string, rules Rules) (SubmitLimit, bool) {
	var association *Association
	for _, a := range q.Associations {
		chosen := strings.EqualFold(a.Account, account) || account == "" && a.Default
		if chosen && (a.Partition == partition || a.Partition == "" && association == nil) {
			association = &a
		}
	}
	if association == nil {
		return SubmitLimit{}, false
	}
	// Of each kind of limit, Slurm takes the first that is set.
	order := []string{rules.QOS, strings.ToLower(cmp.Or(qos, association.DefaultQOS))}
	if q.qos[order[1]].beatsPartition {
		slices.Reverse(order)
	}
	var limits []SubmitLimit
	first := func(setting string, of func(qosLimits) *int) {
		if i := slices.IndexFunc(order, func(name string) bool { return of(q.qos[name]) != nil }); i >= 0 {
			limits = append(limits, SubmitLimit{*of(q.qos[order[i]]), setting + " of QOS " + order[i]})
		}
	}
	first("MaxSubmitJobsPerUser", func(l qosLimits) *int { return l.perUser })
	first("MaxSubmitJobsPerAccount", func(l qosLimits) *int { return l.perAccount })
	switch {
	case len(limits) > 0:
		return slices.MinFunc(limits, func(a, b SubmitLimit) int { return a.Jobs - b.Jobs }), true
	case association.maxSubmit != nil:
		return SubmitLimit{*association.maxSubmit, "MaxSubmitJobs of account " + association.Account}, true
	}
	return SubmitLimit{}, false
}

// AtSubmitLimit reports that sbatch has refused a job for the number that its user has in the queue.
func AtSubmitLimit(err error) bool { return refused(err, "MaxSubmit", "GrpSubmit") }
