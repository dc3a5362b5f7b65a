package snapshot

import (
	"strings"
	"testing"
)

func TestReturnTakesTheLongestName(t *testing.T) {
	dir, name := project(t, "put code"), strings.Repeat("n", 255)
	_, c := take(t, dir)
	run(t, c.Dir(), "echo result >"+name)
	returned, stranded := c.Return()
	same(t, []any{1, 0, "result"}, []any{returned, len(stranded), run(t, dir, "cat "+name)})
}

func TestIgnoreFilesAreReadAsGitReadsThem(t *testing.T) {
	for _, c := range []struct {
		rule, path  string
		isDir, want bool
	}{
		{"[!a].txt", "b.txt", false, true},
		{"[!a].txt", "a.txt", false, false},
		{"out/**", "out", true, false},
		{"out/**", "out/a", false, true},
		{"**/a/b", "a/x/a/b", false, true},
	} {
		f := filter{rules: parseIgnore("/w", c.rule)}
		if got := f.ignores("/w/"+c.path, c.isDir); got != c.want {
			t.Errorf("%s on %s: ignored is %v, want %v", c.rule, c.path, got, c.want)
		}
	}
}
