package placeholder

import (
	"strings"
	"testing"
)

func TestRereadInBash(t *testing.T) {
	for script, want := range map[string]int{
		`echo "echo {{x}}" | bash -e`:                1,
		`printf %s {{x}} | sudo sh -euo pipefail`:    1,
		"cat <<E | ssh h bash\nls {{x}}\nE":          1,
		`source <(echo "echo {{x}}")`:                1,
		`. <(echo {{x}})`:                            1,
		`sbatch -N1 --wrap "echo {{x}}"`:             1,
		`id=$(sbatch --wrap="echo {{x}} {{y}}")`:     2,
		`timeout 5 ssh h echo {{x}}`:                 1,
		`ssh h echo {{x}}`:                           0, // Bash limits this one
		`sbatch job.sh {{x}}`:                        0,
		`echo {{x}} | bash run.sh`:                   0,
		`echo {{x}} | ssh h cat`:                     0,
		`source <(python gen.py {{x}})`:              0,
		`diff <(echo {{x}}) b`:                       0,
		`timeout 5 rsync -e ssh {{x}} h:`:            0,
		`python a.py --launcher ssh {{x}}; A={{x}}`:  0,
		`bash -c 'ls "$1"' _ {{x}} # ssh h ls {{x}}`: 0,
	} {
		if got := RereadInBash(script); len(got) != want {
			t.Errorf("%s: found %d, want %d", script, len(got), want)
		}
	}
}

func TestARereadIsCertainOnlyWhereTheShellIsTheProgram(t *testing.T) {
	for command, want := range map[string]likelihood{
		"bash -c":                           surely,
		"bash -euo pipefail --rcfile rc -c": surely,
		"srun -n 1 --mem=1G env A=b sh -c":  surely,
		"timeout 1h ssh -p 22 h ls -l":      surely,
		"sbatch -N1 --wrap":                 surely,
		"apptainer exec a.sif bash -c":      perhaps,
		"python a.py --shell bash -c":       perhaps,
		"bash wrap.sh bash -c":              perhaps,
		"srun -p gpu ssh h ls":              perhaps,
		"srun -J ssh python a.py":           perhaps,
		"timeout 5 ssh -i":                  perhaps,
		"timeout 5 watch -x python a.py":    perhaps,
		"srun python main.py eval":          no,
		"srun -J eval python main.py":       no,
		"srun python main.py ssh h":         no,
		"timeout 1h python cli.py watch":    no,
		"bash run.sh -c":                    no,
		"bash -e run.sh -c":                 no,
		"sbatch job.sh -c":                  no,
	} {
		items := append(strings.Fields(command), "{{x}}")
		found := RereadInArgv(items, len(items)-1)
		if (found == nil) != (want == no) || found != nil && found[0].Certain != (want == surely) {
			t.Errorf("%s: got %+v, want %d", command, found, want)
		}
		if want != no {
			continue
		}
		script := command + " {{x}}"
		if _, err := (Values{Scalars: map[string]string{"x": "a b"}}).Bash(script); err != nil || RereadInBash(script) != nil {
			t.Errorf("%s: got %v and %+v", script, err, RereadInBash(script))
		}
	}
}

func TestRereadValueIsDataOnlyWithinItsQuotes(t *testing.T) {
	for _, c := range []struct{ code, data, notData string }{
		{`ls {{x}}`, "日本/a#1.wav", "a b"},
		{`ls {{x}}`, "", "~/a"},
		{`ls "{{x}}"`, "it's (1); a", "$(a)"},
		{`ls '{{x}}'`, `"$(a)"`, "it's"},
		{`eval "{{x}}"`, "a", "a; b"},
	} {
		inArgv := RereadInArgv([]string{"srun", "bash", "-lc", c.code}, 3)
		inBash := RereadInBash(`sbatch --wrap "` + strings.ReplaceAll(c.code, `"`, `\"`) + `"`)
		for _, found := range [][]Reread{inArgv, inBash} {
			if len(found) != 1 || !found[0].IsData(c.data) || found[0].IsData(c.notData) {
				t.Errorf("%s: %+v must take %q for data, and not %q", c.code, found, c.data, c.notData)
			}
		}
	}
	if found := RereadInArgv([]string{"bash", "-c", `ls "$1"`, "_", "{{x}}"}, 4); found != nil {
		t.Errorf("an argument of the code was taken for code: %+v", found)
	}
}
