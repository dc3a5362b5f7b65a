package slurm

import (
	"fmt"
	"testing"
)

func TestSubmitLimit(t *testing.T) {
	quotas := ParseQuotas("c", `c|lab|lab|||normal,debug,over,shared|
c|lab|proj|gpu||free|3
c|lab|proj||debug|debug,free|9
other|lab|lab|||normal|1
`, `normal||100|
debug|DenyOnLimit|1|
free|||
part||4|
over|OverPartQOS|8|
shared||6|5
`)
	for _, c := range []struct{ account, qos, partition, partitionQOS, want string }{
		{"", "", "cpu", "", "100 MaxSubmitJobsPerUser of QOS normal"},
		{"", "Debug", "cpu", "", "1 MaxSubmitJobsPerUser of QOS debug"},
		{"", "debug", "cpu", "part", "4 MaxSubmitJobsPerUser of QOS part"},
		{"", "over", "cpu", "part", "8 MaxSubmitJobsPerUser of QOS over"},
		{"", "shared", "cpu", "", "5 MaxSubmitJobsPerAccount of QOS shared"},
		{"proj", "", "cpu", "", "1 MaxSubmitJobsPerUser of QOS debug"},
		{"proj", "free", "cpu", "", "9 MaxSubmitJobs of account proj"},
		{"proj", "", "gpu", "", "3 MaxSubmitJobs of account proj"},
		{"", "free", "cpu", "", ""},
		{"unknown", "", "cpu", "", ""},
	} {
		got := ""
		if limit, limited := quotas.SubmitLimit(c.account, c.qos, c.partition, Rules{QOS: c.partitionQOS}); limited {
			got = fmt.Sprint(limit.Jobs, " ", limit.Source)
		}
		same(t, fmt.Sprint(c), got, c.want)
	}
}

func TestSuspension(t *testing.T) {
	const turns, priority = "jobs that share a node take turns of 30 sec", "a job of higher priority suspends another"
	for _, c := range []struct {
		cluster, partition, overSubscribe string
		willing                           bool
		want                              string
	}{
		{"REQUEUE", "REQUEUE", "FORCE:4", false, ""},
		{"GANG", "GANG", "NO", false, ""},
		{"GANG", "GANG", "FORCE:2", false, turns},
		{"GANG", "OFF", "FORCE:2", false, ""},
		{"GANG", "GANG", "YES:4", false, ""},
		{"GANG", "GANG", "YES:4", true, turns},
		{"GANG,SUSPEND", "GANG,SUSPEND", "FORCE:1", false, priority},
		{"GANG,SUSPEND", "REQUEUE", "NO", false, ""},
	} {
		config := parseConfig("SchedulerTimeSlice = 30 sec\nPreemptMode = " + c.cluster)
		same(t, fmt.Sprint(c), config.Suspension(c.partition, Rules{OverSubscribe: c.overSubscribe}, c.willing), c.want)
	}
}
