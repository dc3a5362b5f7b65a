package coordinator

import (
	"slices"
	"strings"
	"testing"
	"time"

	"dispatch-slurm/launcher/internal/wire"
	"dispatch-slurm/launcher/link"
)

func TestASuspectCountsOnlyIfItsWorkersFail(t *testing.T) {
	on := func(node string, exit wire.Exit) ending { return ending{Exit: exit, node: node} }
	crash, peer := wire.Exit{Code: 1}, wire.Exit{Code: 1, Peer: true}
	stopped, starved := wire.Exit{Code: 137, Stopped: true}, wire.Exit{Code: 137, OutOfMemory: true}
	lost := []finding{{Problem: wire.Problem{Reason: link.NodeLost}, node: "a"}}
	for name, test := range map[string]struct {
		evidence evidence
		suspects string
		want     link.Reason // a GPU fault must be b's
	}{
		"the workers succeed":       {evidence{endings: []ending{on("b", wire.Exit{})}}, "b", link.Succeeded},
		"its worker crashes":        {evidence{endings: []ending{on("b", crash), on("a", peer)}}, "b", link.GPUFault},
		"among other suspects":      {evidence{endings: []ending{on("b", crash), on("a", peer)}}, "a b", link.GPUFault},
		"another node's crashes":    {evidence{endings: []ending{on("a", crash), on("b", stopped)}}, "b", link.WorkerFailed},
		"and its own loses a peer":  {evidence{endings: []ending{on("a", crash), on("b", peer)}}, "b", link.WorkerFailed},
		"the others wait in vain":   {evidence{endings: []ending{on("a", peer), on("b", stopped)}}, "b", link.GPUFault},
		"a hang":                    {evidence{hungFor: time.Minute}, "b", link.GPUFault},
		"a hang with many suspects": {evidence{hungFor: time.Minute}, "a b", link.Hung},
		"host memory runs out":      {evidence{endings: []ending{on("b", starved)}}, "b", link.OutOfMemory},
		"a stop signal":             {evidence{endings: []ending{on("b", crash)}, interrupted: true}, "b", link.Interrupted},
		"another node is lost":      {evidence{endings: []ending{on("b", peer)}, problems: lost}, "b", link.NodeLost},
	} {
		for node := range strings.FieldsSeq(test.suspects) {
			test.evidence.suspects = append(test.evidence.suspects, suspect{node: node, sign: "GPU 0 keeps reporting Xid 63"})
		}
		result, _ := test.evidence.judge()
		blamed := slices.Equal(result.BadNodes, []string{"b"}) && strings.HasPrefix(result.Message, "b: GPU 0 keeps")
		if result.Reason != test.want || blamed != (test.want == link.GPUFault) {
			t.Errorf("%s: got %+v", name, result)
		}
	}
}
