package launchfile

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"dispatch-slurm/launcher/placeholder"
)

func TestDefaults(t *testing.T) {
	got, err := Load("launch.yaml", []byte(`version: 1
train:
  command: [python, train.py, --output_dir, /shared/run]
  procsPerNode: 4
checkpoint:
  root: /shared/run
  framework: hf
  resumeFlag: --resume_from_checkpoint
`), placeholder.Values{})
	want := &Config{
		Version:    1,
		Train:      Train{Command: Command{Argv: []string{"python", "train.py", "--output_dir", "/shared/run"}}, ProcsPerNode: 4, Runner: "direct", StallAfter: 5 * time.Minute, Lease: 20 * time.Second},
		Checkpoint: &Checkpoint{Root: "/shared/run", Framework: "hf", ResumeFlag: "--resume_from_checkpoint"},
		Signal:     Signal{Name: "TERM", Grace: 2 * time.Minute},
		GPU:        GPU{Health: "optional"},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(err, diff)
	}
}

func TestSignal(t *testing.T) {
	got, err := Load("l", []byte("train: {command: a}\nsignal: {name: sigusr1, grace: 0s}\ngpu: {health: off}"), placeholder.Values{})
	if err != nil || got.Signal != (Signal{Name: "USR1", Explicit: true}) || got.GPU.Health != "off" || got.Checkpoint != nil {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestPlaceholders(t *testing.T) {
	data := []byte(`train:
  command: [python, "{{audio}}", "--lr={{lr}}", "{{other}}", "{{env.N}}"]
  procsPerNode: "{{env.N}}"
  runner: "{{env.RUNNER}}"
  hangTimeout: "{{n}}m"
checkpoint: {root: "{{env.SCRATCH}}/{{n}}", framework: hf}
`)
	values := placeholder.Values{Scalars: map[string]string{"n": "2", "lr": "{{n}} $(x)"}, Lists: map[string][]string{"audio": {"a b", "c"}}}
	got, err := Load("l", data, values)
	if err != nil || got.Checkpoint.Root != "{{env.SCRATCH}}/2" || got.Train.ProcsPerNode != 0 || got.Train.HangTimeout != 2*time.Minute {
		t.Fatalf("without an environment: got %+v, %v", got, err)
	}
	env := map[string]string{"N": "8", "RUNNER": "perNode", "SCRATCH": "/s"}
	values.Env = func(name string) (string, bool) {
		value, ok := env[name]
		return value, ok
	}
	if got, err = Load("l", data, values); err != nil || got.Checkpoint.Root != "/s/2" || got.Train.ProcsPerNode != 8 || got.Train.Runner != "perNode" {
		t.Fatalf("got %+v, %v", got, err)
	}
	if diff := cmp.Diff([]string{"python", "a b", "c", "--lr={{n}} $(x)", "{{other}}", "8"}, got.Train.Command.Argv); diff != "" {
		t.Error(diff)
	}
	delete(env, "SCRATCH")
	if _, err = Load("l", data, values); err == nil || !strings.HasPrefix(err.Error(), "l:6:20: ") || !strings.Contains(err.Error(), "SCRATCH is not set") {
		t.Errorf("unset variable: %v", err)
	}
	const bash = "echo {{lr}}"
	want, _ := values.Bash(bash)
	if got, err = Load("l", []byte("train:\n  command: "+bash), values); err != nil || got.Train.Command.Bash != want || !strings.Contains(want, "'") {
		t.Errorf("bash: got %+v, %v", got, err)
	}
}

func TestFaults(t *testing.T) {
	const train = "train: {command: [a]}\n"
	for text, want := range map[string]string{
		"version: 1":                                       "l:1:1: train.command is missing",
		"version: 2\n" + train:                             "l:1:10: version cannot be",
		"train: {command: []}":                             "l:1:18: the command is empty",
		"train: {command: [python train.py]}":              "l:1:19: \"python train.py\" would be the name of one program",
		"train: {command: a, procsPerNode: 0}":             "l:1:35: train.procsPerNode cannot be 0",
		"train: {command: a, nproc_per_node: 2}":           `did you mean "procsPerNode"?`,
		"train: {command: a, runner: pernode}":             `did you mean "perNode"?`,
		"train: {command: a, lease: 0s}":                   "l:1:28: a lease of 0s",
		"train: {command: a, srun: [x]}":                   "no option of srun",
		train + "checkpoint: {root: /x}":                   "l:2:13: checkpoint.framework is missing",
		train + "checkpoint: {framework: hf}":              "checkpoint.root is missing",
		train + "checkpoint: {}":                           "needs root and framework",
		train + "signal: {name: KILL}":                     "l:2:16: signal.name cannot be",
		train + "signal: {grace: 120}":                     "with a unit",
		"train: {command: a, srun: [-l, --ntasks=8]}":      "use train.procsPerNode",
		"train: {command: a, srun: [-N1]}":                 "-N1 cannot be given",
		train + "signal: USR1":                             "signal must be a map",
		"train: {command: [torchrun, a.py], runner: nope}": "train.runner cannot be",
	} {
		if _, err := Load("l", []byte(text), placeholder.Values{}); !strings.Contains(fmt.Sprint(err), want) || strings.Contains(fmt.Sprint(err), "\n") {
			t.Errorf("%q: got %v, want one error with %q", text, err, want)
		}
	}
}

func TestDirectRefusesALauncher(t *testing.T) {
	for command, want := range map[string]string{
		"[torchrun, --nproc_per_node=4, a.py]":             "torchrun",
		"[/opt/bin/torchrun, a.py]":                        "torchrun",
		"[python3, -u, -m, torch.distributed.run, a.py]":   "torch.distributed.run",
		"[env, A=b, accelerate, launch, a.py]":             "accelerate launch",
		"[uv, run, deepspeed, a.py]":                       "deepspeed",
		"[bash, -c, srun python a.py]":                     "srun",
		"cd x && A=b exec torchrun a.py | tee log":         "torchrun",
		"[python, a.py, --launcher, torchrun, -m, srun]":   "",
		"[python, a.py, --deepspeed, c.json]":              "",
		"[python, -m, mypackage.train]":                    "",
		"echo torchrun; accelerate env; python a.py $SRUN": "",
	} {
		_, err := Load("l", []byte("train:\n  command: "+command), placeholder.Values{})
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), "starts workers with "+want+",") {
			t.Errorf("%s: got %v, want %q", command, err, want)
		}
		if _, err := Load("l", []byte("train:\n  runner: perNode\n  command: "+command), placeholder.Values{}); err != nil {
			t.Errorf("%s under perNode: %v", command, err)
		}
	}
}
