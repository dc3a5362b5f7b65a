package shell

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func newSession(t *testing.T, files map[string]string) Session {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o755)); err != nil {
			t.Fatal(err)
		}
	}
	return Session{Env: []string{"PATH=/usr/bin:/bin", "HOME=" + dir}, Dir: dir}
}

func setup(t *testing.T, s Session, text string) (Session, error) {
	t.Helper()
	null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer null.Close()
	return s.Login(t.Context(), text).Setup(t.Context(), text, text, []string{"first arg"}, null, null)
}

func output(t *testing.T, script *Script) (string, int) {
	t.Helper()
	var out strings.Builder
	script.Stdout, script.Stderr = &out, &out
	code := ExitCode(script.Run())
	return strings.TrimSpace(out.String()), code
}

func TestSetupReachesTheCommand(t *testing.T) {
	files := map[string]string{
		"sub/file":  "",
		"sloppy.sh": "echo $NEVER_SET\nfalse\nFROM_FILE=yes\n",
		".bashrc": `case $- in *i*) ;; *) return ;; esac
conda() { grep -q nothing /dev/null; export ACTIVE=$2; }
export FROM_RC=rc HOME_KEPT=rc`,
		".bash_profile": `module() { export LOADED=$2; }`,
	}
	for _, c := range []struct{ setup, command, want string }{
		{`A=1; export B="two words"`, `sh -c 'echo "$A $B"'`, "1 two words"},
		{"A=$'x\\ny=z'", `echo "$A"`, "x\ny=z"},
		{`A=$1`, `echo "$A"`, "first arg"},
		{`unset HOME`, `echo "${HOME-unset}"`, "unset"},
		{`cd sub`, `ls`, "file"},
		{`args=(a "b c"); declare -A m=([k]=v)`, `echo "${args[1]} ${m[k]}"`, "b c v"},
		{`greet() { echo hi; }`, `greet`, "hi"},
		{`umask 027; ulimit -n 321`, `umask; ulimit -n`, "0027\n321"},
		{`source sloppy.sh`, `echo $FROM_FILE`, "yes"},
		{"set +e\nsource sloppy.sh\nfalse\nA=on", `echo $A`, "on"},
		{`[ -f nothing ] && A=1`, `echo ran`, "ran"},
		{`A=$(false | true)$(false; echo b)`, `echo $A`, "b"},
		{`set -euxo pipefail; IFS=:; PATH=/nowhere; A=1`, `echo $A`, "1"},
		{"module load cuda\nconda activate base", `echo $LOADED $ACTIVE $FROM_RC $HOME_KEPT ${PATH%%:*}`, "cuda base rc own /usr/bin"},
		{`set -a; A=1; set +a; B=2; HOSTNAME=h; f() { echo f; }`, `bash -c 'echo $A $B $HOSTNAME $(f)'`, "1 2 h f"},
		{`set +a; COMPILER=cc; COMPONENTS=(a b); printf -v BIG %200000s; export -n HOME`, `echo $COMPILER ${COMPONENTS[1]} ${#BIG} ${HOME-unset}`, "cc b 0 unset"},
		{`set +a; for i in {10..29}; do printf -v BIG$i %120000s; done; Z=z`, `echo ${#BIG10} ${#BIG11} $Z`, "120000 0 z"},
		{`LC_ALL=C.UTF-8; set +a; printf -v BIG 'é%.0s' {1..70000}; Z=z`, `echo ${#BIG} $Z $LC_ALL`, "0 z C.UTF-8"},
		{`set +a; eval "f() { : $(printf %0140000d); }"; Z=z`, `echo $Z $(type -t f)`, "z"},
		{`TOKEN=t; export -n TOKEN; f() { :; }; export -nf f`, `echo ${TOKEN-unset} $(type -t f)`, "unset"},
		{`set +a; A=1 B=2 C=3 Z=z; export -n A; declare +x B; for v in C; do export -n "$v"; done`, `echo $A$B$C$Z`, "z"},
		{`set -u; f() { TOKEN=t; export -n TOKEN; }; f; set +a; Z=z`, `echo ${TOKEN-unset} $Z`, "unset z"},
		{`echo 'set +a; A=1' >off.sh; source off.sh`, `echo $A`, "1"},
		{`f() { TOKEN=t; export -n TOKEN; }; f`, `echo ${TOKEN-unset}`, "unset"},
		{`set +a; mkdir new; cd "$_"`, `basename "$PWD"`, "new"},
		{`name=mine; limits=too`, `echo $name $limits`, "mine too"},
		{`set +a -o pipefail; [[ a =~ a ]]; sleep 0`, `env | cut -d= -f1 | sort | xargs`, "HOME HOME_KEPT PATH PWD SHLVL _"},
		{`A=1`, `env | grep -c -i __dispatch || :`, "0"},
	} {
		s, err := setup(t, newSession(t, files).With("HOME_KEPT=own"), c.setup)
		if err != nil {
			t.Errorf("%q: %v", c.setup, err)
			continue
		}
		if got, code := output(t, s.Bash(t.Context(), "command", c.command, nil, "TERM")); got != c.want || code != 0 {
			t.Errorf("after %q, %q gave %q and %d, want %q", c.setup, c.command, got, code, c.want)
		}
	}
}

func TestSetupFailureIsNamed(t *testing.T) {
	files := map[string]string{"sloppy.sh": "false\ntrue\n", "failing.sh": "false\nreturn 4\n"}
	for text, want := range map[string]Failure{
		"A=1\n  no-such-program x\ntouch after":     {127, 2, "no-such-program x"},
		"source sloppy.sh\nsh -c 'exit 3'\ntrue":    {3, 2, "sh -c 'exit 3'"},
		"source failing.sh\ntouch after":            {4, 1, "source failing.sh"},
		"f() { false; return 5; }\nf\ntouch after":  {5, 2, "f"},
		"if true; then\n false\nfi\ntouch after":    {1, 2, "false"},
		"A=$(exit 6)\ntouch after":                  {6, 1, "A=$(exit 6)"},
		"exit 0\ntouch after":                       {},
		"trap 'exit 0' EXIT\nsh -c 'exit 3'\ntrue":  {0, 2, "sh -c 'exit 3'"},
		"source /no/such/file\ntouch after":         {Code: 1},
		"set +e\nfalse\nset -e\nfalse\ntouch after": {1, 4, "false"},
	} {
		s := newSession(t, files)
		_, err := setup(t, s, text)
		got, _ := errors.AsType[*Failure](err)
		if diff := cmp.Diff(&want, got); diff != "" {
			t.Errorf("%q: %s", text, diff)
		}
		if _, err := os.Stat(s.Abs("after")); err == nil {
			t.Errorf("%q went on after its failure", text)
		}
	}
}

func TestExitTrapOfSetupRunsAfterTeardown(t *testing.T) {
	s, err := setup(t, newSession(t, nil), `touch scratch; trap 'rm scratch; echo cleaned' EXIT`)
	if err != nil {
		t.Fatal(err)
	}
	if got, _ := output(t, s.Teardown(t.Context(), "false; ls", nil)); got != "scratch\ncleaned" {
		t.Errorf("teardown printed %q", got)
	}
}

func TestFailureInAPipeOrBeforeTheLastLineIsTheCommands(t *testing.T) {
	for _, text := range []string{"sh -c 'exit 42' | cat", "sh -c 'exit 42'\necho done"} {
		if _, code := output(t, newSession(t, nil).Bash(t.Context(), "command", text, nil, "TERM")); code != 42 {
			t.Errorf("%q exited %d", text, code)
		}
	}
}

func TestArgvGetsLimitsAndPath(t *testing.T) {
	s, err := setup(t, newSession(t, map[string]string{"bin/tool": "#!/bin/sh\necho \"$1\" $(ulimit -n)"}), `PATH=$PWD/bin:$PATH; ulimit -n 300`)
	if err != nil {
		t.Fatal(err)
	}
	if out, err := s.Command(t.Context(), "tool", "$(x) *").Output(); err != nil || string(out) != "$(x) * 300\n" {
		t.Errorf("got %q, %v", out, err)
	}
	if code := ExitCode(s.Command(t.Context(), "missing").Run()); code != 127 {
		t.Errorf("a missing program gave %d", code)
	}
}
