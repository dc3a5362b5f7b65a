package controller

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"dispatch-slurm/fakeslurm/internal/syntax"
)

const sacctOptions syntax.Spec = `allocations/X allusers/a clusters/M= duplicates/D endtime/E= format/o= jobs/j= name=
	noconvert noheader/n parsable/p parsable2/P starttime/S= user/u=`

func (c *controller) accountFields(k *call) []field[row] {
	named := func(name string, value func(row) string) field[row] { return field[row]{name, 0, name, value} }
	return []field[row]{
		named("JobID", func(r row) string { return r.label(k) }),
		named("JobIDRaw", func(r row) string { return strconv.Itoa(r.number()) }),
		named("JobName", func(r row) string { return r.name }),
		named("Partition", func(r row) string { return r.partition.name }),
		named("State", func(r row) string {
			if state := c.shownState(r.job); state != "COMPLETING" && state != r.state {
				return state
			} else if r.state == "CANCELLED" {
				return fmt.Sprintf("CANCELLED by %d", os.Getuid())
			}
			return r.state
		}),
		named("ExitCode", func(r row) string {
			if r.state != "FAILED" {
				return "0:0"
			}
			return r.exitCode()
		}),
		named("NodeList", func(r row) string { return cmp.Or(nodeNames(r.nodes), "None assigned") }),
		named("Submit", func(r row) string { return k.date(r.submitted, "Unknown") }),
		named("SubmitLine", func(r row) string { return r.submitLine }),
		named("Start", func(r row) string { return k.date(r.started, "Unknown") }),
		named("End", func(r row) string {
			if r.state == running {
				return "Unknown"
			}
			return k.date(r.ends, "Unknown")
		}),
		named("Elapsed", func(r row) string { return syntax.Clock(r.elapsed()) }),
		named("ElapsedRaw", func(r row) string { return fmt.Sprint(int(r.elapsed() / time.Second)) }),
		named("Timelimit", func(r row) string { return limitText(r.limit, syntax.Clock) }),
		named("Comment", func(row) string { return "" }),
		named("MaxRSS", func(row) string { return "" }),
	}
}

// sacct knows allocations only, as with -X.
func (c *controller) sacct(k *call) error {
	o, _, err := sacctOptions.ParseAll(k.Args[1:])
	switch {
	case err != nil:
		return err
	case !c.accounting():
		return k.failPlainly("Slurm accounting storage is disabled")
	case c.faults["sacct"] == "down" || !k.node.reachable():
		return fail(1, "error: slurm_persist_conn_open_without_init: failed to open persistent connection to host:login:6819: Connection refused\n"+
			"error: Problem talking to the database: Connection refused")
	}
	here, err := c.addressed(k, o)
	if err != nil {
		return err
	}
	size := ":.12 "
	if o.Has("parsable", "parsable2") {
		size = ":|"
	}
	var names []string
	for item := range strings.SplitSeq(cmp.Or(o["format"], "JobID,JobName,Partition,State,ExitCode"), ",") {
		names = append(names, strings.Split(item, "%")[0]+size)
	}
	columns, err := parseColumns(c.accountFields(k), strings.Join(names, ","), "")
	if err != nil {
		return fail(1, "error: Invalid field requested: %q", o["format"])
	}
	if o.Has("parsable2") {
		columns[len(columns)-1].suffix = ""
	}
	jobs := slices.DeleteFunc(slices.Clone(c.history), func(j *job) bool {
		return !here || c.faults["sacct"] == "late" || !c.matches(j, o) || !listed(o["jobs"], j.String(), strconv.Itoa(j.id), strconv.Itoa(j.arrayID()))
	})
	printTable(k, columns, rows(jobs, false), !o.Has("noheader"))
	return nil
}
