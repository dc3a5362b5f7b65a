package steps

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
)

// parseRoles is parse, where a name that starts with t launches, and one that starts with k is restarted.
func parseRoles(text string) [][]plan.Step {
	groups := parse(text)
	for _, group := range groups {
		for i := range group {
			switch step := &group[i]; step.Name[0] {
			case 't':
				step.Command.Argv = []string{"launch", "train"}
			case 'k':
				step.OnFailure = plan.RestartOnFailure
			}
		}
	}
	return groups
}

func placeRoles(steps, nodes string, each room, stay map[string][]string) ([][]*placed, string) {
	rooms := map[string]room{}
	for node := range strings.FieldsSeq(nodes) {
		rooms[node] = each
	}
	groups, err := place(parseRoles(steps), strings.Fields(nodes), rooms, stay)
	if err != nil {
		return nil, err.Error()
	}
	var lines []string
	for _, p := range slices.Concat(groups...) {
		words := []string{p.Name, strings.Join(p.srun.Nodes, ",")}
		if p.srun.Apart {
			words = append(words, "apart")
		}
		options := slices.DeleteFunc(slices.Clone(p.srun.Options), func(o string) bool { return o == "--mem=0" || o == "--ntasks-per-node=1" })
		lines = append(lines, strings.Join(append(words, options...), " "))
	}
	return groups, strings.Join(lines, "; ")
}

func TestPlaceRoles(t *testing.T) {
	for steps, want := range map[string]string{
		"s& N=1; t N=2":                    "s a; t b,c",
		"s&; t N=3":                        "s a; t a,b,c",
		"s& N=3 --overlap; t N=3":          "s a,b,c --overlap; t a,b,c",
		"s& --gpus=4; t --gpus=8":          "s a apart --cpus-per-task=8 --gpus=4; t b,c --gpus-per-node=4",
		"s& --gpus=2; t N=2 | t2 --gpus=2": "s a apart --cpus-per-task=4 --gpus=2; t b,c; t2 a apart --cpus-per-task=4 --gpus=2",
		"s& N=3 --gpus=3; t --gpus=9":      "s a,b,c apart --cpus-per-task=4 --gpus-per-node=1; t a,b,c apart --cpus-per-task=4 --gpus-per-node=3",
		"t --gpus=6":                       "t a,b --gpus-per-node=3",
		"s& N=1; t -c6":                    "s a; t b,c -c6",
		"t -c6 | s N=1":                    "t b,c -c6; s a",
		"s& --gpus=4; t --gpus=0 N=1 -c2":  "s a apart --cpus-per-task=8 --gpus=4; t b apart --gres=none -c2",
		// In the file's order the servers would take a node each.
		"s& N=1 --gpus=2 | s2& N=1 --gpus=2; t N=2": "s c apart --cpus-per-task=4 --gpus=2; s2 c apart --cpus-per-task=4 --gpus=2; t a,b",
		"s& N=1; t N=2; t2 N=2":                     "s a; t b,c; t2 b,c",
		"s& N=1; t N=3":                             "step t does not fit on the job's 3 nodes with 8 CPUs and 4 GPUs beside the steps that run with it: it takes whole",
		"s& --gpus=2; t --gpus=10":                  "step t does not fit",
		"t --gpus=7":                                "step t does not fit",
	} {
		if _, got := placeRoles(steps, "a b c", room{8, 4}, nil); got != want && (!strings.HasPrefix(want, "step") || !strings.HasPrefix(got, want)) {
			t.Errorf("%s:\n got %s\nwant %s", steps, got, want)
		}
	}
	if _, got := placeRoles("t -c3 | t2 -c5", "a", room{8, unlimited}, nil); got != "t a apart --gres=none -c3; t2 a apart --gres=none -c5" {
		t.Errorf("without GPUs, cpusPerTask shares a node: got %s", got)
	}
}

func TestWhoStartsAgainAfterALostNode(t *testing.T) {
	const steps = "k1& N=1; k2& N=1; k3& N=1; t N=1"
	processes := func(nodes string, stay map[string][]string) (all []*process) {
		groups, _ := placeRoles(steps, nodes, room{8, 4}, stay)
		addresses := addressesFor(groups)
		for _, p := range slices.Concat(groups...) {
			all = append(all, &process{placed: p, addresses: addresses[p.Name]})
		}
		return all
	}
	keeper := &Keeper{kept: processes("a b c d", nil)[:3]}
	for nodes, want := range map[string][]string{
		"a b c d": {"", "", ""},
		"a b c e": {"", "", ""},
		"a b d e": {"", "", "it moves to d"},
		"a c d e": {"", "it moves to d", "a step whose address it was given has moved"},
	} {
		var got []string
		for i, wanted := range processes(nodes, keeper.places(strings.Fields(nodes)))[:3] {
			got = append(got, whyNotKept(keeper.kept[i], wanted))
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("on %s: %s", nodes, diff)
		}
	}
}

func TestRemedy(t *testing.T) {
	restart := plan.Step{OnFailure: plan.RestartOnFailure, Restarts: 8}
	ignore := plan.Step{OnFailure: plan.IgnoreFailure}
	crash := record.Ending{Reason: record.WorkerFailed, ExitCode: new(1)}
	lost := record.Ending{Reason: record.NodeLost, BadNodes: []string{"a"}}
	for name, c := range map[string]struct {
		step     plan.Step
		failure  record.Ending
		restarts int
		readyFor time.Duration
		want     remedy
	}{
		"by default":        {plan.Step{}, crash, 0, 0, remedy{}},
		"the first":         {restart, crash, 0, 0, remedy{action: restartAlone, inARow: 1, delay: time.Second}},
		"the third":         {restart, crash, 2, time.Minute, remedy{action: restartAlone, inARow: 3, delay: 4 * time.Second}},
		"the last":          {restart, crash, 7, 0, remedy{action: restartAlone, inARow: 8, delay: 30 * time.Second}},
		"one too many":      {restart, crash, 8, steady - 1, remedy{why: "after 8 restarts in a row"}},
		"after a good run":  {restart, crash, 8, steady, remedy{action: restartAlone, inARow: 1, delay: time.Second}},
		"with no budget":    {plan.Step{OnFailure: plan.RestartOnFailure}, crash, 0, time.Hour, remedy{}},
		"a fatal code":      {restart, record.Ending{Reason: record.WorkerFailed, ExitCode: new(42)}, 0, 0, remedy{}},
		"a bad option":      {restart, record.Ending{Reason: record.BadConfig}, 0, 0, remedy{}},
		"a lost node":       {restart, lost, 0, 0, remedy{}},
		"ignored":           {ignore, crash, 0, 0, remedy{action: ignoreFailure}},
		"ignored, but lost": {ignore, lost, 0, 0, remedy{}},
	} {
		if got := remedyFor(c.step, c.failure, c.restarts, c.readyFor, []int{42}); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
