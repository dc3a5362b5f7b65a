//go:build slurm

package snapshot

import (
	"path/filepath"
	"testing"
)

// It has the tag because make test does not need git.
func TestWithGit(t *testing.T) {
	dir := project(t, ignoring+"; git init -q; commit")
	listing, c := take(t, dir)
	checkIgnoring(t, c)
	same(t, []any{run(t, dir, "git rev-parse HEAD"), false}, []any{listing.Commit, listing.Dirty})

	run(t, dir, `git add -f x.log; rm keep.log; echo edited >a.py; put new lib/m.py lib/m.o; cd lib; git init -q; echo '*.o' >.git/info/exclude; commit`)
	listing, c = take(t, dir)
	same(t, ".gitignore a.py lib/m.py new src/.gitignore src/data src/local src/top x.log", find(t, c, "f"))
	same(t, []any{"edited", true}, []any{run(t, c.Dir(), "cat a.py"), listing.Dirty})

	// A repository that ignores all of workdir says nothing of it.
	listing, c = take(t, filepath.Join(dir, "data"))
	same(t, []string{"big", ""}, []string{find(t, c, "f"), listing.Commit})
}
