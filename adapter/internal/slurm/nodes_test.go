package slurm

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"dispatch-slurm/adapter/internal/job/plan"
)

func TestParseNodes(t *testing.T) {
	got := parseNodes("NodeName=g1 CPUAlloc=4 CPUEfctv=62 CPUTot=64 Gres=gpu:a100:4(S:0-1),gpu:a100_1g.5gb:7(S:1),shard:8 " +
		"GresUsed=gpu:a100:2(IDX:0,3),gpu:a100_1g.5gb:0(IDX:N/A),shard:0 OS=Linux 5.1 #1 SMP RealMemory=1000 AllocMem=10 MemSpecLimit=100 " +
		"State=MIXED+DRAIN Partitions=a,b Reason=bad fan, State=odd [root@1700000000] Comment=x\n" +
		"NodeName=g2 CPUTot=8 Gres=gpu:2 GresUsed=gpu:(null):1(IDX:0) State=DOWN* Partitions=a\n")
	want := []Node{
		{
			Name: "g1", Partitions: []string{"a", "b"}, States: []string{"MIXED", "DRAIN"}, Reason: "bad fan, State=odd", CPUs: 62, UsedCPUs: 4, Memory: 900, UsedMemory: 10,
			GPUs: map[string]int{"a100": 4, "a100_1g.5gb": 7}, UsedGPUs: map[string]int{"a100": 2, "a100_1g.5gb": 0},
		},
		{Name: "g2", Partitions: []string{"a"}, States: []string{"DOWN", "NOT_RESPONDING"}, CPUs: 8, GPUs: map[string]int{"": 2}, UsedGPUs: map[string]int{"": 1}},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestCanShrink(t *testing.T) {
	for site, want := range map[[2]string]bool{{"25.11.2", "Alloc,Contain"}: false, {"26.05.3", "(null)"}: false, {"26.05.3", "Alloc,Contain"}: true} {
		err := Config{Version: site[0], Settings: map[string]string{"PrologFlags": site[1]}}.CanShrink()
		if errors.Is(err, ErrCannotShrink) == want {
			t.Errorf("%v: %v", site, err)
		}
	}
}

func TestInteractiveAsksForWhatTheScriptWould(t *testing.T) {
	directives := plan.Options{{Name: "mem", Value: "2G", HasValue: true}, {Name: "exclusive"}, {Name: "array", Value: "0-9", HasValue: true}, {Name: "no-requeue"}}
	cmd := Interactive(directives, "t", []string{"SBATCH_ACCOUNT=lab", "SALLOC_TIMELIMIT=1", "SLURM_JOB_ID=4"}, true, "bash")
	if got := strings.Join(cmd.Args, " "); !strings.HasPrefix(got, "salloc --comment=t --mem=2G --exclusive srun ") || !strings.HasSuffix(got, " --pty bash") {
		t.Errorf("the command is %s", got)
	}
	if !slices.Equal(cmd.Env, []string{"SALLOC_ACCOUNT=lab", "SBATCH_ACCOUNT=lab"}) {
		t.Errorf("the environment is %q", cmd.Env)
	}
}
