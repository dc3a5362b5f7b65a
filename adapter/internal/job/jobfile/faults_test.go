package jobfile

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"dispatch-slurm/launcher/yamlfile"
)

// Each job has one fault, and must get one error.
func TestFaults(t *testing.T) {
	const (
		sweep = "sweep: {lr: [1, 2]}\n"
		saves = "launch: {train: {command: [a]}, checkpoint: {framework: hf, root: %q}}\n"
	)
	for _, c := range []struct{ job, flags, at, says string }{
		{plain + "resources:\n  gpu: 4", "", "3:3", `unknown key "gpu" under resources; did you mean "gpusPerNode"?`},
		{plain + "resources:\n  cpus-per-task: 4", "", "3:3", `did you mean "cpusPerTask"?`},
		{plain + "Resources: {}", "", "2:1", `did you mean "resources"?`},
		{plain + "time: 1h", "", "2:1", `indented under "resources"`},
		{plain + "needs: [a]", "", "2:1", `unknown key "needs"`},
		{"comand: [a]", "", "1:1", `did you mean "command"?`},
		{"#!/bin/bash\n#SBATCH -N 2\nsrun a", "", "3:1", "dispatch import"},
		{"version: 1\ntrain: {command: [a]}", "", "1:1", "this is a launch file"},
		{"name: a", "", "1:1", "nothing to run"},
		{plain + `name: "a\nb"`, "", "2:7", "newline"},
		{plain + `name: "{{unit}}"`, "", "2:7", "needed at submit"},
		{plain + `resources: {account: "a\nb"}`, "", "2:22", "resources.account has a newline"},
		{plain + `sbatch: ["--comment=a\nb"]`, "", "2:10", "--comment in sbatch has a newline"},
		{plain + "resources: {mem: lots}", "", "2:18", "must be a size"},
		{plain + "resources: {mem: '1,5G'}", "", "2:18", "must be a size"},
		{plain + "resources: {time: 1.5}", "", "2:19", "write 90m"},
		{plain + "resources: {nodes: 0}", "", "2:20", "from 1"},
		{plain + "resources: {gpus: 'gpu:4'}", "", "2:19", "form of gres"},
		{plain + "resources: {gpus: '0,1'}", "", "2:19", "write a count"},
		{plain + "resources: {mem: 1G, memPerCpu: 1G}", "", "2:33", "conflicts with resources.mem (job.yaml:2:18)"},
		{plain + "resources: {gpus: 1, gres: gpu}", "", "2:28", "also sets the GPUs"},
		{plain + "resources: {nodes: 4, ntasks: 2}", "", "2:31", "cannot use 4 nodes"},
		{plain + "resources: {nodes: 4, gpus: 2}", "", "2:29", "gpusPerNode"},
		{plain + "resources: {memPerGpu: 1G}", "", "2:24", "needs GPUs"},
		{plain + "resources: {nodes: 2}\nsbatch: [-N3]", "", "3:10", "conflicts with resources.nodes"},
		{plain + "resources: {mem: 2G}\nsbatch: [--mem-per-c=1G]", "", "3:10", "also sets the memory"},
		{plain + "sbatch: [--requeue]", "", "2:10", "recovery.maxJobs"},
		{plain + "sbatch: [--arr=1-2]", "", "2:10", "use sweep"},
		{plain + "sbatch: [-HW]", "", "2:10", "submit --wait"},
		{plain + "sbatch: [-o x]", "", "2:10", "use the key output"},
		{plain + "sbatch: [--open-mode=truncate]", "", "2:10", "always appended"},
		{plain + "sbatch: [-i in.txt]", "", "2:10", "< FILE"},
		{plain + "sbatch: [--export-file=3]", "", "2:10", "names a descriptor"},
		{plain + "sbatch: [':']", "", "2:10", "heterogeneous"},
		{plain + "sbatch: [--mail-type=END,FAIL]", "", "2:26", "in quotes if the value has a comma"},
		{plain + "sbatch: [--nice --requeue]", "", "2:10", "more than one option"},
		{plain + "sbatch: [--qos=a --requeue]", "", "2:10", "more than one option"},
		{plain + "sbatch: [–-qos=a]", "", "2:10", "typographic dash"},
		{plain + "recovery: {spareNodes: 1}\nresources: {ntasks: 4}", "", "3:21", "ntasksPerNode"},
		{plain + "recovery: {spareNodes: 1}\nsbatch: [--gpus=4]", "", "3:10", "gpusPerNode"},
		{plain + "recovery: {spareNodes: 1}\nsbatch: [--nodes=2-4]", "", "3:10", "set resources.nodes"},
		{plain + "recovery: {fatalExitCodes: [0]}", "", "2:29", "from 1 to 255"},
		{plain + "workdir: missing", "", "2:10", "does not exist"},
		{plain + "workdir: job.yaml", "", "2:10", "not a folder"},
		{plain + "workdir: ~/x", "", "2:10", "not expanded"},
		{plain + "workdir: ~", "", "2:10", "not expanded"},
		{plain + "workdir: '{{env.SCRATCH}}'", "", "2:10", "needed at submit"},
		{plain + "output: logs/", "", "2:9", "is a folder"},
		{plain + "output: '%j-{{unit}}'", "", "2:9", "Slurm fills in %j"},
		{plain + "env: {DISPATCH_RUN: x}", "", "2:7", "dispatch's own"},
		{plain + "env: {A-B: x}", "", "2:7", "cannot name an environment variable"},
		{plain + "vars: {unit: x}", "", "2:8", "set by dispatch"},
		{plain + "vars: {a.b: x}", "", "2:8", "cannot name a placeholder"},
		{plain + "container: {mounts: [/a]}", "", "2:12", "image is missing"},
		{plain + "snapshot: {maxSize: 100}", "", "2:21", "a unit"},
		{plain + "resources: {time: 5m}\nsignal: {grace: 5m}", "", "3:17", "no time to work"},

		{"command: []", "", "1:10", "empty"},
		{plain + trainer, "", "2:9", "this job runs another"},
		{plain + "steps: [{command: [a]}]", "", "2:8", "either command or steps"},
		{"launch: gone.yaml", "", "1:9", "cannot read gone.yaml"},
		{"launch: [a]", "", "1:9", "must be a path or map"},
		{"name: a\n-- launch.yaml --\ntrain:\n  command: [a]\n  procs: 1\n", "", "launch.yaml:3:3", `unknown key "procs"`},
		{"resources: {time: 2}\nlaunch: {train: {command: [a]}, signal: {grace: 3m}}", "", "2:49", "no time to work"},
		{"signal: {grace: 1m}\nlaunch: {train: {command: [a]}, signal: {grace: 3m}}", "", "1:17", "conflicts with the launch document's signal.grace"},
		{"sweep: {n: [1, x]}\nlaunch: {train: {command: [a], procsPerNode: '{{n}}'}}", "", "2:46", `not "x"`},
		{"sweep: {n: [1, 0]}\nlaunch: {train: {command: [a], procsPerNode: '{{n}}'}}", "", "2:46", "cannot be 0"},
		{sweep + "launch: {train: {command: [a]}, signal: {grace: '{{lr}}m'}}", "", "2:49", "same for all points"},
		{"resources: {gres: 'gpu:2g.20gb:2'}\n" + trainer, "", "1:19", "perDevice"},
		{"resources: {gpusPerNode: '1g.5gb:1,2g.10gb:1'}\n" + trainer, "launch.train.runner=torchrun", "1:26", "perDevice"},

		{plain + sweep + "resources: {mem: '{{lr}}G'}", "", "3:18", "same for all points"},
		{plain + "sweep: {a: []}", "", "2:12", "empty"},
		{plain + "sweep:\n  a:", "", "3:3", "empty"},
		{plain + "sweep: {a: 5}", "", "2:12", "list"},
		{plain + "sweep: {a: {range: 9-0}}", "", "2:20", "smaller number first"},
		{plain + "sweep: {a: {range: 10}}", "", "2:20", "write 0-9"},
		{plain + "sweep: {a: {range: 0-999999999999}}", "", "2:20", "limit of 100000"},
		{plain + "sweep: {a: {range: 1-1000}, b: {range: 0-100}}", "", "2:29", "101000 points"},
		{plain + "sweep: {a: {files: '*.wav'}}", "", "2:20", "no file matches"},
		{plain + "sweep: {a: {files: 'gone/*.wav'}}", "", "2:20", "no file matches"},
		{plain + "sweep: {a: {files: '[a'}}", "", "2:20", "not a glob"},
		{plain + "sweep: {a: {chunks: 2}}", "", "2:12", "needs one of range, files"},
		{"command: [a, '--in={{f}}']\nsweep: {f: {files: '*.x', chunks: 1}}\n-- a.x --\n-- b.x --", "", "1:14", "whole argument"},
		{"command: [bash, -c, 'ls {{f}}']\nsweep: {f: {files: '*.x'}}\n-- a.x --\n-- b;c.x --", "", "1:21", `"b;c.x" is not a plain word`},
		{"launch: {train: {command: 'echo ls {{f}} | sh -e'}}\nsweep: {f: {files: '*.x'}}\n-- b c.x --", "", "1:27", "not a plain word"},
		{"command: echo $(( {{n}} ))\nsweep: {n: [1, 'a[$(x)]']}", "", "1:10", "{{n}}"},
		{sweep + fmt.Sprintf(saves, "/r/{{run}}"), "", "2:67", "points 0 and 1 of the sweep share the checkpoint root"},
		{sweep + fmt.Sprintf(saves, "{{env.SCRATCH}}/r"), "", "2:67", "share the checkpoint root"},
		{"sweep: {a: [1, 11], b: [11, 1]}\n" + fmt.Sprintf(saves, "r/{{a}}{{b}}"), "", "2:67", "points 0 and 3"},
		{plain + sweep + "recovery: {doneFile: done, maxJobs: 2}", "", "3:22", "share the doneFile"},

		{"steps: []", "", "1:8", "empty"},
		{"steps: [{name: a}]", "", "1:9", "no command"},
		{"steps: [{name: a, command: a}, {name: a, command: a}]", "", "1:39", "two steps"},
		{"steps: [{name: ../a, command: a}]", "", "1:16", "cannot name a step"},
		{"steps: [{command: a, background: true}]", "", "1:8", "every step"},
		{"steps: [{command: a, ready: {file: f}}]", "", "1:29", "background: true"},
		{"steps: [{command: a, background: true, ready: {}}, {command: a}]", "", "1:47", "exactly one"},
		{"steps: [{command: a, background: true, ready: {http: 'localhost:80'}}, {command: a}]", "", "1:54", "not a URL"},
		{"steps: [{name: a, parallel: [{command: a}]}]", "", "1:9", "stands alone"},
		{"steps: [{command: a, srun: [-N2]}]", "", "1:29", "key nodes"},
		{"steps: [{command: a, nodes: 2}]", "", "1:29", "2 nodes, and the job has 1"},
		{"steps: [{command: a, nodes: 3}]\nresources: {nodes: 2}\nrecovery: {spareNodes: 1}", "", "1:29", "the job has 2"},
		{"steps: [{command: a, gpus: 1}]", "", "1:28", "1 GPUs, and the job has 0"},
		{"steps: [{command: a, ntasks: 2, cpusPerTask: 3}]\nresources: {cpusPerTask: 4}", "", "1:46", "6 CPUs"},
		{"steps: [{command: a, mem: 2G}]\nresources: {mem: 2000M}", "", "1:27", "of memory"},
		{"steps: [{command: a, gpus: 2, background: true}, {command: a, gpus: 1}]\nresources: {gpus: 2}", "", "1:69", "run together"},

		{"stages: []", "", "1:9", "0 stages"},
		{plain + "stages: [{name: a}]", "", "1:10", "either command or stages"},
		{"stages: [{command: a}]", "", "1:10", "no name"},
		{"stages: [{name: a, command: a}, {name: a, command: a}]", "", "1:40", "two stages"},
		{"stages: [{name: train, command: a}, {name: b, command: a, needs: [trian]}]", "", "1:67", `did you mean "train"?`},
		{"stages: [{name: a, command: a, needs: [b]}, {name: b, command: a, needs: [a]}]", "", "1:75", "a needs b needs a"},
		{"stages: [{name: a, command: a, needs: a}]", "", "1:39", "a needs a"},
		{"stages: [{name: a, command: a, when: failure}]", "", "1:38", "add needs"},
		{"stages: [{name: a, command: a, snapshot: true}]", "", "1:32", "further out"},
		{"stages: [{name: a, command: a}, {name: b, command: a}]\nresources: {mem: x}", "", "2:18", "size"},
		{"stages: [{name: a}, {name: b}]\n" + fmt.Sprintf(saves, "r"), "", "2:67", "stages a and b share the checkpoint root"},
		{"stages: [{name: a, command: a}, {name: b, command: a}]", "-- x", "arguments after --", "2 programs"},

		{plain, "nodes", "--set nodes", "path=value"},
		{plain, "nodes=2", "--set nodes", "--set resources.nodes?"},
		{plain + "vars: {lr: 1}", "lr=2", "--set lr", "--set vars.lr?"},
		{plain, "resources.node=null", "--set resources.node", `did you mean "nodes"?`},
		{plain, "resource.nodes=2", "--set resource.nodes", `did you mean "resources"?`},
		{plain, "resources.nodes=x", "--set resources.nodes", "whole number"},
		{plain, "sbatch=[a", "--set sbatch", "not closed"},
		{plain, "launch.train.runner=direct", "--set launch.train.runner", "no launch document"},
		{trainer, "launch.train.runer=direct", "--set launch.train.runer", `did you mean "runner"?`},
		{plain, "stages.a.command=b", "--set stages.a.command", "no stages"},
		{"stages: [{name: train, command: a}]", "stages.trian.launch.gpu.health=off", "--set stages.trian", `did you mean "train"?`},
		{"stages: [{name: train, command: a}]", "stages.train.launch.gpu.health=off", "--set stages.train", "no launch document"},
		{plain, "@one", "--profile one", "there are no profiles"},
		{plain + profiles, "@tow", "--profile tow", `did you mean "two"?`},
		{plain + "-- config.yaml --\ndefault: x\n", "", "dispatch/config.yaml:1:10", `no profile "x"`},
		{plain + "-- config.yaml --\nprofiles: {a: {command: x}}\n", "", "dispatch/config.yaml:1:16", `unknown key "command"`},
	} {
		_, err := load(t, c.job+"\n", strings.Fields(c.flags)...)
		dir, _ := filepath.Abs(".")
		got := strings.TrimPrefix(strings.TrimPrefix(fmt.Sprint(err), dir+"/"), "job.yaml:")
		if !strings.HasPrefix(got, c.at) || !strings.Contains(got, c.says) || strings.Contains(got, "\n") {
			t.Errorf("%q %s:\n got %s\nwant one error at %s that says %s", c.job, c.flags, got, c.at, c.says)
		}
	}
}

func TestAllFaultsAtOnce(t *testing.T) {
	_, err := load(t, `resources: {gpu: 4, nodes: two}
sbatch: [--wait]
env: {A: {{x}}}
env: {}
sweep: {f: {files: "*.none"}}
-- launch.yaml --
train: {command: [torchrun, a.py]}
gpu: {health: on}
`)
	problems, _ := errors.AsType[yamlfile.Problems](err)
	var places []string
	for _, problem := range problems {
		places = append(places, problem.Position.String())
	}
	same(t, fmt.Sprint(err), "job.yaml:1:13 job.yaml:1:28 job.yaml:2:10 job.yaml:3:10 job.yaml:4:1 job.yaml:5:20 launch.yaml:1:18 launch.yaml:2:15", strings.Join(places, " "))
}

// An empty want means that the job loads with no warning.
func TestWarnings(t *testing.T) {
	const saves = "sweep: {lr: [1, 2]}\nlaunch: {train: {command: [a, '{{lr}}']}, checkpoint: {framework: hf, root: '{{env.OUT}}'}}\n"
	for _, c := range []struct{ job, flags, want string }{
		{"vars: {lr: 1}\ncommand: [a, '{{rl}}']", "", "job.yaml:2:14: {{rl}} is not a placeholder, and stays as it is; did you mean {{lr}}?"},
		{"vars: {lr: 1}\ncommand: a {{ lr }}", "", "did you mean {{lr}}?"},
		{"vars: {lr: 1}\ncommand: a {{vars.lr}}", "", "did you mean {{lr}}?"},
		{"command: a {{SCRATCH}}", "", "did you mean {{env.SCRATCH}}?"},
		{"launch: {train: {command: [a, '{{uint}}']}}", "", "did you mean {{unit}}?"},
		{"command: [docker, inspect, '{{.State}}', '{{ message }}', '{{env.A}}']", "", ""},
		{"command: [a, $SCRATCH/x]", "", "write {{env.SCRATCH}}"},
		{plain + "env: {PATH: '/x:${PATH}'}", "", "write {{env.PATH}}"},
		{"launch: {train: {command: [a]}, checkpoint: {root: ~/r, framework: hf}}", "", "write {{env.HOME}}"},
		{"command: [bash, -c, echo $HOME ~]\nsetup: cd ~; echo $A", "", ""},
		{"launch: {train: {command: [a]}, checkpoint: {root: ~bob/r, framework: hf}}", "", "~bob stays as it is"},
		{"command: [bash, -c, '{{c}}']\nvars: {c: 'a; b'}", "", `"a; b" is split and run`},
		{"steps: [{command: 'timeout 5 ssh h ls {{c}}'}]\nsweep: {c: [a, a b]}", "", `"a b" is split and run`},
		{"command: [srun, python, main.py, eval, '{{f}}']\nsweep: {f: {files: '*.x'}}\n-- b c.x --", "", ""},
		{"command: [apptainer, exec, a.sif, sh, -c, 'ls {{f}}']\nsweep: {f: {files: '*.x'}}\n-- b c.x --", "", `if so, its value "b c.x" is split`},
		{"command: [bash, -c, 'ls {{c}} {{index}} {{env.A}}']\nvars: {c: 2e-5}", "", ""},
		{"command: [bash, -c, 'ls \"{{f}}\"']\nsweep: {f: {files: '*.x'}}\n-- b c.x --", "", ""},
		{plain + `sbatch: ['--export="ALL,A=-x -y"']`, "", ""},
		{"command: [a, '|', b]", "", "argument like any other"},
		{"command: [a, --lr 3]", "", "two items"},
		{plain + "resources: {nodes: 2}", "", "neither srun nor launch"},
		{"command: srun a\nresources: {nodes: 2}", "", ""},
		{"command: [bash, r.sh]\nresources: {nodes: 2}\n-- r.sh --\nsrun a", "", ""},
		{trainer + "resources: {nodes: 2}", "", ""},
		{trainer + "command: launch train | tee log", "-- a", `write launch train -- "$@"`},
		{trainer + `command: launch train -- "$@" | tee log`, "-- a", ""},
		{"launch: {train: {command: b}}\ncommand: launch train -- $@", "-- a", "job.yaml:1:27: the arguments after --"},
		{"launch: {train: {command: b $X}}\ncommand: X=$1 launch train", "-- a", ""},
		{"launch: {train: {command: b $X}}\nsetup: X=$1", "-- a", ""},
		{plain + "resources: {mem: 60}", "", "60 megabytes"},
		{plain + "resources:\n  time: 4:00", "", "minutes and seconds"},
		{plain + "sbatch: [--mail-tpye=END]", "", "did you mean --mail-type?"},
		{plain + "setup:\n  module load a\n  conda activate b", "", `write "setup: |"`},
		{"command: python a.py \\\n  --lr 1", "", `write "command: |"`},
		{"command: python a.py\n  --lr 1", "", ""},
		{plain + "resources: {exclude: ./bad}", "", "there is no file"},
		{plain + "resources: {exclude: ./bad}\n-- bad --", "", ""},
		{plain + "setup: >\n  module load a\n  conda activate b", "", `write "setup: |"`},
		{plain + "setup: >\n  module load a\n\n  conda activate b", "", ""},
		{"vars: {lr: null}\ncommand: a {{lr}}", "", "vars.lr is null"},
		{"vars: {lr: null}\ncommand: a {{lr}}", "vars.lr=1", ""},
		{trainer + "sbatch: ['--signal=B:USR1@60']", "", "use the key signal"},
		{plain + "sbatch: ['--signal=B:USR1@60']", "", ""},
		{"launch: {train: {command: python a.py}, checkpoint: {root: r, framework: hf, resumeFlag: --r}}", "", "start from nothing"},
		{`launch: {train: {command: python a.py "$@"}, checkpoint: {root: r, framework: hf, resumeFlag: --r}}`, "", ""},
		{plain + "setup: if true; then", "", "likely to refuse"},
		{plain + "sweep: {lr: [1]}", "", "nothing uses {{lr}}"},
		{"command: a {{lr}}\nsweep: {lr: [1]}\noutput: o", "", "add {{index}}"},
		{"command: a {{lr}}\nsweep: {lr: [1]}", "vars.lr=2", "also an axis"},
		{plain, "vars.lr=2", "changes nothing"},
		{plain + "vars: {a: '{{unit}}'}", "", "a value is data"},
		{plain + "nodeSetup: export CACHE=/tmp/x", "", "the command will not have CACHE"},
		{plain + "nodeSetup: if true; then A=1; export A; fi", "", "'export CACHE=/tmp/job-$SLURM_JOB_ID' in setup"},
		{plain + "nodeSetup: declare -x A={{index}}", "", "will not have A"},
		{plain + "nodeSetup: (export A=1; fetch); B=1; C=2 fetch", "", ""},
		{plain + "nodeSetup: export A=1 B=2\nsetup: export A=1\nenv: {B: 2}", "", ""},
		{plain + "maxParallel: 2", "", "without a sweep"},
		{plain + "recovery: {doneFile: d}", "", "raise recovery.maxJobs"},
		{"command: python a.py", "-- --x", `"$@"`},
		{`command: python a.py "$@"`, "-- --x", ""},
		{"command: launch train -f x.yaml | tee", "", "use the key launch"},
		{saves + "env: {OUT: 'r/{{lr}}'}", "", ""},
		{saves + "setup: OUT=r/{{lr}}", "", ""},
		{"resources: {gres: 'gpu:2g.20gb:2', ntasks: 9}\n" + trainer, "launch.train.runner=perDevice", ""},
		{"resources: {gres: 'gpu:2g.20gb:1'}\n" + trainer, "", ""},
		{"resources: {nodes: 2, gpus: '2g.20gb:2'}\n" + trainer, "", ""},
		{plain + "env: {SLURM_ARRAY_TASK_ID: '{{index}}'}", "", ""},
	} {
		got := mustLoad(t, c.job+"\n", strings.Fields(c.flags)...).Warnings.Error()
		if !strings.Contains(got, c.want) || (got == "") != (c.want == "") || strings.Contains(got, "\n") {
			t.Errorf("%q %s:\n got %s\nwant %s", c.job, c.flags, got, c.want)
		}
	}
}

// survive loads a job, which must give either a plan or errors with places.
// Whatever paths it names, it reads only made-up files.
func survive(t *testing.T, text string, sets ...string) {
	l := newLoader("job.yaml")
	l.options.Sets = sets
	l.readFile = func(string) ([]byte, error) { return []byte("train: {command: [a]}"), nil }
	l.folder = func(string) fs.FS { return fstest.MapFS{"a.wav": {}, "-b.wav": {}, "c/d.wav": {}, ".e": {}} }
	defer func() {
		if failure := recover(); failure != nil {
			t.Fatalf("%s--set %s: %v\n%s", text, sets, failure, debug.Stack())
		}
	}()
	_, err := l.loadData("job.yaml", []byte(text))
	problems, _ := errors.AsType[yamlfile.Problems](err)
	if slices.ContainsFunc(problems, func(p yamlfile.Problem) bool { return p.File == "" }) || problems == nil && len(l.job.Stages) == 0 {
		t.Errorf("%s--set %s: got %d stages and %v", text, sets, len(l.job.Stages), problems)
	}
}

func TestEveryShapeAtEveryKey(t *testing.T) {
	const job = `name: n
snapshot: {maxSize: 1G}
resources: {nodes: 2, gres: [gpu], time: 4}
sbatch: [--nice]
vars: {v: 1}
env: {A: b}
output: o
signal: {name: INT}
recovery: {doneFile: "{{index}}", lease: 5s, spareNodes: 1}
container: {image: i, mounts: [m]}
sweep: {a: [1, 2], b: {range: 0-1}}
launch: {train: {command: [a]}, checkpoint: {root: "{{unit}}", framework: hf}, signal: {grace: 1s}}
stages:
  - {name: a, command: [launch, train], launch: {train: {runner: direct}}}
  - {name: b, needs: [a], steps: [{command: [a], background: true, ready: {tcp: 1}}, {parallel: [{command: a, srun: [-l]}]}]}
`
	mustLoad(t, job)
	root := yamlfile.Parse("job.yaml", []byte(job), &yamlfile.Report{})
	paths := map[string]bool{}
	root.Rewrite(func(path []string, _ *yamlfile.Node) {
		for i := range path {
			paths[strings.Join(path[:i+1], ".")] = true
		}
	})
	for path := range paths {
		for _, shape := range []string{"null", "", "x", "{{a}}", "{{env.X}}", "[]", "[x]", "[[x]]", "[{x: y}]", "{}", "{x: $y}", "{name: [x]}"} {
			survive(t, job, path+"="+shape)
			survive(t, job, path+"=x", path+"="+shape)
		}
	}
}

// FuzzLoad looks for panics, and for errors without a place.
func FuzzLoad(f *testing.F) {
	for _, seed := range []string{
		Starter,
		"stages: [{name: a, steps: [{parallel: [{command: a, gpus: 1}]}, {command: [b], ready: {tcp: 1}}]}, {name: b, needs: a, " + trainer + "}]",
		"command: [launch, train, -f, x]\nsweep: {a: {range: 0-3}}\nsbatch: [-N2]\nrecovery: {spareNodes: 1}\nsnapshot: true",
		"launch: /dev/stdin\noutput: 'a\\b/%j'\nsweep: {f: {files: '/**/*.{wav,mp3}', chunks: 2}}",
	} {
		f.Add(seed, "stages.a.steps.0.nodes=2")
		f.Add(seed, "launch.train={command: a}")
	}
	f.Fuzz(func(t *testing.T, text, set string) { survive(t, text, set) })
}
