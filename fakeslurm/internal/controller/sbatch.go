package controller

import (
	"cmp"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"dispatch-slurm/fakeslurm/internal/syntax"
)

const sbatchOptions syntax.Spec = sharedOptions + `array/a= batch= export-file= get-user-env? ignore-pbs
	kill-on-invalid-dep= no-requeue parsable requeue wait/W wait-all-nodes= wrap=`

// sbatchVariables are the SBATCH_ variables, which beat directives, with their options.
const sbatchVariables = `ACCOUNT=account ARRAY_INX=array CLUSTERS=clusters CONSTRAINT=constraint CPUS_PER_GPU=cpus-per-gpu
	ERROR=error EXCLUSIVE=exclusive EXPORT=export GPUS=gpus GPUS_PER_NODE=gpus-per-node GPUS_PER_TASK=gpus-per-task GRES=gres
	INPUT=input JOB_NAME=job-name MEM_PER_CPU=mem-per-cpu MEM_PER_GPU=mem-per-gpu MEM_PER_NODE=mem NO_KILL=no-kill
	NO_REQUEUE=no-requeue OPEN_MODE=open-mode OUTPUT=output PARTITION=partition QOS=qos REQUEUE=requeue
	RESERVATION=reservation SIGNAL=signal TIMELIMIT=time WAIT=wait WCKEY=wckey`

func (c *controller) sbatch(k *call) error {
	options, args, err := sbatchOptions.Parse(k.Args[1:])
	submit := func(script string) error {
		defer c.record(k)
		k.script = script
		return c.submit(k, options, args)
	}
	switch {
	case err != nil:
		return fail(255, "%v", err)
	case options.Has("wrap") && len(args) > 0:
		return fail(1, "error: Script arguments not permitted with --wrap option")
	case options.Has("wrap"):
		return submit("#!/bin/sh\n# This script was created by sbatch --wrap.\n\n" + options["wrap"] + "\n")
	case len(args) == 0 || args[0] == "/dev/stdin":
		return k.readInput(submit)
	}
	path := absolute(k.Dir, args[0])
	if fd, ok := strings.CutPrefix(path, "/dev/fd/"); ok {
		path = fmt.Sprintf("/proc/%d/fd/%s", k.PID, fd)
	}
	// The file may be a pipe whose writer runs another command first.
	c.mu.Unlock()
	script, err := os.ReadFile(path)
	c.mu.Lock()
	if err != nil {
		return fail(1, "error: Unable to open file %s", args[0])
	}
	return submit(string(script))
}

func checkScript(script string) error {
	switch {
	case script == "":
		return fail(1, "error: Batch script is empty!")
	case strings.TrimSpace(script) == "":
		return fail(1, "error: Batch script contains only whitespace!")
	case !strings.HasPrefix(script, "#!"):
		return fail(1, "error: This does not look like a batch script.  The first\n"+
			"error: line must start with #! followed by the path to an interpreter.\nerror: For instance: #!/bin/sh")
	case strings.Contains(script, "\x00"):
		return fail(1, "error: The Slurm controller does not allow scripts that\nerror: contain a NULL character '\\0'.")
	case strings.Contains(script, "\r\n"):
		return fail(1, "error: Batch script contains DOS line breaks (\\r\\n)\nerror: instead of expected UNIX line breaks (\\n).")
	}
	return nil
}

// mergeOptions lays variables over directives, and the command line over both.
func mergeOptions(k *call, path string, commandLine syntax.Options) (syntax.Options, error) {
	words, err := syntax.Directives(k.script)
	if err != nil {
		return nil, fail(1, "fatal: %s: %v", path, err)
	}
	options, rest, err := sbatchOptions.Parse(words)
	if err != nil {
		return nil, fail(255, "%v", err)
	} else if len(rest) > 0 {
		return nil, fail(255, "error: Invalid directive found in batch script: %s", rest[0])
	}
	for name, value := range k.env.options("SBATCH_", sbatchVariables) {
		// A variable for one form of memory yields to a directive for another.
		if options.Has(name) || !slices.Contains(memoryOptions, name) || !options.Has(memoryOptions...) {
			options.Set(name, value)
		}
	}
	for name, value := range commandLine {
		options.Set(name, value)
	}
	return options, nil
}

// overlay lays options over those from variables. One form of memory replaces the others.
func overlay(options, stronger syntax.Options) {
	if stronger.Has(memoryOptions...) {
		for _, name := range memoryOptions {
			delete(options, name)
		}
	}
	for name, value := range stronger {
		options.Set(name, value)
	}
}

func (c *controller) submit(k *call, commandLine syntax.Options, args []string) error {
	if err := checkScript(k.script); err != nil {
		return err
	}
	path, name := "", "sbatch"
	if len(args) > 0 {
		path, name, args = args[0], filepath.Base(args[0]), args[1:]
	} else if commandLine.Has("wrap") {
		name = "wrap"
	}
	options, err := mergeOptions(k, path, commandLine)
	if err != nil {
		return err
	}
	r, err := parseRequest(k, options)
	if err != nil {
		return err
	}
	if _, err := c.addressed(k, options); err != nil {
		return err
	}
	r.script, r.args, r.requeue, r.env = k.script, args, !options.Has("no-requeue"), c.exported(k.env, options["export"], true)
	if !options.Has("job-name") {
		r.name = name
	}
	r.submitLine = strings.Join(k.Args, " ")
	if path != "" {
		r.command = absolute(k.Dir, path)
	}
	indexes, limit, refusal := c.parseArray(options)
	if !c.answers(k) {
		refusal = noController
	} else if refusal == "" {
		refusal = c.admit(k, &r)
	}
	if options.Has("test-only") {
		if refusal != "" {
			return k.failPlainly("allocation failure: %s", refusal)
		}
		c.predict(k, &r)
		return nil
	}
	if refusal = cmp.Or(refusal, c.siteRefusal(k, refusal, len(indexes))); refusal != "" {
		log.Printf("a submission from %s is refused: %s", k.host(), refusal)
		return fail(1, "error: Batch job submission failed: %s", refusal)
	}
	jobs := c.enqueue(r, indexes, limit)
	k.job = strconv.Itoa(jobs[0].arrayID())
	log.Printf("job %s (%s) is submitted from %s", k.job, r.name, k.host())
	if c.spend("sbatch-timeout") {
		return fail(1, "error: Batch job submission failed: %s", timedOut)
	}
	c.announce(k, options)
	if options.Has("wait") {
		waitFor(k, jobs)
		return errRunning
	}
	return nil
}

const timedOut = "Socket timed out on send/recv operation"

// siteRefusal applies the site's limits and the injected faults to a submission that is otherwise good.
func (c *controller) siteRefusal(k *call, refusal string, elements int) string {
	switch {
	case refusal != "":
	case c.spend("sbatch-lost"):
		return timedOut
	case len(c.queue)+max(elements, 1) > c.number("MaxJobCount"):
		return "Resource temporarily unavailable"
	case c.faults["submit-limit"] != "" && !c.spend("submit-limit"):
		k.complain("sbatch: error: QOSMaxSubmitJobPerUserLimit")
		return "Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)"
	}
	return ""
}

func (c *controller) parseArray(options syntax.Options) (indexes []int, limit int, refusal string) {
	if !options.Has("array") {
		return nil, 0, ""
	}
	ranges, most, _ := strings.Cut(options["array"], "%")
	indexes, ok := syntax.Indexes(ranges, c.number("MaxArraySize"))
	limit, err := strconv.Atoi(cmp.Or(most, "0"))
	if !ok || err != nil || limit < 0 {
		return nil, 0, "Invalid job array specification"
	}
	return indexes, limit, ""
}

func (c *controller) predict(k *call, r *request) {
	var nodes []*node
	cpus := 0
	for _, p := range c.place(r, true) {
		nodes, cpus = append(nodes, p.node), cpus+p.share.cpus
	}
	c.lastID++
	k.complain("sbatch: Job %d to start at %s using %d processors on nodes %s in partition %s",
		c.lastID, k.date(time.Now(), ""), cpus, nodeNames(nodes), r.partition.name)
}

func (c *controller) announce(k *call, options syntax.Options) {
	if banner := c.faults["banner"]; banner != "" {
		k.printf("%s\n", banner)
	}
	opening, before := "Submitted batch job ", " on cluster "
	if options.Has("parsable") {
		opening, before = "", ";"
	}
	if cluster := cmp.Or(c.faults["cluster"], options["clusters"], k.env["SLURM_CLUSTERS"]); cluster != "" {
		k.printf("%s%s%s%s\n", opening, k.job, before, cluster)
	} else if !options.Has("quiet") {
		k.printf("%s%s\n", opening, k.job)
	}
}

// waitFor ends sbatch --wait with the highest exit code of its jobs.
func waitFor(k *call, jobs []*job) {
	left, code := len(jobs), 0
	for _, j := range jobs {
		j.waiting = append(j.waiting, func() bool {
			if !j.finished() {
				return false
			}
			if code = max(code, j.status.ExitStatus()); j.status.Signaled() {
				code = max(code, 1)
			}
			if left--; left == 0 {
				k.exit(code)
			}
			return true
		})
	}
}

func (c *controller) launchBatch(j *job) {
	s := &step{job: j, id: "batch"}
	p := &part{step: s, node: j.batchHost, tasks: []*task{{}}}
	s.parts, j.steps = []*part{p}, append(j.steps, s)
	env := c.batchEnvironment(j)
	c.send(nil, p.node, func() {
		if p.over {
			return
		}
		script := filepath.Join(c.dir, "spool", fmt.Sprintf("job%05d", j.id), "slurm_script")
		files, err := j.openStreams()
		if err == nil {
			_ = os.MkdirAll(filepath.Dir(script), 0o700) // if not, the write fails
			err = os.WriteFile(script, []byte(j.script), 0o700)
		}
		if err == nil {
			err = c.launch(p, j.dir, append([]string{script}, j.args...), [][]string{env.list()}, files)
		}
		closeAll(files)
		if err != nil {
			log.Printf("cannot launch job %s: %v", j, err)
			p.over, j.status = true, 53
			c.end(j, "FAILED", "JobLaunchFailure")
		}
	})
}

// batchEnded hears that the script has ended.
func (c *controller) batchEnded(j *job, status syscall.WaitStatus) {
	j.status = status
	switch {
	case j.state != running:
	case status == 0:
		c.end(j, "COMPLETED", "None")
	case status.Signaled():
		c.end(j, "FAILED", "JobLaunchFailure")
	default:
		c.end(j, "FAILED", "NonZeroExitCode")
	}
}
