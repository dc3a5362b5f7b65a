// Package queue puts the Slurm jobs of a run into the queue and takes them out, from the login node or from a job.
package queue

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/slurm"
)

// Ticket tells a supervisor which job it is. It travels as the script's arguments.
type Ticket struct {
	RunDir string
	Turn   record.Turn
	Offset int // added to the array index
	// BackupFor is the Slurm job that has the first claim on the turn, or "".
	BackupFor string
	// Change is the one that the script comes from, or 0.
	Change int
}

func (t Ticket) args() []string {
	args := []string{"--run-dir=" + t.RunDir, "--run-turn=" + t.Turn.String()}
	if t.Offset > 0 {
		args = append(args, "--run-offset="+strconv.Itoa(t.Offset))
	}
	if t.Change > 0 {
		args = append(args, "--run-change="+strconv.Itoa(t.Change))
	}
	if t.BackupFor != "" {
		args = append(args, "--run-backup-for="+t.BackupFor)
	}
	return args
}

// ParseTicket reads a script's arguments. Without any, the ticket has no RunDir.
func ParseTicket(args []string) (Ticket, error) {
	ticket := Ticket{Turn: record.Turn{Round: 1, Number: 1}}
	for _, arg := range args {
		name, value, ok := strings.Cut(arg, "=")
		switch name {
		case "--run-dir":
			ticket.RunDir = value
		case "--run-turn":
			ticket.Turn, ok = record.ParseTurn(value)
		case "--run-backup-for":
			ticket.BackupFor = value
		case "--run-change":
			var err error
			ticket.Change, err = strconv.Atoi(value)
			ok = err == nil
		case "--run-offset":
			var err error
			ticket.Offset, err = strconv.Atoi(value)
			ok = err == nil
		default:
			ok = false
		}
		if !ok {
			return ticket, fmt.Errorf("unexpected argument %q", arg)
		}
	}
	return ticket, nil
}

// Order describes one call of sbatch for some of a stage's units.
type Order struct {
	Run   *record.Run
	Stage *record.Stage
	Turn  record.Turn
	// Submission gives the indexes and the token. For a unit's later job it holds that unit alone.
	Submission record.Submission
	// Dependency is in sbatch's syntax, or empty.
	Dependency string
	// JobName replaces the script's.
	JobName string
	Env     []string
	// BackupFor makes the job the backup of another.
	BackupFor string

	// Script stands in for the run's, which a dry run does not write.
	Script string
}

// first reports that the user's --begin, --hold and --dependency apply. They are spent once the job has started.
func (o Order) first() bool {
	return (o.Turn == record.Turn{Round: 1, Number: 1} || o.Submission.Unstarted) && o.BackupFor == ""
}

// Held reports that the job must be released, since sbatch has no option that undoes the script's --hold.
func (o Order) Held() bool {
	_, held := o.Stage.Options.Get("hold")
	return held && !o.first()
}

// Request turns the order into sbatch's arguments.
func (o Order) Request() slurm.Request {
	request := slurm.Request{
		Script: cmp.Or(o.Script, o.Run.Script(o.Stage.Name)), Directives: o.Stage.Options, Token: o.Submission.Token,
		Args: append([]string{o.Run.Binary}, Ticket{o.Run.Dir, o.Turn, o.Submission.Offset, o.BackupFor, o.Run.Change()}.args()...),
		Env:  outsideJob(o.Env),
	}
	if _, limited := o.Stage.Options.Get("export"); limited && o.Turn.Number > 1 {
		request.Env = slurm.WithDefaultsOfJob(request.Env)
	}
	add := func(name, value string) {
		request.Options = append(request.Options, plan.Option{Name: name, Value: value, HasValue: true})
	}
	if o.JobName != "" {
		add("job-name", o.JobName)
	}
	for _, term := range o.Submission.Terms {
		if term.Carried {
			add(term.Name, term.Given)
		}
	}
	if o.Submission.Array {
		indexes := slurm.ParseRanges(o.Submission.Indexes)
		for i := range indexes {
			indexes[i] -= o.Submission.Offset
		}
		array := slurm.FormatRanges(indexes)
		if o.Stage.Limited() && len(indexes) > 1 {
			array += "%" + strconv.Itoa(o.Stage.MaxParallel)
		}
		add("array", array)
	}
	if _, ok := o.Stage.Options.Get("output"); !ok {
		add("output", strings.ReplaceAll(o.Run.Dir, "%", "%%")+"/"+o.Submission.OutputPattern())
	}
	own, hasOwn := o.Stage.Options.Get("dependency")
	if o.first() && hasOwn && o.Dependency != "" {
		// Slurm cannot mix "any of" with "all of". The user's is then enough, since ours only wakes the job.
		if !strings.Contains(own+o.Dependency, "?") {
			add("dependency", own+","+o.Dependency)
		}
	} else if o.Dependency != "" || hasOwn && !o.first() {
		add("dependency", o.Dependency)
	}
	if _, ok := o.Stage.Options.Get("begin"); ok && !o.first() {
		add("begin", "now")
	}
	if len(o.Submission.Exclude) > 0 {
		add("exclude", o.ExcludeList())
	}
	return request
}

// ExcludeList returns the user's excluded nodes together with the submission's.
func (o Order) ExcludeList() string {
	own, _ := o.Stage.Options.Get("exclude")
	// Slurm reads a value with a slash as the name of a file of nodes.
	if strings.Contains(own, "/") {
		data, err := os.ReadFile(own)
		if err != nil {
			return own // Slurm says what is wrong with it
		}
		var nodes []string
		for line := range strings.Lines(string(data)) {
			line, _, _ = strings.Cut(line, "#")
			nodes = append(nodes, strings.Fields(line)...)
		}
		own = strings.Join(nodes, ",")
	}
	return strings.Trim(own+","+strings.Join(o.Submission.Exclude, ","), ",")
}

// outsideJob returns the environment less what a job of dispatch's has set, which must not leak into one that it submits.
func outsideJob(env []string) []string {
	set := []string{
		"DISPATCH_RUN", "DISPATCH_RUN_DIR", "DISPATCH_UNIT", "DISPATCH_ATTEMPT", "DISPATCH_SLURM_PROCTRACK", "DISPATCH_SUPERVISOR",
		"DISPATCH_SLURM_PATH", "DISPATCH_SLURM_CONF", "DISPATCH_SLURM_GRES",
		"DISPATCH_RESUME", "DISPATCH_CHECKPOINT", "DISPATCH_NODES", "DISPATCH_STEP", "DISPATCH_WORKDIR", "DISPATCH_COMMIT", "DISPATCH_REASON", "DISPATCH_EXIT_CODE",
		"DISPATCH_FINAL", "DISPATCH_EVENT",
	}
	// With a worker's rank, a program that is started by itself would wait for the other job's ranks.
	worker := slices.ContainsFunc(env, func(entry string) bool { return strings.HasPrefix(entry, "DISPATCH_RESUME=") })
	if worker {
		set = append(set, "RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "GROUP_RANK", "NODE_RANK", "GROUP_WORLD_SIZE",
			"ROLE_NAME", "ROLE_RANK", "ROLE_WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT", "NNODES", "NPROC_PER_NODE", "PET_NODE_RANK")
	}
	env = slices.Clone(env)
	if run := os.Getenv("DISPATCH_RUN_DIR"); run != "" {
		// An attempt's own srun, the hook for stacks and the Flight Recorder's dumps are in the run's folder.
		ours := func(path string) bool { return strings.HasPrefix(path, run+"/units/") }
		for i, entry := range env {
			name, value, _ := strings.Cut(entry, "=")
			paths := filepath.SplitList(value)
			if !slices.Contains([]string{"PATH", "PYTHONPATH", "TORCH_FR_DUMP_TEMP_FILE", "TORCH_NCCL_DEBUG_INFO_TEMP_FILE"}, name) || !slices.ContainsFunc(paths, ours) {
				continue
			}
			if paths = slices.DeleteFunc(paths, ours); len(paths) == 0 {
				set = append(set, name)
			}
			env[i] = name + "=" + strings.Join(paths, ":")
		}
	}
	return slices.DeleteFunc(env, func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(set, name) || strings.HasPrefix(name, "DISPATCH_JOB_") || worker && strings.HasPrefix(name, "TORCHELASTIC_")
	})
}

// AfterAny returns the dependency on the end of all the jobs, or "" if there are none.
func AfterAny(ids []string) string {
	if len(ids) == 0 {
		return ""
	}
	return "afterany:" + strings.Join(ids, ":")
}
