package queue

import (
	"context"
	"slices"

	"dispatch-slurm/adapter/internal/run/notify"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/slurm"
)

// A job that dies in its Prolog never runs a supervisor, and so leaves no standby. Where Slurm would start it again,
// it is made requeueable until its supervisor runs. Elsewhere it gets a backup: a second job for the same turn, which
// waits behind it, and which it cancels when it starts.

// hasBackups reports whether a stage's jobs may have backups. A sweep's would double its share of the queue.
func hasBackups(site record.Site, stage *record.Stage) bool {
	return site.Prolog.OnNodes && (stage.Recovery.ContinuesOn("node-lost") || stage.Recovery.ContinuesOn("preempted")) && len(stage.Sweep) == 0
}

// GuardProlog protects the order's job, which has just been queued as id, against a Prolog that fails or is preempted.
// after names jobs that a backup must wait for too. If Slurm refuses, the job goes without.
func (o Order) GuardProlog(ctx context.Context, client slurm.Client, site record.Site, id string, after ...string) {
	if site.Prolog.Requeues && client.AllowRequeue(ctx, id, true) == nil || !hasBackups(site, o.Stage) {
		return
	}
	key := record.Key{Stage: o.Stage.Name}
	o.BackupFor, o.Dependency = id, AfterAny(slices.Concat(after, []string{id}))
	o.Submission.Token = o.Run.BackupToken(key, o.Turn)
	receipt, err := client.Submit(ctx, o.Request(), 0)
	if err != nil {
		return
	}
	_ = notify.Mute(ctx, client, o.Stage, receipt.ID) // at worst, its cancel is mailed
	// A job that has started meanwhile has looked for its backup too early. One that is left does nothing.
	if turns, _ := o.Run.Turns(key); slices.Contains(turns, o.Turn) {
		_ = client.Cancel(ctx, receipt.ID)
	} else if o.Held() {
		_ = client.Release(ctx, receipt.ID)
	}
}

// CancelBackup takes the backup for a turn out of the queue, unless it is the job own. One that is left does nothing.
func CancelBackup(ctx context.Context, run *record.Run, site record.Site, key record.Key, turn record.Turn, own string) {
	if !hasBackups(site, run.Stage(key.Stage)) {
		return
	}
	var client slurm.Client
	if id, _ := client.FindToken(ctx, run.BackupToken(key, turn)); id != "" && id != own {
		_ = notify.Mute(ctx, client, run.Stage(key.Stage), id) // whoever has just queued it may not have done so yet
		_ = client.Cancel(ctx, id)
	}
}
