package jobfile

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/job/sbatchopt"
	"dispatch-slurm/launcher/launchfile"
)

// load reads job.yaml in a new current folder. Text is that file, followed by any others in txtar form;
// config.yaml holds the profiles. Flags are path=value, @profile, or an argument after "--".
func load(t testing.TB, text string, flags ...string) (*plan.Job, error) {
	t.Helper()
	dir := t.TempDir()
	t.Chdir(dir)
	t.Setenv("XDG_CONFIG_HOME", dir)
	archive := txtar.Parse([]byte(text))
	for _, file := range append(archive.Files, txtar.File{Name: "job.yaml", Data: archive.Comment}) {
		if file.Name == "config.yaml" {
			file.Name = "dispatch/config.yaml"
		}
		if err := os.MkdirAll(filepath.Dir(file.Name), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(file.Name, file.Data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	var options Options
	for i, flag := range flags {
		if flag == "--" {
			options.Args = flags[i+1:]
			break
		} else if name, ok := strings.CutPrefix(flag, "@"); ok {
			options.Profile = name
		} else {
			options.Sets = append(options.Sets, flag)
		}
	}
	return Load("job.yaml", options)
}

func mustLoad(t testing.TB, text string, flags ...string) *plan.Job {
	t.Helper()
	job, err := load(t, text, flags...)
	if err != nil {
		t.Fatalf("%s\n%v", text, err)
	}
	return job
}

func same(t *testing.T, what string, want, got any) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// asked returns a stage's options, less those that every job has, with the job's folder as DIR.
func asked(job *plan.Job, stage int) string {
	var words []string
	for _, o := range job.Stages[stage].Options {
		if !strings.Contains(" job-name chdir open-mode no-requeue ", " "+o.Name+" ") {
			words = append(words, sbatchopt.Word(o))
		}
	}
	return strings.ReplaceAll(strings.Join(words, " "), filepath.Dir(job.File), "DIR")
}

const (
	plain   = "command: [a]\n"
	trainer = "launch: {train: {command: [python, t.py]}}\n"
)

func TestSmallestJob(t *testing.T) {
	job := mustLoad(t, "command: [echo, 2e-5, 3.10, off, 0755, null]\n", "--", "a b")
	dir := filepath.Dir(job.File)
	same(t, "job", &plan.Job{Name: "job", File: job.File, Source: job.Source, Stages: []plan.Stage{{
		When:    "success",
		Options: plan.Options{option("job-name", "job"), option("chdir", dir), option("open-mode", "append"), {Name: "no-requeue"}},
		Work: plan.Work{
			Name: "job", Workdir: dir, Args: []string{"a b"},
			Command:  launchfile.Command{Argv: []string{"echo", "2e-5", "3.10", "off", "0755", "null"}},
			Recovery: plan.Recovery{MaxJobs: 1, Lease: 20 * time.Second, StallAfter: 5 * time.Minute, OutageWait: 2 * time.Minute},
			Signal:   launchfile.Signal{Name: "TERM", Grace: 2 * time.Minute},
		},
	}}}, job)
}

func TestSetKeepsKeysThatAFileWouldDrop(t *testing.T) {
	job := mustLoad(t, plain, "sweep={x-dim: [1, 2], lr: [3]}")
	same(t, "sweep", plan.Sweep{{Name: "x-dim", Values: []string{"1", "2"}}, {Name: "lr", Values: []string{"3"}}}, job.Stages[0].Work.Sweep)
}

func TestOptions(t *testing.T) {
	for text, want := range map[string]string{
		`resources: {nodes: "2", gpusPerNode: "a100:4", cpusPerTask: 010, mem: 60GB}`: "--nodes=2 --cpus-per-task=10 --gpus-per-node=a100:4 --mem=60G",
		"resources: {memPerCpu: 60g}":                                      "--mem-per-cpu=60G",
		"resources: {mem: 1.5 GiB}":                                        "--mem=1536M",
		"resources: {mem: 0, exclusive: true}":                             "--mem=0 --exclusive",
		"resources: {exclusive: no}":                                       "",
		"resources: {exclusive: user}":                                     "--exclusive=user",
		"resources: {time: 90m}":                                           "--time=01:30:00",
		"resources: {time: 50h}":                                           "--time=2-02:00:00",
		"resources: {time: 2-12}":                                          "--time=2-12",
		`resources: {partition: [a, b], exclude: "n[1-2], n7"}`:            "--partition=a,b --exclude=n[1-2],n7",
		"resources: {gpus: 1, gres: \"tmp:10G\"}":                          "--gpus=1 --gres=tmp:10G",
		"vars: {n: 3}\nresources: {nodes: \"{{n}}\"}":                      "--nodes=3",
		`sbatch: [-Hqhigh, "-A proj", "--mail-t END", --site=x]`:           "--hold --qos=high --account=proj --mail-type=END --site=x",
		`sbatch: [--comment="a -b", --no-requeue, --nice]`:                 "--comment=a -b --nice",
		`sbatch: ["--comment={{name}}", --export=NONE]`:                    "--comment=job --export=NONE",
		"resources: {nodes: 2}\nrecovery: {spareNodes: 1}":                 "--nodes=3 --no-kill",
		"recovery: {spareNodes: 2}":                                        "--nodes=3 --no-kill",
		"sweep: {a: [1, 2], b: {range: 0-4}}\nmaxParallel: 3":              "--array=0-9%3",
		"output: logs/%x-%j.out\nerror: /var/e":                            "--output=DIR/logs/%x-%j.out --error=/var/e",
		"vars: {v: 5%j}\noutput: \"{{v}}/{{name}}\"":                       "--output=DIR/5%%j/job",
		"workdir: p%jq\noutput: o%j\n-- p%jq/x --":                         "--output=DIR/p%%jq/o%j",
		"workdir: w\nresources: {exclude: ./bad, nodelist: /n}\n-- w/x --": "--nodelist=/n --exclude=DIR/bad",
		"sbatch: [-F n, --export-file=e, --bbf=b/f, -x n1, -i /dev/null]":  "--nodefile=DIR/n --export-file=DIR/e --bbf=DIR/b/f --exclude=n1",
		"output: \"logs/{{unit}}\"":                                        "",
	} {
		same(t, text, want, asked(mustLoad(t, plain+text+"\n"), 0))
	}
}

func TestOutputThatTheSupervisorOpens(t *testing.T) {
	for text, want := range map[string]string{
		`output: "logs/{{unit}}.log"`:                             "DIR/logs/{{unit}}.log",
		`output: "{{env.SCRATCH}}/o"`:                             "{{env.SCRATCH}}/o",
		"vars: {r: /abs}\nsweep: {a: [1]}\noutput: '{{r}}/{{a}}'": "{{r}}/{{a}}",
		`output: 'a\b'`:                                           `DIR/a\b`,
	} {
		job := mustLoad(t, plain+text)
		same(t, text, want, strings.Replace(job.Stages[0].Work.Output, filepath.Dir(job.File), "DIR", 1))
	}
}

func TestSlurmTime(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"12:00:00": 12 * time.Hour, "15": 15 * time.Minute, "4:00": 4 * time.Minute, "2-12": 60 * time.Hour,
		"1-0:30": 1470 * time.Minute, "1-00:00:01": 1441 * time.Minute, "0:10": time.Minute, "UNLIMITED": 0, "0": 0,
	} {
		got, ok := plan.SlurmTime(text)
		same(t, text, []any{want, true}, []any{got, ok})
		for _, typed := range []string{text, `"` + text + `"`} {
			same(t, typed, "--time="+text, asked(mustLoad(t, plain+"resources:\n  time: "+typed), 0))
		}
	}
}

const profiles = `-- config.yaml --
default: one
env: {EVERY: site}
profiles:
  one:
    resources: {account: a1, partition: p1, memPerCpu: 2G, gres: "gpu:1,tmp:5"}
    sbatch: [--nice]
    setup: module load one
    container: {runtime: pyxis}
    env: {A: profile, B: profile}
  two: {resources: {account: a2}}
`

func TestMerging(t *testing.T) {
	const job = plain + "resources: {partition: p2, mem: 8G, gpusPerNode: 4}\nsbatch: [--hold]\nenv: {B: job, A: null, C: job}\n" + profiles
	for flags, want := range map[string]string{
		"":     "--gpus-per-node=4 --gres=tmp:5 --mem=8G --partition=p2 --account=a1 --hold",
		"@two": "--gpus-per-node=4 --mem=8G --partition=p2 --account=a2 --hold",
		"@two resources.memPerGpu=1G resources.gres=gpu:2 sbatch=null":         "--gres=gpu:2 --mem-per-gpu=1G --partition=p2 --account=a2",
		"resources=null sbatch=[--nice,--hold] sbatch[1]=--reboot":             "--nice --reboot",
		"@two resources={gpus:\t2} resources.mem=null resources.partition=a,b": "--gpus=2 --partition=a,b --account=a2 --hold",
	} {
		same(t, flags, want, asked(mustLoad(t, job, strings.FieldsFunc(flags, func(r rune) bool { return r == ' ' })...), 0))
	}
	work := mustLoad(t, job, "env.C= a: b #c ", "env.D={{unit}}", "env.E=", `env.F="null"`).Stages[0].Work
	same(t, "env", "[{EVERY site} {B job} {C  a: b #c } {D {{unit}}} {E } {F null}]", fmt.Sprint(work.Env))
	same(t, "the profile's setup and container", []any{"module load one", true}, []any{work.Setup, work.Container == nil})
	work = mustLoad(t, job, "setup=own", "container.image=i").Stages[0].Work
	same(t, "the job's", []any{"own", &plan.Container{Image: "i", Runtime: "pyxis", GPUs: true}}, []any{work.Setup, work.Container})
}

const launchFile = `-- launch.yaml --
# a comment
version: 1
train:
    command: [python, t.py, --lr, 2e-5, "{{unit}}"]
checkpoint: {root: "run/{{index}}", framework: hf}
`

func TestLaunchDocument(t *testing.T) {
	work := mustLoad(t, "resources: {time: 4m}\nsignal: {name: usr1}\nrecovery: {lease: 5s, hangTimeout: 1m}\n"+launchFile, "launch.train.procsPerNode=2").Stages[0].Work
	same(t, "document", `version: 1
train:
  command: [python, t.py, --lr, 2e-5, '{{unit}}']
  procsPerNode: 2
  lease: 5s
  hangTimeout: 1m
checkpoint:
  root: run/{{index}}
  framework: hf
signal:
  name: usr1
  grace: 1m0s
`, work.Launch)
	same(t, "command", []string{"launch", "train"}, work.Command.Argv)
	same(t, "signal", launchfile.Signal{Name: "USR1", Grace: time.Minute}, work.Signal)
	same(t, "recovery", plan.Recovery{Retries: 3, MaxJobs: 20, Lease: 5 * time.Second, Checkpoints: true, StallAfter: 5 * time.Minute, FixedHangTimeout: true, OutageWait: 2 * time.Minute, PreemptionsAreFree: true}, work.Recovery)

	work = mustLoad(t, "recovery: {retries: 0, maxJobs: 2, fatalExitCodes: [3]}\n"+launchFile, "launch.signal.grace=0s", "launch.train.lease=9s").Stages[0].Work
	same(t, "signal", launchfile.Signal{Name: "TERM", Explicit: true}, work.Signal)
	same(t, "recovery", plan.Recovery{MaxJobs: 2, FatalExitCodes: []int{3}, Lease: 9 * time.Second, Checkpoints: true, StallAfter: 5 * time.Minute, OutageWait: 2 * time.Minute}, work.Recovery)
}

func TestWhenTheLaunchFileIsRead(t *testing.T) {
	const other = "-- other.yaml --\ntrain: {command: [other]}\n"
	for _, c := range []struct{ job, set, want string }{
		{"name: n", "name=n", "t.py"},
		{"command: [launch, train]", "name=n", "t.py"},
		{"command: [dispatch, launch, train, -f, other.yaml]", "name=n", "other"},
		{"command: cd x && launch train | tee log", "name=n", "t.py"},
		{"steps: [{command: [a]}, {command: [launch, train]}]", "name=n", "t.py"},
		{"command: [bash, run.sh]\nlaunch: other.yaml", "name=n", "other"},
		{"vars: {f: other}\nlaunch: '{{f}}.yaml'", "name=n", "other"},
		{trainer, "launch=other.yaml", "other"},
		{"launch: missing.yaml", "launch=other.yaml", "other"},
		{"launch: other.yaml", "command=[a]", ""},
		{"command: echo launch train", "name=n", ""},
	} {
		got := mustLoad(t, c.job+"\n"+launchFile+other, c.set).Stages[0].Work.Launch
		if !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%s --set %s: the document is %q, want %q in it", c.job, c.set, got, c.want)
		}
	}
}

func TestSignalOfAProfileYieldsAndOfASetWins(t *testing.T) {
	const job = "launch: {train: {command: [a]}, signal: {grace: 1m}}\n-- config.yaml --\nsignal: {grace: 3m, name: INT}\n"
	same(t, "profile", launchfile.Signal{Name: "INT", Grace: time.Minute, Explicit: true}, mustLoad(t, job).Stages[0].Work.Signal)
	same(t, "set", 5*time.Minute, mustLoad(t, job, "signal.grace=5m").Stages[0].Work.Signal.Grace)
}

func TestSweep(t *testing.T) {
	const files = "-- w/d/b.wav --\n-- w/d/a b.wav --\n-- w/d/.hidden.wav --\n-- w/d/sub/c.wav --\n-- w/d/dir.wav/x --\n-- w/-e.wav --\n"
	for axis, want := range map[string]string{
		"[2e-5, 1.0, no, null, '{{v}}']":  "[2e-5 1.0 no null 7] []",
		"{range: 8-10}":                   "[8 9 10] []",
		"{range: '0-{{v}}:3'}":            "[0 3 6] []",
		"{range: 08-10}":                  "[08 09 10] []",
		"{range: '1,4-5'}":                "[1 4 5] []",
		"{files: d/*.wav}":                "[] [[d/a b.wav] [d/b.wav]]",
		"{files: '**/*.wav', chunks: 3}":  "[] [[./-e.wav d/a b.wav] [d/b.wav] [d/sub/c.wav]]",
		"{files: ../w/d/b.*, chunks: 10}": "[] [[../w/d/b.wav]]",
	} {
		got := mustLoad(t, "command: [a, '{{x}}']\nworkdir: w\nvars: {v: 7}\nsweep:\n  x: "+axis+"\n"+files).Stages[0].Work.Sweep[0]
		same(t, axis, want, fmt.Sprint(got.Values, got.Chunks))
	}
	job := mustLoad(t, plain+"snapshot: true\nsweep: {x: {files: w/d/b.wav}}\n"+files)
	same(t, "with a snapshot", [][]string{{filepath.Join(filepath.Dir(job.File), "w/d/b.wav")}}, job.Stages[0].Work.Sweep[0].Chunks)
	same(t, "the largest", "--array=0-99999", asked(mustLoad(t, "sweep: {a: {range: 1-1000}, b: {range: 1-100}}\n"+launchFile), 0))
}

func TestSnapshot(t *testing.T) {
	for text, want := range map[string]*plan.Snapshot{"true": {MaxBytes: 1 << 30}, "false": nil, "{maxSize: 5MB}": {MaxBytes: 5 << 20}} {
		same(t, text, want, mustLoad(t, plain+"snapshot: "+text).Snapshot)
	}
}

func TestSteps(t *testing.T) {
	job := mustLoad(t, `resources: {nodes: 2, gpusPerNode: 2}
vars: {n: 2}
steps:
  - {name: serve, command: serve, background: true, gpus: 1, ready: {tcp: 8000}}
  - parallel:
      - {name: a, command: [a, "{{n}}"], nodes: "{{n}}", ntasks: 2, gpus: 2, cpusPerTask: 3, mem: 1gb, srun: [--cpu-bind=cores]}
      - {command: [b]}
`, "steps.a.ntasks=4", "steps.0.ready.timeout=1m")
	same(t, "steps", [][]plan.Step{
		{{Name: "serve", Command: launchfile.Command{Bash: "serve"}, Background: true, Srun: []string{"--gpus=1"}, Ready: &plan.Ready{TCP: "localhost:8000", Timeout: time.Minute}}},
		{
			{Name: "a", Command: launchfile.Command{Argv: []string{"a", "{{n}}"}}, Nodes: 2, Ntasks: 4, Srun: []string{"--gpus=2", "--cpus-per-task=3", "--mem=1G", "--cpu-bind=cores"}},
			{Name: "step3", Command: launchfile.Command{Argv: []string{"b"}}},
		},
	}, job.Stages[0].Work.Steps)
	same(t, "command", launchfile.Command{}, job.Stages[0].Work.Command)
}

func TestStages(t *testing.T) {
	job := mustLoad(t, `name: j
resources: {mem: 1G, account: x}
sweep: {lr: [1, 2]}
launch: launch.yaml
stages:
  - {name: eval, needs: [train, prepare], when: always, command: [e], sweep: {seed: [1, 2, 3]}}
  - {name: train, needs: prepare, launch: {train: {procsPerNode: 2}}}
  - {name: prepare, command: [p], sweep: null, resources: {memPerCpu: 9G, account: y}}
  - {name: unwanted, command: [u]}
`+launchFile, "resources.account=z", "stages.train.resources.nodes=4", "stages.train.launch.train.runner=torchrun", "stages.unwanted=null")
	var got []string
	for i, s := range job.Stages {
		name, _ := s.Options.Get("job-name")
		got = append(got, fmt.Sprint(s.Work.Stage, " ", name, " ", s.Needs, " ", s.When, " ", s.SharesSweep, s.Work.Recovery.Checkpoints, " ", asked(job, i)))
	}
	same(t, "stages", []string{
		"prepare j-prepare [] success false false --mem-per-cpu=9G --account=z",
		"train j-train [prepare] success true true --nodes=4 --mem=1G --account=z --array=0-1",
		"eval j-eval [train prepare] always false false --mem=1G --account=z --array=0-5",
	}, got)
	if launch := job.Stages[1].Work.Launch; !strings.Contains(launch, "'{{unit}}']\n  procsPerNode: 2\n  runner: torchrun\n") {
		t.Errorf("the stage's changes are not merged into the launch file:\n%s", launch)
	}
}

func TestStarter(t *testing.T) {
	uncommented := strings.NewReplacer("  # checkpoint:", "  checkpoint:", "  #   ", "    ", "  # partition", "  partition", "# setup", "setup", "\n#   ", "\n  ").Replace(Starter)
	for text, checkpoints := range map[string]bool{Starter: false, uncommented: true} {
		job := mustLoad(t, text)
		same(t, "warnings and checkpoints", []any{"", checkpoints}, []any{job.Warnings.Error(), job.Stages[0].Work.Recovery.Checkpoints})
	}
}

func BenchmarkSweep(b *testing.B) {
	mustLoad(b, `sweep: {seed: {range: 0-9999}}
setup: echo {{seed}}
launch: {train: {command: "python t.py {{seed}}"}, checkpoint: {root: "r/{{seed}}", framework: hf}}`)
	for b.Loop() {
		if _, err := Load("job.yaml", Options{}); err != nil {
			b.Fatal(err)
		}
	}
}
