package importer

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"dispatch-slurm/testdata/cluster"
)

// standIns take the place of the programs that the examples run.
var standIns = map[string]string{
	// python records how it was called.
	"python": `#!/bin/bash
[ "$1" != -u ] || shift
if [ "$1 $2" = "-m torch.distributed.run" ]; then shift 2; exec torchrun "$@"; fi
{
	printf '<%s>' "$@"
	echo -n " in $PWD files=$(ulimit -Sn) task=$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_MIN-$SLURM_ARRAY_TASK_MAX"
	if [ -n "$RECORD_DEVICE" ]; then
		echo -n " device=$CUDA_VISIBLE_DEVICES"
	else
		echo -n " rank=$RANK/$WORLD_SIZE local=$LOCAL_RANK/$LOCAL_WORLD_SIZE"
	fi
	for name in ${!RECORD_*}; do echo -n " $name=${!name}"; done
	echo
} >"$(mktemp "$RECORDS/XXXXXXXX")"
echo recorded
[ "${*: -1}" != --fail ]
`,
	"torchrun": `#!/bin/bash
nodes=1 procs=1 module=()
while [[ $1 == -* ]]; do
	case $1 in
	-m) module=(-m); shift; continue ;;
	--standalone) shift; continue ;;
	*=*) name=${1%%=*} value=${1#*=}; shift ;;
	*) name=$1 value=$2; shift 2 ;;
	esac
	case $name in --nnodes) nodes=$value ;; --nproc*) procs=$value ;; esac
done
for ((i = 0; i < procs; i++)); do
	RANK=$((SLURM_NODEID * procs + i)) LOCAL_RANK=$i WORLD_SIZE=$((nodes * procs)) LOCAL_WORLD_SIZE=$procs \
		python -u "${module[@]}" "$@" || exit 1
done
`,
	"uv":        "#!/bin/bash\nshift 2\nRECORD_UV=1 exec \"$@\"\n",
	"apptainer": "#!/bin/bash\nexport RECORD_CONTAINER=\"${*:1:5}\"\nshift 5\nexec \"$@\"\n",
}

// runEverywhere submits each example in a folder of its own, and returns its exit code, what its programs
// recorded, and the logs that it writes itself.
func runEverywhere(c *cluster.Cluster, all []example, submit string) map[string]string {
	var script strings.Builder
	for _, e := range all {
		c.MustRun("rm", "-rf", e.name)
		c.WriteFile(e.name+"/train.sbatch", e.script)
		c.WriteFile(e.name+"/saves/step_10/weights", "w")
		fmt.Fprintf(&script, `(cd %s; mkdir records; export RECORDS=$PWD/records PATH=$HOME/standins:$PATH
			%s %s >submit.txt 2>&1; echo "exit code $?" >code) &
`, e.name, submit, e.args)
	}
	c.Shell(script.String() + "wait")
	results := map[string]string{}
	for _, e := range all {
		results[e.name] = c.Shell("cd " + e.name + "; cat code; sort records/*; grep -c recorded *.log").Stdout
	}
	return results
}

func testEquivalence(t *testing.T, start cluster.Start) {
	c := start(t, cluster.Options{Nodes: 2})
	c.Patience = 5 * time.Minute // one command runs all the examples
	for name, text := range standIns {
		c.WriteFile("standins/"+name, text)
	}
	all := examples(t)
	original := runEverywhere(c, all, "sbatch --wait train.sbatch")
	imported := runEverywhere(c, all, "dispatch import train.sbatch >job.yaml 2>notes.txt && dispatch submit --wait job.yaml --")
	for _, e := range all {
		if !strings.Contains(original[e.name], "record") {
			t.Errorf("%s: the original recorded nothing: %s", e.name, original[e.name])
		}
		if diff := cmp.Diff(strings.Split(original[e.name], "\n"), strings.Split(imported[e.name], "\n")); diff != "" {
			t.Errorf("%s (-original +imported):\n%s\n%s", e.name, diff, c.ReadFile(e.name+"/submit.txt"))
		}
	}
}

func TestImportedJobsDoTheSame(t *testing.T) { testEquivalence(t, cluster.Fake) }
