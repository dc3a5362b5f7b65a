// Package doctor checks that a site is fit for dispatch.
package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/adapter/internal/terminal"
)

// Verdict is the result of a check.
type Verdict string

// The verdicts. Only Failed keeps dispatch from working.
const (
	OK      Verdict = "ok"
	Note    Verdict = "note"
	Warning Verdict = "warning"
	Failed  Verdict = "failed"
)

// Check is one finding.
type Check struct {
	Name    string  `json:"name"`
	Verdict Verdict `json:"verdict"`
	Message string  `json:"message"`
}

// Checks are findings in the order in which they were made.
type Checks []Check

func (c *Checks) add(name string, verdict Verdict, format string, args ...any) {
	*c = append(*c, Check{name, verdict, fmt.Sprintf(format, args...)})
}

// Passed reports that no check has failed.
func (c Checks) Passed() bool {
	return !slices.ContainsFunc(c, func(check Check) bool { return check.Verdict == Failed })
}

// Show shows the findings.
func (c Checks) Show(page *terminal.Page) {
	styles := map[Verdict]terminal.Style{OK: terminal.Green, Note: terminal.Dim, Warning: terminal.Yellow, Failed: terminal.Red}
	for _, check := range c {
		page.Paragraph(styles[check.Verdict].Of(fmt.Sprintf("%-8s %-12s", check.Verdict, check.Name)), terminal.Span{Text: check.Message})
	}
}

// Site checks what can be seen from here, and changes nothing. reachable says whether Slurm answered.
func Site(ctx context.Context, home record.Home) (checks Checks, reachable bool) {
	var client slurm.Client
	config, err := client.Config(ctx)
	switch {
	case errors.Is(err, slurm.ErrUnreachable):
		checks.add("slurm", Failed, "%v", err)
	case err != nil:
		checks.add("slurm", Warning, "the site does not show its configuration (%v), so dispatch assumes Slurm's defaults", err)
	default:
		partitions, _ := client.Partitions(ctx) // without them, only KillWait is told
		var accounting error
		if config.Accounting {
			accounting = client.PingAccounting(ctx)
		}
		checks = judge(config, partitions, accounting)
		if config.EnforcesLimits() {
			quotas, err := client.Quotas(ctx, config.Cluster)
			checks.submitLimits(quotas, err, partitions)
		}
		checks.suspension(config, partitions)
		nodes, _ := client.Nodes(ctx) // a site may hide them, and --job still tries two
		checks.architecture(nodes)
	}
	reachable = !errors.Is(err, slurm.ErrUnreachable)
	missing := slices.DeleteFunc([]string{"sbatch", "srun", "squeue", "scancel", "bash"}, func(name string) bool {
		_, err := exec.LookPath(name)
		return err == nil
	})
	if len(missing) > 0 && reachable {
		checks.add("commands", Failed, "not on PATH: %s", strings.Join(missing, ", "))
	}
	checks.home(home)
	return checks, reachable
}

func judge(config slurm.Config, partitions []slurm.Partition, accounting error) Checks {
	var c Checks
	if config.Version < "22.05" {
		c.add("slurm", Warning, "%s on cluster %s; dispatch has been tested with 22.05 and later", cmp.Or(config.Version, "an unknown version"), config.Cluster)
	} else {
		c.add("slurm", OK, "%s on cluster %s", config.Version, config.Cluster)
	}

	switch config.Proctrack {
	case "cgroup":
		c.add("tracker", OK, "cgroup: no process outlives its job, and only dispatch signals the workers")
	case "linuxproc":
		c.add("tracker", Note, "linuxproc: Slurm sends TERM to every process of a job that it ends, data loaders included")
	case "":
		c.add("tracker", Warning, "unknown: a launch file with a checkpoint may need signal: {grace: 0s}")
	default:
		c.add("tracker", Note, "%s: Slurm can lose track of processes that leave their group; the launcher follows its own", config.Proctrack)
	}

	verdict, words := OK, []string{"a cancelled job has " + terminal.Duration(config.KillWait) + " to end (KillWait)"}
	for _, p := range partitions {
		if config.PreemptionEnds(p.PreemptMode) {
			allowed := time.Duration(p.GraceTime)*time.Second + config.KillWait
			if words = append(words, fmt.Sprintf("preemption in %s allows %s for a save", p.Name, terminal.Duration(allowed))); allowed < time.Minute {
				verdict = Note
			}
		}
	}
	if config.PreemptsByQOS() {
		words = append(words, "a QOS may have a GraceTime of its own")
	}
	c.add("grace", verdict, "%s", strings.Join(words, "; "))

	if config.MaxArraySize == 0 {
		c.add("arrays", Warning, "job arrays are turned off, so sweeps cannot run")
	} else {
		c.add("arrays", OK, "MaxArraySize is %d; a larger sweep is split over several arrays", config.MaxArraySize)
	}

	forgets := "Slurm forgets how a job ended after " + terminal.Duration(config.MinJobAge) + " (MinJobAge), so a job that dies without a word may show as unknown"
	switch {
	case !config.Accounting || errors.Is(accounting, slurm.ErrNoAccounting):
		c.add("accounting", Note, "off: dispatch needs none, but %s", forgets)
	case accounting != nil:
		c.add("accounting", Warning, "on, but sacct does not answer (%v); meanwhile %s", accounting, forgets)
	default:
		c.add("accounting", OK, "on, and sacct answers")
	}

	if err := config.CanShrink(); err != nil {
		c.add("shrink", Note, "%v", err)
	} else {
		c.add("shrink", OK, "a running job can give memory back")
	}
	return c
}

// writable returns the nearest folder to path that exists, and why nothing could be made in it.
func writable(path string) (existing string, err error) {
	info, err := os.Stat(path)
	if _, absent := os.Lstat(path); errors.Is(absent, os.ErrNotExist) && filepath.Dir(path) != path {
		return writable(filepath.Dir(path))
	}
	switch {
	case errors.Is(err, os.ErrNotExist):
		err = errors.New("it is a symbolic link that leads nowhere")
	case err != nil:
		err = errors.Unwrap(err)
	case !info.IsDir():
		err = unix.ENOTDIR
	default:
		err = unix.Access(path, unix.W_OK|unix.X_OK)
	}
	return path, err
}

func (c *Checks) home(home record.Home) {
	existing, err := writable(string(home))
	for _, name := range []string{"runs", "bin"} {
		if err == nil {
			existing, err = writable(home.Path(name))
		}
	}
	switch {
	case err != nil:
		c.add("home", Failed, "cannot write to %s: %v; mend that, or set DISPATCH_HOME to a folder that compute nodes share", existing, err)
	case strings.ContainsAny(string(home), "\\\n"):
		c.add("home", Failed, "Slurm cannot write output under %q, which has a backslash or a newline; set DISPATCH_HOME to another folder", home)
	case record.Home(existing).Full():
		c.add("home", Failed, "the disk under %s is full; 'dispatch clean' removes old runs", home)
	case slices.ContainsFunc([]string{"/tmp/", "/var/tmp/", "/dev/shm/"}, func(dir string) bool { return strings.HasPrefix(string(home), dir) }):
		c.add("home", Warning, "%s is in a folder that each node usually has for itself; set DISPATCH_HOME to a shared one", home)
	default:
		c.add("home", OK, "%s can be written to", home)
	}
}
