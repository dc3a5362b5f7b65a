package slurm

import (
	"maps"
	"testing"
	"time"
)

func TestRequestGap(t *testing.T) {
	for parameters, want := range map[string]time.Duration{
		"": 0, "rl_refill_rate=10": 0, "enable_configless,rl_enable": time.Second / 2,
		"rl_enable,rl_refill_rate=10,rl_refill_period=2": time.Second / 5, "rl_enable,rl_refill_rate=0": time.Second / 2,
	} {
		if got := parseConfig("SlurmctldParameters = " + parameters).RequestGap(); got != want {
			t.Errorf("%q gives %s, not %s", parameters, got, want)
		}
	}
}

func TestTerms(t *testing.T) {
	got := parseTerms(keyValues("JobId=7 Account=(null) QOS=high TimeLimit=1-00:30:00 Partition=a,b MinMemoryNode=1.50G"))
	if want := (Terms{"qos": "high", "time": "1470", "partition": "a,b", "mem": "1536"}); !maps.Equal(got, want) {
		t.Errorf("got %v, not %v", got, want)
	}
	if got := parseTerms(keyValues("TimeLimit=UNLIMITED MinMemoryNode=0")); len(got) > 0 {
		t.Errorf("got %v for a job with no limits", got)
	}
}
