package script

import (
	"bytes"
	"encoding/gob"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/launcher/launchfile"
)

// seen is what the test binary found when a script made it the supervisor.
type seen struct {
	Work            *plan.Work
	Rest, Args, Env []string
	Open            []int // inherited descriptors left after Read
}

func TestMain(m *testing.M) {
	if len(os.Args) < 2 || os.Args[1] != "supervise" {
		os.Exit(m.Run())
	}
	work, rest, err := Read(os.Args[2:])
	if err == nil {
		s := seen{Work: work, Rest: rest, Args: os.Args, Env: os.Environ()}
		for descriptor := 3; descriptor < 12; descriptor++ {
			if _, err := consume(descriptor); err != errNotOpened { //nolint:errorlint // consume returns it bare
				s.Open = append(s.Open, descriptor)
			}
		}
		err = gob.NewEncoder(os.Stdout).Encode(s)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

type failer interface{ Fatalf(string, ...any) }

func self(t failer) string {
	path, err := os.Executable()
	if err != nil {
		t.Fatalf("%v", err)
	}
	return path
}

func write(t failer, dir string, stage plan.Stage) string {
	script, err := Render(stage)
	path := filepath.Join(dir, "job.sbatch")
	if err == nil {
		err = os.WriteFile(path, script, 0o600)
	}
	if err != nil {
		t.Fatalf("%v", err)
	}
	return path
}

func run(t failer, dir string, work plan.Work, env []string, args ...string) seen {
	path := write(t, dir, plan.Stage{Work: work})
	command := exec.Command("bash", append([]string{path}, args...)...)
	command.ExtraFiles = make([]*os.File, 9) // closes those that make or a profiler has passed down
	var stderr bytes.Buffer
	// Under -cover the test binary complains on stderr unless it has a folder for its counters.
	command.Dir, command.Env, command.Stderr = dir, append(env, "GORACE=atexit_sleep_ms=0", "GOCOVERDIR="+os.Getenv("GOCOVERDIR")), &stderr
	out, err := command.Output()
	var s seen
	if err == nil {
		err = gob.NewDecoder(bytes.NewReader(out)).Decode(&s)
	}
	if err != nil || stderr.Len() > 0 {
		script, _ := os.ReadFile(path)
		t.Fatalf("%v: %s\n%s", err, &stderr, script)
	}
	work.Recovery.PreemptionsAreFree = false // the run's record carries it
	if diff := cmp.Diff(&work, s.Work, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("the work changed (-rendered +read):\n%s", diff)
	}
	return s
}

var fragments = []string{
	"a", "b c", " ", "\t", "\n", "\r\n", "'", `"`, `\`, "\\\n", "$", "$HOME", "$(touch ran)", "`touch ran`", "${x", "#", "%j", "!", "*", "~", "~/",
	"=", "--", "--run-x=1", "é", "日本語", "\u2019", "\u201c", "\u00a0", "\u2013", "\ufffd", "\x01", "\x7f", "\xff", "\x1b[0m", "{{x}}", ";", "&", "|", "<<", ")",
	"\nSETUP\n", "\nSETUP_2\n", "\n  ENV \n", "\nCOMMAND;\n", "\nteardown\n", "\nVALUES)\n", "\nSTEPS\n", "\n#PBS -l x\n", "#BSUB", "\n#SBATCH -N9\n",
	"\n# shellcheck disable=all\n",
}

var text = rapid.Custom(func(t *rapid.T) string {
	return strings.Join(rapid.SliceOfN(rapid.SampledFrom(fragments), 0, 5).Draw(t, "fragments"), "")
})

// fill draws every field by reflection, so that a field which the script does not carry fails the test.
func fill(t *rapid.T, v reflect.Value) {
	switch v.Kind() {
	case reflect.String:
		v.SetString(text.Draw(t, "text"))
	case reflect.Bool:
		v.SetBool(rapid.Bool().Draw(t, "bool"))
	case reflect.Int:
		v.SetInt(rapid.Int64Range(0, 300).Draw(t, "int"))
	case reflect.Int64:
		unit := rapid.SampledFrom([]time.Duration{1, time.Millisecond, time.Second, time.Minute, time.Hour}).Draw(t, "unit")
		v.SetInt(rapid.Int64Range(0, 130).Draw(t, "count") * int64(unit))
	case reflect.Pointer:
		if rapid.Bool().Draw(t, "present") {
			target := reflect.New(v.Type().Elem())
			if fill(t, target.Elem()); !target.Elem().IsZero() {
				v.Set(target)
			}
		}
	case reflect.Struct:
		for i := range v.NumField() {
			fill(t, v.Field(i))
		}
	case reflect.Slice:
		for range rapid.IntRange(0, 3).Draw(t, "length") {
			item := reflect.New(v.Type().Elem()).Elem()
			fill(t, item)
			v.Set(reflect.Append(v, item))
		}
	case reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for range rapid.IntRange(0, 3).Draw(t, "length") {
			key, item := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
			fill(t, key)
			fill(t, item)
			v.SetMapIndex(key, item)
		}
	default:
		t.Fatalf("cannot draw a %s", v.Type())
	}
}

// anyWork keeps only to the invariants that package plan states.
var anyWork = rapid.Custom(func(t *rapid.T) plan.Work {
	var w plan.Work
	fill(t, reflect.ValueOf(&w).Elem())
	for i := range w.Env {
		w.Env[i].Name = fmt.Sprint("NAME_", i)
	}
	for i := range w.Sweep {
		axis := &w.Sweep[i]
		axis.Name += fmt.Sprint(i)
		axis.Together = axis.Together && i > 0
		if axis.Values != nil || axis.Chunks == nil {
			axis.Values, axis.Chunks = append(axis.Values, "1"), nil
		}
	}
	w.Steps = slices.DeleteFunc(w.Steps, func(group []plan.Step) bool { return len(group) == 0 })
	switch rapid.IntRange(0, 2).Draw(t, "kind") {
	case 0:
		w.Command = launchfile.Command{}
	case 1:
		w.Steps, w.Command.Argv = nil, nil
	default:
		w.Steps, w.Command.Bash = nil, ""
	}
	return w
})

func TestAnyWorkSurvivesBash(t *testing.T) {
	dir := t.TempDir()
	for seed := range 150 {
		locale := []string{"LC_ALL=C", "LC_ALL=C.UTF-8"}[seed%2]
		rest := []string{"--run-id=a b", "--run-home=$HOME'"}
		s := run(t, dir, anyWork.Example(seed), []string{locale}, append([]string{self(t)}, rest...)...)
		if !slices.Equal(s.Rest, rest) || s.Open != nil {
			t.Fatalf("seed %d: rest = %q, descriptors left open = %v", seed, s.Rest, s.Open)
		}
	}
	if _, err := os.Stat(filepath.Join(dir, "ran")); err == nil {
		t.Error("the batch shell ran the user's text")
	}
}

func TestLargeSectionsSurvive(t *testing.T) {
	paths := make([]string, 30000)
	for i := range paths {
		paths[i] = fmt.Sprintf("data/speaker %d.wav", i)
	}
	work := plan.Work{Setup: strings.Repeat("echo hello\n", 20000), Sweep: plan.Sweep{{Name: "audio", Chunks: [][]string{paths}}}}
	run(t, t.TempDir(), work, nil, self(t))
}

func TestWithoutArgumentsItRunsDispatchFromPathAndLeavesTheEnvironment(t *testing.T) {
	dir := t.TempDir()
	if err := os.Symlink(self(t), filepath.Join(dir, "dispatch")); err != nil {
		t.Fatal(err)
	}
	work := plan.Work{
		Env: []plan.Variable{{Name: "TOKEN", Value: "secret"}}, Vars: map[string]string{"key": "secret"},
		Setup: "export A=secret", Command: launchfile.Command{Argv: []string{"python", "secret.py"}},
	}
	s := run(t, dir, work, []string{"PATH=" + dir, "KEPT=1"})
	if all := fmt.Sprint(s.Args, s.Env); strings.Contains(all, "secret") || s.Rest != nil {
		t.Errorf("argv and environment: %s; rest: %q", all, s.Rest)
	}
	for _, entry := range s.Env {
		name, _, _ := strings.Cut(entry, "=")
		if !slices.Contains([]string{"PATH", "KEPT", "GORACE", "GOCOVERDIR", "PWD", "SHLVL", "_"}, name) {
			t.Errorf("the script added %s", entry)
		}
	}
}

func TestReadRefusesADamagedScript(t *testing.T) {
	for script, want := range map[string]string{
		`exec "$1" supervise --setup=fd:3`:                        "setup: bash did not open it",
		`exec "$1" supervise --setup=fd:3 3</dev/null`:            "setup: bash did not open it",
		`exec "$1" supervise --setup=fd:0`:                        `"fd:0" does not name a descriptor`,
		`exec "$1" supervise --retries=many`:                      `--retries cannot be "many"`,
		`exec "$1" supervise --future=1`:                          "render the script again",
		`exec "$1" supervise --env=fd:3 3<<<"unset A"`:            `env: unexpected line starting "unset"`,
		`exec "$1" supervise --command=fd:3 3<<<"echo 'a"`:        "a quoted word does not end",
		`exec "$1" supervise --steps=fd:3 3<<<"alongside a -- b"`: "unexpected line",
	} {
		out, err := exec.Command("bash", "-c", script, "bash", self(t)).CombinedOutput()
		if err == nil || !strings.Contains(string(out), want) {
			t.Errorf("%s: got %v, %q; want %q", script, err, out, want)
		}
	}
}

func TestRenderRefusesWhatSlurmCannotCarry(t *testing.T) {
	option := func(name, value string) plan.Stage {
		return plan.Stage{Options: plan.Options{{Name: name, Value: value, HasValue: true}}}
	}
	for want, stage := range map[string]plan.Stage{
		"--comment holds a line break":  option("comment", "a\nb"),
		"--chdir holds a line break":    option("chdir", "a\r"),
		"--account holds a NUL":         option("account", "a\x00"),
		"--output holds a backslash":    option("output", `a\b`),
		"--job-name has 1100 bytes":     option("job-name", strings.Repeat("a", 1100)),
		"cannot write the directive":    option("a b", "c"),
		"workdir holds a NUL":           {Work: plan.Work{Workdir: "/a\x00"}},
		"its largest part is nodeSetup": {Work: plan.Work{Setup: "true", NodeSetup: strings.Repeat("true\n", 1<<20)}},
	} {
		if _, err := Render(stage); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
