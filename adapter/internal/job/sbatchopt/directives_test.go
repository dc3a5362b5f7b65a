package sbatchopt

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestOptions(t *testing.T) {
	for words, want := range map[string]string{
		"-N2 -p gpu -t=5":                      "--nodes=2 --partition=gpu --time==5",
		"--time 5 --part=a --job b":            "--time=5 --partition=a --job-name=b",
		"--mem 1G --ntasks=2 --ntasks-per-n 1": "--mem=1G --ntasks=2 --ntasks-per-node=1",
		"-HON2 -k -koff":                       "--hold --overcommit --nodes=2 --no-kill --no-kill=off",
		"--exclusive --exclusive=user --nice":  "--exclusive --exclusive=user --nice",
		"--tasks-per-node=1 --cluster x":       "--ntasks-per-node=1 --clusters=x",
		"--res=r --comment -x":                 "--reservation=r --comment=-x",
		"--site-flag --site-tier gold":         "--site-flag --site-tier=gold",
	} {
		header, err := ReadHeader("#SBATCH " + words)
		if err != nil {
			t.Fatalf("%s: %v", words, err)
		}
		var got []string
		for _, d := range header.Directives {
			got = append(got, Word(d.Option))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %q, want %s", words, got, want)
		}
	}
	for words, want := range map[string]string{
		"-H gpu":           `"gpu" is not an sbatch option`,
		"-H --gpu=1":       "--gpu is ambiguous",
		"-H --time":        "--time needs a value",
		"-H -N":            "-N needs a value",
		"-H --hold=yes":    "--hold takes no value",
		"-H -z":            "long options start with two dashes",
		"--exclusive user": `"user" is not an sbatch option`,
		"-H --=x":          "is not an sbatch option",
	} {
		if _, err := ReadHeader("#SBATCH " + words); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", words, err, want)
		}
	}
}

// comments maps headers to the comment that they give a job. The test with real sbatch uses them too.
var comments = map[string]string{
	`#SBATCH --comment=a`:                                  "a",
	`#SBATCH --comment a # b`:                              "a",
	"#SBATCH\t--comm\ta\t":                                 "a",
	`#SBATCH--comment=a#b`:                                 "a",
	`#SBATCH --comment="a b#c"'d "e'`:                      `a b#cd "e`,
	`#SBATCH --comment="a\"b\\c"`:                          `a"b\c`,
	`#SBATCH --comment='a\b\'c'`:                           "ab'c",
	`#SBATCH --comment=a\#b`:                               "a#b",
	`#SBATCH --comment=$HOME/%j/<x>`:                       "$HOME/%j/<x>",
	`#SBATCH --comment=a -N1 --comment=b`:                  "b",
	`#SBATCH --comment=a "" --comment=b`:                   "a",
	`#SBATCH --comment=a # it's --comment=b`:               "a",
	"#SBATCH --comment\n#SBATCH -N1":                       "-N1",
	"#SBATCH\n\n  # text\n#SBATCH --comment=a":             "a",
	"#SBATCH --comment=a\n #SBATCH --comment=b":            "a",
	"#SBATCH --comment=a\n# SBATCH --comment=b":            "a",
	"#SBATCH --comment=a\n##SBATCH --comment=b":            "a",
	"#SBATCH --comment=a\n#sbatch --comment=b":             "a",
	"#SBATCH --comment=a\nx=1\n#SBATCH --comment=b":        "a",
	"#SBATCH --comment=a\ncat <<E\n#SBATCH --comment=b\nE": "a",
	"#SBATCH --comment=a\n#SLURM --comment=b":              "b",
}

// refused maps headers that sbatch refuses to our message.
var refused = map[string]string{
	`#SBATCH --job-name=a b`:  `line 2: sbatch refuses this directive: "b" is not an sbatch option`,
	`#SBATCH --comment=it's`:  "line 2: sbatch refuses this directive: its ' is not closed",
	`#SBATCH --gpu=1`:         "--gpu is ambiguous",
	`#SBATCH --time`:          "--time needs a value",
	`#SBATCH --nodes = 1`:     `"1" is not an sbatch option`,
	`#SBATCH -N1 : -N1`:       "heterogeneous",
	"#SBATCH \u2013-nodes=1":  "a typographic dash",
	`#SBATCH --exclusive yes`: `"yes" is not an sbatch option`,
}

func comment(t *testing.T, header string) string {
	t.Helper()
	h, err := ReadHeader("#!/bin/bash\n" + header + "\n")
	if err != nil {
		t.Fatalf("%s: %v", header, err)
	}
	for _, d := range slices.Backward(h.Directives) {
		if d.Name == "comment" {
			return d.Value
		}
	}
	return ""
}

func TestReadHeader(t *testing.T) {
	for header, want := range comments {
		if got := comment(t, header); got != want {
			t.Errorf("%s: got %q, want %q", header, got, want)
		}
	}
	if got := comment(t, "#SBATCH --comment=<your team's name> # fill in"); got != "<your team's name>" {
		t.Errorf("a blank became %q", got)
	}
	for header, want := range refused {
		if _, err := ReadHeader("#!/bin/bash\n" + header); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", header, err, want)
		}
	}
	if _, err := ReadHeader("#SBATCH -N1\n#SBATCH hetjob\n"); err == nil || !strings.Contains(err.Error(), `line 2: "hetjob" makes this a heterogeneous job`) {
		t.Errorf("hetjob: %v", err)
	}
}

func TestLinesCommentsAndRemarks(t *testing.T) {
	h, err := ReadHeader("#!/bin/bash\n#SBATCH -N2 -p gpu  # big ones\n# SBATCH -c4\n #SBATCH -c4\n##SBATCH -c4\n#SBATCH -A\n#SBATCH -H\n\nsrun x\n")
	if err != nil {
		t.Fatal(err)
	}
	var got []Remark
	for _, d := range h.Directives {
		got = append(got, Remark{d.Line, Word(d.Option) + "|" + d.Comment})
	}
	want := []Remark{
		{2, "--nodes=2|"}, {2, "--partition=gpu|big ones"}, {6, "--account=-H|"},
		{3, `Slurm ignores "# SBATCH -c4", since it does not start with exactly #SBATCH; it stays a comment`},
		{4, `Slurm ignores "#SBATCH -c4", since it is indented; it stays a comment`},
		{6, `-A has no value, so sbatch takes "-H" from line 7 for it`},
	}
	if diff := cmp.Diff(want, append(got, h.Remarks...)); diff != "" || h.Lines != 8 {
		t.Errorf("%d lines, and (-want +got):\n%s", h.Lines, diff)
	}
}

func FuzzReadHeader(f *testing.F) {
	for header := range comments {
		f.Add(header)
	}
	f.Fuzz(func(t *testing.T, script string) {
		h, err := ReadHeader(script)
		if err != nil {
			if remark, ok := errors.AsType[*Remark](err); !ok || remark.Line < 1 {
				t.Fatalf("an error without a line: %v", err)
			}
			return
		}
		for _, d := range h.Directives {
			if again, _, err := Next([]string{Word(d.Option)}); err != nil || len(again) != 1 || again[0] != d.Option {
				t.Errorf("%+v reads back as %+v, %v", d.Option, again, err)
			}
		}
	})
}
