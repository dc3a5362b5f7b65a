package statusview

import (
	"strings"
	"time"

	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/adapter/internal/terminal"
)

// reasonWords are matched in order against the start of Slurm's reason.
var reasonWords = [][2]string{
	{"Priority", "jobs with a higher priority are ahead of it"},
	{"Resources", "it is next, and waits for nodes to become free"},
	{"DependencyNeverSatisfied", "it can never start: a job that it depends on ended the wrong way"},
	{"Dependency", "it waits for another job to end"},
	{"BeginTime", "its start time has not come"},
	{"JobHeldUser", "it is held; 'scontrol release JOB' lets it start"},
	{"JobHeldAdmin", "an administrator holds it"},
	{"JobArrayTaskLimit", "maxParallel points are running"},
	{"PartitionTimeLimit", "it can never start: it asks for more time than the partition allows"},
	{"PartitionNodeLimit", "it asks for more nodes than the partition allows or has up"},
	{"PartitionConfig", "it can never start: it asks for more than the partition has"},
	{"PartitionDown", "the partition is down"},
	{"PartitionInactive", "the partition is closed"},
	{"BadConstraints", "it can never start: no node meets its constraints"},
	{"ReqNodeNotAvail, Reserved for maintenance", "it would run into a maintenance window; a shorter time may start before that"},
	{"ReqNodeNotAvail", "nodes that it needs are down, drained or reserved"},
	{"Nodes required for job are DOWN", "nodes that it needs are down, drained or kept for a partition with a higher priority"},
	{"NodeDown", "a node that it needs is down"},
	{"Reservation", "its reservation is not available"},
	{"Licenses", "it waits for a licence"},
	{"InvalidAccount", "it can never start: its account is not valid"},
	{"InvalidQOS", "it can never start: its QOS is not valid"},
	{"AccountNotAllowed", "it can never start: its account may not use the partition"},
	{"QOSNotAllowed", "it can never start: its QOS may not be used there"},
	{"Prolog", "its nodes are being prepared"},
	{"Cleaning", "its nodes are being cleaned up"},
	{"launch failed", "Slurm could not start it on its node, and holds it; 'scontrol release JOB' tries again"},
}

// plainReason puts into words why Slurm keeps a job waiting.
func plainReason(reason, job string) string {
	if reason == "" {
		return "the scheduler has yet to look at it"
	}
	for _, known := range reasonWords {
		if strings.HasPrefix(strings.ReplaceAll(reason, "_", " "), known[0]) {
			return strings.ReplaceAll(known[1], "JOB", job)
		}
	}
	owner := "your account"
	if strings.HasPrefix(reason, "QOS") {
		owner = "its QOS"
	}
	words := "Slurm keeps it waiting"
	switch {
	case !strings.HasPrefix(reason, "QOS") && !strings.HasPrefix(reason, "Assoc") && !strings.HasPrefix(reason, "Max"):
	case strings.HasPrefix(reason, "QOSMin"):
		words = "it can never start: it asks for less than its QOS requires"
	case strings.Contains(reason, "PerJob") || strings.Contains(reason, "PerNode"):
		words = "it can never start: it asks for more than " + owner + " allows one job"
	case strings.Contains(reason, "Minutes") && !strings.Contains(reason, "Run"), strings.Contains(reason, "GrpWall"):
		words = owner + " has too little of its allocation left"
	case strings.Contains(reason, "PerUser"):
		words = "your other jobs use all that " + owner + " allows one user"
	default:
		words = owner + " is at a limit until other jobs end"
	}
	return words + " (" + reason + ")"
}

func waitingWords(job *slurm.Job) string {
	if job.State == "CONFIGURING" {
		return "its nodes are starting up"
	}
	return plainReason(job.Reason, job.ID)
}

// estimate returns when Slurm expects a pending job to start, or nil.
func estimate(job *slurm.Job, now time.Time) *time.Time {
	if wait := job.Start.Sub(now); wait <= 0 || wait >= unlimited {
		return nil
	}
	return &job.Start
}

// Waiting says why a job is pending, and for how long.
func Waiting(job *slurm.Job, now time.Time) string {
	text := waitingWords(job)
	if start := estimate(job, now); start != nil {
		text += "; Slurm expects it to start in " + terminal.Duration(start.Sub(now)) + ", at " + terminal.Clock(*start, now)
	}
	return text
}

// Doing says in one sentence what a unit is doing. For one in the queue, that is why it waits and for how long.
func Doing(unit *status.Unit, now time.Time) string {
	if job := unit.PendingJob(); job != nil && strings.HasPrefix(unit.Message, "queued") {
		return unit.Message + ": " + Waiting(job, now)
	}
	return unit.Message
}
