package importer

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"dispatch-slurm/adapter/internal/job/jobfile"
	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/job/sbatchopt"
	"dispatch-slurm/launcher/placeholder"
	"dispatch-slurm/launcher/yamlfile"
)

func planOf(t testing.TB, result *Result) plan.Stage {
	t.Helper()
	job, err := jobfile.LoadText("job.yaml", []byte(result.Job))
	if err != nil {
		t.Fatalf("%v\n%s", err, result.Job)
	}
	return job.Stages[0]
}

// check imports a script, and requires each of wants in its job file or notes, or not if it starts with !.
func check(t *testing.T, script string, wants ...string) *Result {
	t.Helper()
	return checkWith(t, script, Checkpoint{}, wants...)
}

// checkWith is check with what the user says of checkpoints. The commented section does not count as being in the job
// file, and a python that is looked up reads as plain python.
func checkWith(t *testing.T, script string, wanted Checkpoint, wants ...string) *Result {
	t.Helper()
	result, err := Import("train.sbatch", []byte(script), wanted)
	if err != nil {
		t.Fatalf("%v\n%s", err, script)
	}
	job := strings.ReplaceAll(pattern(`(?m)^ *TORCHRUN_PYTHON=.*\n`).ReplaceAllString(result.Job, ""), "${TORCHRUN_PYTHON:-python}", "python")
	all := job + notesOf(result)
	job, _, _ = strings.Cut(job, "# To protect the job")
	for _, want := range wants {
		if text, absent := strings.CutPrefix(want, "!"); absent && strings.Contains(job, text) || !absent && !strings.Contains(all, text) {
			t.Errorf("%s\nwant %q in:\n%s", script, want, all)
		}
	}
	if strings.Contains(all, "BATCH_MARKER") {
		t.Errorf("%s\na marker shows in:\n%s", script, all)
	}
	return result
}

func TestDirectives(t *testing.T) {
	for header, wants := range map[string][]string{
		"-N 2 -c4 --part gpu --exclusive":            {"  nodes: 2\n  cpusPerTask: 4\n  partition: gpu\n  exclusive: true\n"},
		"--time=1 # old\n#SBATCH --time=2":           {"  # old\n  time: 2\n", "2: dropped: --time=1 gives way to line 3"},
		"--nodes=2-4 --time=10:00:00 --time-min=90":  {"resources:\n  nodes: 2-4\n", "  timeMin: "},
		"--nodes=2-4 --ntasks=8 --site-tier gold -H": {"sbatch:\n  - --nodes=2-4\n  - --site-tier=gold\n  - --hold\n"},
		"--gres=gpu:4 --gpus-per-node=4":             {"sbatch:\n  - --gres=gpu:4\n  - --gpus-per-node=4\n"},
		"-A <your account> -N <nodes>":               {`- "--account=<your account>"`, `- "--nodes=<nodes>"`, "--account has <your account>"},
		"--nodes={{ nodes }}":                        {`- "--nodes={{ nodes }}"`, "kept for you to replace"},
		"<more options> -N2":                         {"nodes: 2", "<more options> is a blank"},
		"--mem=0 --partition=":                       {"  mem: 0\n", "- --partition=\n"},
		"--requeue":                                  {"recovery:\n  maxJobs: 20\n"},
		"--requeue --no-requeue":                     {"!recovery"},
		"--no-requeue --requeue":                     {"maxJobs: 20"},
		"--wait --open-mode=truncate -o out.txt":     {"!wait", "dropped: --wait", "out.txt is now appended to"},
		"--chdir=/ -o a.log":                         {"workdir: /\n"},
		"--chdir=/no/such -o a.log":                  {"!workdir", "cd -- /no/such || exit", "output: /no/such/a.log"},
		"--array=0-9%3 -o %A_%a.log":                 {"task: {range: 0-9}\nmaxParallel: 3", `output: "%A_%a.log"`},
		"--array=7,2,2-3":                            {"task: [2, 3, 7]"},
		"--array=4":                                  {"task: [4]"},
		"--signal=B:10@90":                           {"signal:\n  name: USR1\n  grace: 90s\n", "USR1 now also reaches"},
		"--signal=SIGUSR1@90":                        {"signal:\n  name: USR1\n  grace: 90s\n", "!--signal"},
		"--signal=B:TERM@600 -t5":                    {"--signal cannot be kept"},
		`-J "a {{run}} #1"`:                          {`name: "a {{{{nothing}}run}} #1"`},
		"--array=1-3 -d aftercorr:7":                 {"aftercorr pairs them"},
		"--export=NONE":                              {"in spite of --export=NONE"},
		"-N1":                                        {"name: train\n", "continueOn: [preempted, node-lost]"},
		"-o %x.log":                                  {"name: train.sbatch\n"},
		"-i 'a b' -x ./bad":                          {"exec <'a b' || exit\n", "exclude: ./bad", "!--input"},
		`--export=ALL,OPTS="-x -y"`:                  {`- "--export='ALL,OPTS=-x -y'"`},
		`--comment="'a'"`:                            {`- "--comment=\"'a'\""`},
		"-N1\n#PBS -l walltime=1":                    {"3: warning: sbatch also obeys #PBS"},
	} {
		check(t, "#!/bin/bash\n#SBATCH "+header+"\nsrun hostname\n", wants...)
	}
}

func TestFormsOfOneScript(t *testing.T) {
	const body = "#SBATCH -N 1 # one\nmodule load x\ntorchrun --nproc_per_node=2 \\\n  a.py\n"
	want := mustImport(t, "#!/bin/bash\n"+body).Job
	inUTF16 := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune("#!/bin/bash\n" + body)) {
		inUTF16 = append(inUTF16, byte(unit), byte(unit>>8))
	}
	for _, script := range []string{
		body, "# !/bin/bash\n" + body, "#! /usr/bin/env bash\n" + body, "\n\n#!/bin/bash\n" + body, "!#/bin/bash\n" + body, "#!/bin/sh\n" + body,
		"\ufeff#!/bin/bash\n" + body, "#!/bin/bash\n" + strings.TrimSuffix(body, "\n"), string(inUTF16),
		strings.ReplaceAll("#!/bin/bash\n"+body, "\n", "\r\n"), strings.ReplaceAll("#!/bin/bash\n"+body, "\n", "\r"),
	} {
		if got := mustImport(t, script).Job; got != want {
			t.Errorf("%q gave:\n%s\nwant:\n%s", script, got, want)
		}
	}
	check(t, "#!/bin/bash -l\n"+body, "source /etc/profile", "launch:")
	check(t, "#!/bin/bash -lx\nhostname\n", "source /etc/profile", "set -x\n")
	check(t, "#!/bin/zsh -l\nprint ${(U)x}\n", `command: [/bin/zsh, -l, -c, "print ${(U)x}\n", train]`)
}

func TestErrors(t *testing.T) {
	for script, want := range map[string]string{
		"":                                "1:1: the script has no command",
		"#!/bin/bash\ntrue\nif true\n":    "3:1: this is not valid bash",
		"#!/bin/bash\n\ncd <your dir>\n":  "3:1: this is not valid bash",
		"#SBATCH -N1\n#SBATCH hetjob\nx":  `2:1: "hetjob" makes this a heterogeneous job`,
		"#SBATCH -J a b\nx":               "1:1: sbatch refuses this directive",
		"#SBATCH --array=<n>\nx":          "is not a list of indexes",
		"#SBATCH --array=0-9%<n>\nx":      "no number after its %",
		"\n#SBATCH --export-file=3\nx":    "2:1: cannot write this script",
		"#SBATCH -i in.%a\nx":             "--input with a pattern",
		"#SBATCH --array=0-999999\nx":     "between 1 and 100000",
		"#!/usr/bin/env python3\nprint()": "this is a script for python3",
		"#!/bin/bash\necho caf\xe9\n":     "2:1: this line has a NUL byte, or is not UTF-8",
		"\x1b[1m#SBATCH -N2\nx":           `the invisible "\x1b[1m"`,
		strings.Repeat("true\n", 1<<18):   "larger than the limit",
	} {
		if _, err := Import("a.sh", []byte(script), Checkpoint{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: got %v, want %q", script, err, want)
		}
	}
}

const (
	twoNodes = "#!/bin/bash\n#SBATCH -N2 --gres=gpu:4\n"
	run      = "srun torchrun --nnodes=2 "
	newest   = "LAST=$(ls -d out/checkpoint-* | sort -V | tail -1)\n"
)

func TestLifts(t *testing.T) {
	for body, wants := range map[string][]string{
		"srun /env/bin/torchrun --nnodes 2 --nproc gpu -m a":                 {"command: [/env/bin/python, -m, a]", "!procsPerNode"},
		"srun -N2 -n2 -l --gres=gpu:4 torchrun --nnodes=1:4 --no-python ./a": {"command: [./a]", "no longer elastic"},
		"srun python3 -m torch.distributed.launch --use_env --nnodes=2 a.py": {"command: [python3, a.py]"},
		"N=${N:-2}\nsrun torchrun --nnodes=$N a.py":                          {"${N:-2} is taken at its default"},
		"G=$(nvidia-smi -L | wc -l)\n" + run + "--nproc_per_node=$G a.py":    {`procsPerNode: "{{env.G}}"`, "G=$(nvidia-smi"},
		"A=1\nC=\"torchrun --nnodes=2 a.py $A\"\nA=2\nsrun $C $A":            {"A=1\n  BATCH_A=$A\n  A=2\n", "a.py $BATCH_A $A"},
		"C=\"torchrun --nnodes=2\"\nC+=' a.py'\nC=\"$C '*'\"\nsrun $C":       {`a.py "'"*"'"`},
		run + "a.py --seed $RANDOM $RANDOM":                                  {"--seed $BATCH_RANDOM $BATCH_RANDOM_2"},
		"A=(\"b\"=$c 'd'=e)\n" + run + `a.py "${A[@]}"`:                      {`A=("b"=$c 'd'=e)`},
		run + "a.py &\npython b.py $!\nwait":                                 {"launch train &\n  python b.py $!\n  wait\n"},
		"{\n" + run + "a.py\n} >log":                                         {"{\n  launch train\n  } >log\n"},
		"srun python3 `which torchrun` --nnodes=2 a.py":                      {"command: [python3, a.py]"},
		"f=$1\n" + run + "a.py":                                              {"exec python a.py\n"},
		"P=1234\n" + run + "--master_port=$P a.py --port $P":                 {"P=1234"},
		"export MASTER_PORT=1\n./notify.sh\n" + run + "a.py":                 {"MASTER_PORT=1"},
		"P=$(touch x)\n" + run + "--master_port=$P a.py":                     {"touch x"},
		"NCCL_DEBUG=INFO\n" + run + "a.py":                                   {"libraries may now obey NCCL_DEBUG"},
		"set -e\n" + run + "a.py\nrm -r data":                                {"!teardown", "launch train\n  rm -r data"},
		run + "a.py >log 2>&1 || echo failed":                                {"launch train >log 2>&1 || echo failed"},
		"if " + run + "a.py; then echo fine; fi":                             {"if launch train; then echo fine; fi"},
		"[ -d /x ] && R=--auto-resume=1\nsrun $R torchrun --nnodes=2 a.py":   {"dropped: srun's $R"},

		run + "a.py --a 1 \\\n  # --b 2 \\\n  --c 3":                       {`python a.py --a 1 "$@"`, "5: warning: the comment above ends its command"},
		run + "a.py --a 1 # old \\\n  --c 3":                               {`python a.py --a 1 "$@"`, "4: warning: the comment above"},
		"A=1 # old \\\necho\n" + run + "a.py $A":                           {"  A=1 # old \\\n  echo\n"},
		"if true; then\nls \\\n# -l \\\nfi\n" + run + "a.py":               {`python a.py "$@"`},
		run + "a.py 'x\n# y \\\nz' `# why` \\\n --c":                       {"# y \\", "--c"},
		run + "a.py \\\n\necho end":                                        {"teardown: |\n  echo end\n"},
		"set -u\nA=1\n" + run + "a.py $A $OUT/x ${B:-}\nrm $C":             {"  : $OUT  #", "!: $A", "!: ${B", "esac\n  set -u\n  rm $C"},
		"set -euo pipefail\n" + run + "a.py\nrm $C":                        {"command: |\n  set -u\n  launch train\n  rm $C"},
		"set -o nounset\n" + run + "a.py >$LOG/a":                          {"  set -u\n  launch train >$LOG/a"},
		"set -u\nset +u\n" + run + "a.py $OUT\nrm $C":                      {"!: $OUT", "esac\n  rm $C"},
		"set -u\nC=\"torchrun --nnodes=2 a.py $OUT\"\nsrun bash -c \"$C\"": {"  : $OUT  #"},
		"C=\"torchrun --nnodes=2 a.py $OUT\"\nset -u\nsrun $C":             {"!: $OUT"},
		"EPOCHS=3\n" + run + "a.py $EPOCHS":                                {"!BATCH_"},
		run + `"$@"`:                                                       {"must start with the program"},

		run + "a.py || exit 1\nrm -r data":                                         {"!teardown", "launch train || exit 1\n  rm -r data"},
		run + "a.py || { notify; exit 3; }":                                        {"  set +e\n  launch train ||"},
		"check() { [ $? = 0 ] || exit; }\n" + run + "a.py\ncheck":                  {"!teardown", "launch train\n  check"},
		run + "a.py\nsbatch next.sh":                                               {"!teardown"},
		run + "a.py\nrm -r out":                                                    {"teardown: |\n  # A time limit", "esac\n  rm -r out"},
		"set -o pipefail\n" + run + "a.py\na | b && c":                             {"esac\n  set -o pipefail\n"},
		"trap notify ERR\n" + run + "a.py":                                         {"!setup", "trap notify ERR\n  launch train"},
		"watch &\ntrap 'kill $!' EXIT\n" + run + "a.py":                            {"!setup"},
		"watch &\n" + run + "a.py\nkill %1":                                        {"!setup", "launch train\n  kill %1"},
		"[ $STRICT ] && set -e\n" + run + "a.py\nrm -r data":                       {"!teardown"},
		"prepare &\n" + run + "a.py &\nwait":                                       {"launch train &\n  wait\n"},
		"export SLURM_CPU_BIND=none\n" + run + "a.py":                              {"get the script's SLURM_CPU_BIND"},
		"K=SLURM_NTASKS\n" + run + "a.py ${!K}":                                    {"BATCH_VALUE=${!K}"},
		"P=~bob/env\nsrun $P/bin/torchrun --nnodes=2 a.py":                         {"exec $P/bin/python"},
		"[ $FRESH ] && rm -rf out\n" + newest + run + "a.py ${LAST:+--from $LAST}": {"3: warning: this runs again"},
		"shift\n" + run + "a.py | tee $1":                                          {"!setup"},
		"echo $MASTER_PORT >& port\n" + run + "--master_port=$MASTER_PORT a.py":    {">& port"},
		"srun -lN2 torchrun --nnodes=2 a.py":                                       {"srun's --label"},

		`C="torchrun --nnodes=2 a.py $PWD"; cd /x; srun $C`:                          {"BATCH_PWD=$PWD\n  cd /x", "a.py $BATCH_PWD"},
		`f() { A=2; }; A=1; C="torchrun --nnodes=2 a.py $A"; f; srun $C`:             {"a.py $BATCH_A"},
		`C="torchrun --nnodes=2 a.py $CONDA_PREFIX"; conda activate b; srun $C`:      {"a.py $BATCH_CONDA_PREFIX"},
		`srun bash -c "cd sub && torchrun --nnodes=2 a.py $PWD"`:                     {"cd sub\n      exec python a.py $BATCH_PWD"},
		`A=1; srun bash -c "export A=2; torchrun --nnodes=2 a.py $A"`:                {"a.py $BATCH_A"},
		`A=1; srun apptainer exec --env A=2 i bash -c "torchrun --nnodes=2 a.py $A"`: {"a.py $BATCH_A"},
		`srun bash -ec 'cd a; torchrun --nnodes=2 a.py'`:                             {"cd a\n", "!set +e"},
		`srun bash -c '[ -d a ] && cd a; cd b && torchrun --nnodes=2 a.py'`:          {"set +e +o pipefail\n      [ -d a ] && cd a\n      cd b || exit\n"},
		"G=4\nsource site.sh\n" + run + "--nproc_per_node=$G a.py":                   {"if this line changes G,"},

		"export NUM_HEADS=16 HEAD_DIM=8\nexport HEAD_NODE=a\n" + run + "--rdzv_id=$NUM_HEADS$HEAD_DIM$HEAD_NODE a.py": {"export NUM_HEADS=16", "!HEAD_NODE"},
		"set +o allexport\nO=o\n[ -f done ] && exit 0\n" + run + "a.py $O $RANDOM":                                    {"export BATCH_RANDOM O  #"},
		"source env.sh\nO=o\nif true; then\n" + run + "a.py $O\nfi":                                                   {"export O  # for the workers, even after a set +a\n  launch train"},
		"srun bash -c 'mkdir -p /tmp/c && torchrun --nnodes=2 a.py'":                                                  {"mkdir -p /tmp/c\n"},
		"srun ~/env/bin/torchrun --nnodes=2 a.py":                                                                     {"the workers run $HOME/env/bin/python"},

		newest + `if [ -n "$LAST" ] && (( RESUME )); then R="--from $LAST"; fi; ` + run + "a.py $R":                       {"!checkpoint:"},
		newest + `if [ -n "$LAST" ]; then case $M in on) R="--from $LAST";; esac; fi; ` + run + "a.py $R":                 {"!checkpoint:"},
		newest + `[ -n "$LAST" ] && ! [ -d $LAST ] && R="--from $LAST"; ` + run + "a.py $R":                               {"!checkpoint:"},
		newest + `[ -n "$LAST" ] && R="--from $LAST" || echo fresh; ` + run + "a.py $R":                                   {"resumeFlag: --from"},
		newest + `if [ -n "$LAST" ] && [ "$RESUME" = 1 ]; then R="--from $LAST"; fi; ` + run + "a.py $R":                  {"!checkpoint:"},
		newest + `[[ -n $LAST && -f $LAST/done ]] && R="--from $LAST"; ` + run + "a.py $R":                                {"!checkpoint:"},
		newest + `[[ -n $LAST && -d $LAST ]] && R="--from $LAST"; ` + run + "a.py $R":                                     {"resumeFlag: --from", "only saves named checkpoint-{step} count"},
		"LAST=$(ls -t out/epoch*.ckpt | head -1)\n" + run + "a.py ${LAST:+--from $LAST}":                                  {`pattern: "epoch*.ckpt"`},
		newest + "cd sub\n" + run + "a.py ${LAST:+--from $LAST}":                                                          {"!checkpoint:", "may be another"},
		"O=/o; [ -f $O/done ] && exit 0\n" + strings.Replace(newest, "out", "$O", 1) + run + "a.py ${LAST:+--from $LAST}": {"root: /o\n"},
		"[ -f done ] && exit 0\n" + strings.Replace(newest, "out", "$1", 1) + run + "a.py ${LAST:+--from $LAST}":          {"!checkpoint:", "only once the command runs"},
		newest + run + "a.py ${LAST:+--resume_from_checkpoint $LAST} --per_device_train_batch_size 1":                     {"root: out\n    framework: hf\n", "!LAST"},
		newest + "[[ -n $LAST ]] && R=(--from \"$LAST\")\n" + run + `a.py "${R[@]}"`:                                      {`exec python a.py "$@"`, "resumeFlag: --from\n"},
		newest + run + "a.py ${LAST:+--from $LAST} data":                                                                  {`${DISPATCH_RESUME:+--from "$DISPATCH_RESUME"}`, `data "$@"`, "!resumeFlag"},
		newest + run + "a.py --from $LAST":                                                                                {"!checkpoint:", "the search for a checkpoint stays"},
		newest + "rm -r $LAST/tmp\n" + run + "a.py ${LAST:+--from $LAST}":                                                 {"!checkpoint:", "other lines use its result"},
		newest + "if [ -z \"$LAST\" ]; then R=\"--from $LAST\"; fi\n" + run + "a.py $R":                                   {"!checkpoint:"},
	} {
		if result := check(t, twoNodes+body, wants...); !result.Lifted {
			t.Errorf("%s\nlifted is %v:\n%s", body, result.Lifted, notesOf(result))
		}
	}
	check(t, twoNodes+"srun $SRUN_ARGS torchrun --nnodes=$(cat n) a.py", "which the script never sets", `[ "$BATCH_VALUE" = "$SLURM_JOB_NUM_NODES" ] ||`)
	check(t, twoNodes+`srun bash -c 'torchrun --nnodes=2 --nproc-per-node=$SLURM_GPUS_ON_NODE --rdzv_conf=is_host=$(((SLURM_NODEID)) && echo 0 || echo 1) a.py'`,
		`exec python a.py "$@"`, "!procsPerNode")
	check(t, twoNodes+"srun --gres=gpu:$TYPE:$SLURM_GPUS_ON_NODE torchrun --nnodes=2 a.py", "launch:")
	check(t, "#SBATCH -n8\ntorchrun --standalone a.py", "  nodes: 1\n  ntasks: 8\n", "now asks for one node")
	for _, devices := range []string{"${CUDA_VISIBLE_DEVICES//,/ }", `$(echo "$CUDA_VISIBLE_DEVICES" | tr ',' ' ')`, `$(nvidia-smi -L | grep -o 'MIG-[^)]*')`} {
		check(t, "for d in "+devices+"; do\n  export CUDA_VISIBLE_DEVICES=$d\n  python a.py $d &\ndone\nwait\n",
			"      d=$CUDA_VISIBLE_DEVICES\n      exec python a.py $d\n    runner: perDevice\n")
	}
	check(t, "for d in ${CUDA_VISIBLE_DEVICES//,/ }; do\nMY_CUDA_VISIBLE_DEVICES=$d CUDA_VISIBLE_DEVICES=$d a SLURM_GPUS=$SLURM_GPUS ${SLURM_GPUS_ON_NODE} $((SLURM_GPUS)) &\ndone; wait",
		"MY_CUDA_VISIBLE_DEVICES=$d  exec a SLURM_GPUS=$BATCH_SLURM_GPUS ${BATCH_SLURM_GPUS_ON_NODE} $((BATCH_SLURM_GPUS))")
	check(t, "CUDA_VISIBLE_DEVICES=1\ntorchrun a.py", `export CUDA_VISIBLE_DEVICES="$BATCH_CUDA_VISIBLE_DEVICES"`)
}

func TestOnlyALastingFolderBecomesTheRoot(t *testing.T) {
	const rest = "\nLAST=$(ls -d $O/checkpoint-* | sort -V | tail -1)\ntorchrun a.py ${LAST:+--from $LAST}"
	for _, start := range []string{
		"O=out/$(date +%F_%H%M)", "T=`date +%s`; O=${O:-out/$T}", "O=$(mktemp -d)", "O=o$RANDOM", "O=o$$", "O=o$SLURM_ARRAY_JOB_ID", "O=o$SLURM_JOB_ID",
		"printf -v O '%(%F)T'", "O=o; cd /scratch/$SLURM_JOB_ID", "O=$PWD/o; O=$O/$(uuidgen)",
	} {
		check(t, start+rest, "!checkpoint:", "!maxJobs", "may be another in each Slurm job")
	}
	for _, start := range []string{"T=$(date); O=out/$(whoami)", "O=o$SLURM_ARRAY_TASK_ID", "cd $SLURM_SUBMIT_DIR; O=$(pwd)/o", "cd $TMPDIR; O=/o", "O=~bob/o"} {
		check(t, start+rest, `root: "{{env.O}}"`)
	}
	check(t, strings.Replace(rest, "$O", "~bob/out", 1), "!checkpoint:", "in a user's home")
}

func TestTraps(t *testing.T) {
	const (
		launch = "\ntorchrun a.py \"$@\" &\nPID=$!\nwait $PID\n"
		early  = "#SBATCH --signal=B:USR1@300\n"
		usr1   = "signal:\n  name: USR1\n"
	)
	for start, wants := range map[string][]string{
		"#SBATCH --requeue\ntrap 'kill -USR1 $PID; wait $PID' TERM":          {usr1, "!grace"},
		"trap 'kill -INT $PID' INT; trap 'kill $PID' TERM":                   {"!signal:"},
		early + "trap 'kill -10 $PID' 10":                                    {usr1},
		early + "trap 'kill -s sigusr1 $PID; sleep 9; kill -9 $PID' SIGUSR1": {usr1},
		early + "trap 'pkill -f -USR1 a.py' USR1":                            {usr1},
		early + "trap 'scancel --signal=USR1 ${SLURM_JOB_ID}' USR1":          {usr1},
		early + "trap 'kill -USR1 $PID' USR1; trap 'kill -TERM $PID' TERM":   {usr1},
		early + "trap 'kill -USR2 $PID' USR1; trap 'pkill -P $$' USR1":       {"name: TERM"},
		early + `trap 'scontrol requeue "$SLURM_JOB_ID"' USR1`:               {"maxJobs: 20"},
		early + `f() { sbatch "$0" "$@"; }; trap 'f "$@"' USR1`:              {"maxJobs: 20"},
	} {
		check(t, start+launch, append(wants, "!trap")...)
	}
	for start, why := range map[string]string{
		"trap 'sbatch $0 --resume' USR1":                           "with other options",
		"trap 'sbatch --export=ALL,RESUME=1 $0' USR1":              "with other options",
		"f() { export RESUME=1; sbatch $0; }; trap f USR1":         "with other options",
		"trap 'scancel $SERVER_JOB' TERM":                          "cancels a job",
		"trap 'scancel -s USR1 $SERVER_JOB' TERM":                  "cancels a job",
		"trap 'scontrol release $NEXT' TERM":                       "does more than requeue",
		"trap 'kill -$SIGNAL $PID' TERM":                           "not known",
		"trap 'kill -USR1 $PID; sleep 60; kill $PID' TERM":         "several signals",
		"serve & S=$!; trap 'kill -USR1 $S' TERM":                  "started before the launch",
		"trap 'kill -USR1 $PID' USR1; trap 'kill -TERM $PID' TERM": "no --signal says which",
	} {
		check(t, start+launch, why, "!launch:", "!maxJobs")
	}
	check(t, early+"torchrun a.py &\ntrap \"kill -USR1 $!\" USR1\nwait", "while the launch runs", "!launch:", usr1)
}

func TestArgumentsReachTheWorkersThroughBash(t *testing.T) {
	const passes, shifts = `launch train -- "$@"`, "set -e\nshift\n"
	const devices = "for d in ${CUDA_VISIBLE_DEVICES//,/ }; do CUDA_VISIBLE_DEVICES=$d a $1 & done; wait\n"
	for script, wants := range map[string][]string{
		`torchrun a.py "$@"`:                               {`python a.py "$@"`, "!launch train"},
		`torchrun a.py "$@" | tee log`:                     {`python a.py "$@"`, passes + " | tee log"},
		`torchrun a.py $@ --last >log`:                     {"a.py $@ --last", passes + " >log"},
		`if true; then torchrun a.py "$@"; fi`:             {`python a.py "$@"`, passes + "; fi"},
		`srun bash -c 'torchrun a.py "$@"' - "$@" || exit`: {passes + " || exit"},
		shifts + "torchrun a.py \"$@\"\nrm x":              {"shift 1  #", passes + "\n  rm x"},
		shifts + "torchrun a.py \"$@\"\nrm $1":             {"!shift 1", passes + "\n  rm $1"},
		shifts + `torchrun a.py "$@"`:                      {"shift 1  #", "!launch train"},
		devices + "exit $?":                                {passes + "\n"},
		"torchrun a.py $1 | tee log":                       {"launch train | tee log"},
	} {
		check(t, script, wants...)
	}
}

func TestScriptsThatRunInAContainer(t *testing.T) {
	for _, option := range []string{"--container-image", "--container-name", "--container", "--environment"} {
		header, warned := "#SBATCH -N1\n#SBATCH "+option+"=x\n", "2: warning: "+option+" puts dispatch in the container too"
		for _, body := range []string{"torchrun a.py", "if true; then torchrun a.py; fi", "for d in ${CUDA_VISIBLE_DEVICES//,/ }; do CUDA_VISIBLE_DEVICES=$d a & done; wait"} {
			check(t, header+body, warned, "- "+option+"=x", "!launch:", "may not have the srun")
		}
		check(t, header+"python a.py", warned)
		// The script's own srun shows that the container has one.
		check(t, header+"srun torchrun a.py", warned, `exec python a.py "$@"`)
	}
}

// body returns the text that a kept script's command runs.
func body(t testing.TB, result *Result) string {
	work := planOf(t, result).Work
	text, err := placeholder.Values{Scalars: work.Vars}.Text(work.Command.Bash)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func TestKeepsWhatItCannotProve(t *testing.T) {
	const loop = "for d in ${CUDA_VISIBLE_DEVICES//,/ }; do\n"
	for script, why := range map[string]string{
		twoNodes + "torchrun a.py":                                                                       "batch node alone",
		twoNodes + "srun torchrun a.py":                                                                  "no --nnodes",
		twoNodes + "srun torchrun --nnodes=3 a.py":                                                       "--nnodes=3 is not known",
		twoNodes + "srun -N1 torchrun --nnodes=2 a.py":                                                   "--nodes=1 is not known",
		twoNodes + "#SBATCH -n8\n" + run + "a.py":                                                        "exactly one torchrun",
		twoNodes + "srun --gres=gpu:2 torchrun --nnodes=2 a.py":                                          "less than the job's GPUs",
		twoNodes + "srun --export=NONE torchrun --nnodes=2 a.py":                                         "--export has no counterpart",
		twoNodes + "srun --container=x torchrun --nnodes=2 a.py":                                         "starts a container",
		twoNodes + "srun apptainer exec -e x torchrun --nnodes=2 a.py":                                   "not known to be safe with -e",
		twoNodes + "srun nsys profile torchrun --nnodes=2 a.py":                                          "through nsys",
		twoNodes + run + "--standalone a.py":                                                             "trains alone",
		twoNodes + run + "--new-thing a.py":                                                              "--new-thing has no counterpart",
		twoNodes + run + "$EXTRA a.py":                                                                   "may hold options",
		twoNodes + "[ -d x ] && O=--tee=3\n" + run + "$O a":                                              "may hold options",
		twoNodes + run + "a.py\n" + run + "b.py":                                                         "both here and on line 3",
		twoNodes + "for i in 1 2; do " + run + "a.py; done":                                              "inside a loop",
		twoNodes + run + "a.py <in":                                                                      "input is redirected",
		twoNodes + "trap 'cp -r a b' TERM\n" + run + "a.py":                                              "does more than requeue",
		twoNodes + "IFS=:\n" + run + "a.py $X":                                                           "IFS changes",
		twoNodes + "X=1\nsrun bash -c 'torchrun --nnodes=2 a.py $X'":                                     "not exported",
		twoNodes + "srun bash -c 'torchrun --nnodes=2 a.py $SLURM_NTASKS'":                               "different in each worker",
		twoNodes + "srun bash -c 'torchrun --nnodes=2 a.py $(date)'":                                     "another answer",
		twoNodes + "srun bash -c 'tar xf d.tar; torchrun --nnodes=2 a.py'":                               "might not be safe",
		twoNodes + "srun bash -c 'torchrun --nnodes=2 a.py > log'":                                       "plain command",
		twoNodes + "[ -d x ] && A=\"'a b'\"\nsrun bash -c \"torchrun a.py $A\"":                          "may hold quotes",
		"CUDA_VISIBLE_DEVICES=0,1 torchrun --nproc_per_node=gpu a.py":                                    "counts the devices",
		"export CUDA_VISIBLE_DEVICES=0\ntorchrun --nproc_per_node=gpu a.py":                              "counts the devices",
		"srun bash -c 'export CUDA_VISIBLE_DEVICES=0; torchrun --nproc_per_node=gpu a.py'":               "counts the devices",
		"srun() { command srun --mpi=pmix \"$@\"; }\nsrun torchrun a.py":                                 "own function or alias",
		"function python { apptainer exec x python \"$@\"; }\npython -m torch.distributed.run a.py":      "own function or alias",
		"alias python=python3.9\npython -m torch.distributed.run a.py":                                   "own function or alias",
		"launch() { date; }\ntorchrun a.py | tee log":                                                    "named launch",
		"if true; then exec torchrun a.py; fi":                                                           "exec ends the script",
		"for d in ${CUDA_VISIBLE_DEVICES//,/ }; do CUDA_VISIBLE_DEVICES=$d a & done":                     "nothing waits",
		"srun bash -c 'torchrun a.py >& log'":                                                            "plain command",
		"A=1 srun bash -c 'torchrun a.py $A'":                                                            "export it on a line of its own",
		`A=1; export A=2 C="torchrun a.py $A"; srun $C`:                                                  "known only when the job runs",
		"srun bash -c 'sed -i s/a/b/ f; torchrun a.py'":                                                  "might not be safe",
		"unset CUDA_VISIBLE_DEVICES\ntorchrun a.py":                                                      "may be unset",
		"srun bash -c 'mkdir /tmp/c$SLURM_JOB_ID && torchrun a.py'":                                      "might not be safe",
		loop + "mkdir out\nCUDA_VISIBLE_DEVICES=$d a &\ndone; wait":                                      "safe for all at once",
		"torchrun --nproc_per_node=${N:-auto} a.py":                                                      "may be a word",
		"N=2; [ $ALL ] && N=gpu; torchrun --nproc_per_node=$N a.py":                                      "may be a word",
		": ${N:=${M:-gpu}}; torchrun --nproc_per_node=$N a.py":                                           "may be a word",
		"~/.local/bin/torchrun a.py":                                                                     "the Python that it starts is not known",
		"/usr/local/bin/torchrun a.py":                                                                   "the Python that it starts is not known",
		"./torchrun a.py":                                                                                "the Python that it starts is not known",
		"torchrun a.py '${local_rank}'":                                                                  "fills in ${local_rank}",
		twoNodes + "srun -lN1 torchrun --nnodes=2 a.py":                                                  "--nodes=1 is not known",
		"for d in $(nvidia-smi -L | grep -m2 -o 'MIG-[^)]*'); do CUDA_VISIBLE_DEVICES=$d a & done; wait": "exactly the job's devices",
		"python -m torch.distributed.launch a.py":                                                        "local rank",
		"for d in 0 1; do CUDA_VISIBLE_DEVICES=$d a & done; wait":                                        "exactly the job's devices",
		loop + "CUDA_VISIBLE_DEVICES=$d,0 a &\ndone; wait":                                               "exactly the loop's device",
		loop + "x=$x.\nCUDA_VISIBLE_DEVICES=$d a $x &\ndone; wait":                                       "ties one round",
		loop + "tar xf d.tar\nCUDA_VISIBLE_DEVICES=$d a &\ndone; wait":                                   "safe for all at once",
		"  echo '{{name}} \x1b[0m \u00a0' \t\n\n\n\tcat <<'E'\n```\n \n\u2028\nE\n":                      "no torchrun",
	} {
		result := check(t, script, why)
		want := strings.TrimSuffix(script[strings.LastIndex(script, "#")+1:], "\n") + "\n"
		if strings.HasPrefix(script, "#") {
			_, want, _ = strings.Cut(want, "\n")
		}
		if result.Lifted {
			t.Errorf("lifted:\n%s", script)
		} else if got := body(t, result); got != "set +e +o pipefail\n"+want {
			t.Errorf("the body became %q, want %q", got, want)
		}
	}
}

func TestVariablesThatDoubleEndQuickly(t *testing.T) {
	for _, launch := range []string{"$A", `bash -c "$A"`} {
		check(t, "A='torchrun a.py'\n"+strings.Repeat("A=\"$A $A\"\n", 200)+launch+"\n", "version: 1")
	}
}

func FuzzImport(f *testing.F) {
	for _, e := range examples(f) {
		f.Add(e.script)
	}
	f.Fuzz(func(t *testing.T, script string) {
		result, err := Import("train.sbatch", []byte(script), Checkpoint{})
		if err != nil {
			if _, ok := errors.AsType[yamlfile.Problems](err); !ok {
				t.Fatalf("an error without a place: %v", err)
			}
			return
		}
		stage := planOf(t, result)
		s, _ := readSource([]byte(script))
		if want := trimBlankLines(s.text[s.body:]); !result.Lifted && s.interpreter == "" && !strings.HasSuffix(stage.Work.Command.Bash, want) {
			t.Errorf("the body became %q, want %q", stage.Work.Command.Bash, want)
		}
		for _, d := range s.header.Directives {
			if !isOwn(d.Name) && !slices.ContainsFunc(stage.Options, func(o plan.Option) bool { return o.Name == d.Name }) {
				t.Errorf("%s is lost", sbatchopt.Word(d.Option))
			}
		}
	})
}
