package snapshot

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"dispatch-slurm/adapter/internal/run/record"
)

// project runs a script in a new workdir.
func project(t *testing.T, script string) string {
	t.Helper()
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	dir := filepath.Join(t.TempDir(), "group", "project")
	must(t, os.MkdirAll(dir, 0o755))
	run(t, dir, script)
	return dir
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func run(t *testing.T, dir, script string) string {
	t.Helper()
	const prelude = `put() { for f; do mkdir -p "$(dirname "$f")"; echo "$f" >"$f"; done; }
commit() { git add . && git -c user.name=u -c user.email=u@localhost commit -qm c; }
`
	cmd := exec.Command("bash", "-ec", prelude+script)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.Join(strings.Fields(string(out)), " ")
}

func take(t *testing.T, workdir string, shared ...string) (*Listing, *Copy) {
	t.Helper()
	listing, err := List(t.Context(), workdir, 1<<20, shared)
	must(t, err)
	runDir, done := t.TempDir(), int64(0)
	_, err = listing.Take(t.Context(), runDir, func(bytes int64) { done = bytes })
	must(t, err)
	same(t, listing.Bytes, done)
	c, err := Open(runDir)
	must(t, err)
	return listing, c
}

func same(t *testing.T, want, got any) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func find(t *testing.T, c *Copy, kind string) string {
	return run(t, c.Dir(), "find . -type "+kind+" | cut -c3- | LC_ALL=C sort")
}

const ignoring = `printf '%s\n' '# note' '*.log' '!keep.log' /top 'data/' 'out/**' '!out/.gitkeep' '{a}' >.gitignore; echo local >>.gitignore
put a.py x.log keep.log top src/top src/data src/y.log data/big out/.gitkeep out/old '{a}' src/__pycache__/m.pyc venv/pyvenv.cfg venv/bin/python
echo '!local' >src/.gitignore; put local src/local; mkdir empty`

func checkIgnoring(t *testing.T, c *Copy) {
	same(t, ".gitignore a.py keep.log src/.gitignore src/data src/local src/top", find(t, c, "f"))
	same(t, "data empty local out src/y.log top venv x.log {a}", find(t, c, "l"))
	same(t, "data/big", run(t, c.Dir(), "cat data/big"))
}

func TestWithoutGit(t *testing.T) {
	dir, path := project(t, ignoring+"; mkdir .git"), os.Getenv("PATH")
	t.Setenv("PATH", "")
	listing, c := take(t, dir)
	t.Setenv("PATH", path)
	checkIgnoring(t, c)
	if listing.Commit != "" || !strings.Contains(listing.Warning, "records no commit") {
		t.Errorf("got %+v", listing)
	}
}

// TestWithGit has the real one.
func TestGitDecidesWhatIsCopied(t *testing.T) {
	dir, bin := project(t, "echo '*.log' >.gitignore; put a.py forced.log src/b.py src/excluded data/big"), t.TempDir()
	must(t, os.WriteFile(bin+"/git", []byte(`#!/bin/sh
[ -z "$GIT_DIR" ] || exit 1
case $1 in
ls-files) printf '%s\0' a.py forced.log src/b.py deleted.py ;;
rev-parse) echo 0123456789abcdef ;;
status) echo ' D deleted.py' ;;
esac`), 0o700))
	t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
	t.Setenv("GIT_DIR", "/another/repository")
	listing, c := take(t, dir)
	same(t, []any{"a.py forced.log src/b.py", ".gitignore data src/excluded", "0123456789abcdef", true}, []any{find(t, c, "f"), find(t, c, "l"), listing.Commit, listing.Dirty})
}

func TestLinks(t *testing.T) {
	dir := project(t, `put v1/m.py ../data/d ../../far home/runs/r runs/a/save runs/notes; chmod +x v1/m.py; mkfifo pipe
ln -s v1 relative; ln -s "$PWD/v1" absolute; ln -s ../data outside; ln -s later dangling; ln -s . loop`)
	_, c := take(t, dir, dir+"/home", dir+"/runs/a", dir+"/runs/missing")
	run(t, dir, "echo edited | tee v1/m.py ../data/d later")
	same(t, "runs/notes v1/m.py", find(t, c, "f"))
	same(t, "v1/m.py v1/m.py v1/m.py edited edited edited ../../far",
		run(t, c.Dir(), "test -x v1/m.py; cat relative/m.py absolute/m.py loop/v1/m.py outside/d ../data/d dangling ../../far"))
}

func TestTooLarge(t *testing.T) {
	_, err := List(t.Context(), project(t, "put a.py weights/a; truncate -s 3M weights/b"), 1<<20, nil)
	if _, ok := errors.AsType[*SizeError](err); !ok || !strings.Contains(err.Error(), "the largest parts are weights (3") {
		t.Errorf("got %v", err)
	}
}

func TestShare(t *testing.T) {
	dir := project(t, "put src/m.py")
	_, c := take(t, dir)
	share := func(root string) error { return c.Share(filepath.Join(c.Dir(), root), filepath.Join(c.Workdir, root)) }
	for _, root := range []string{"runs/a", "runs/b", "src/out", "../beside"} {
		must(t, share(root))
		run(t, c.Dir(), "put "+root+"/save")
		same(t, root+"/save", run(t, dir, "cat "+root+"/save"))
	}
	for _, root := range []string{"src", "../../../far"} {
		if share(root) == nil {
			t.Errorf("saves in %s would stay in the run's folder", root)
		}
	}
}

func TestReturn(t *testing.T) {
	dir := project(t, "echo '*.json' >.gitignore; put code table both old.json")
	_, c := take(t, dir)
	run(t, dir, "echo mine | tee code both clash")
	run(t, c.Dir(), "put out/a out/b ../up __pycache__/m.pyc; ln -s a out/best; echo job | tee table both clash draft; mv draft old.json")
	returned, stranded := c.Return()
	same(t, []int{5, 2}, []int{returned, len(stranded)})
	same(t, "mine mine mine job job out/a ../up", run(t, dir, "test ! -e __pycache__; cat code both clash table old.json out/best ../up"))

	// A later job's version replaces an earlier one's, and what the user has removed stays away.
	run(t, dir, "rm out/b")
	run(t, c.Dir(), "echo more >>out/a")
	returned, _ = c.Return()
	same(t, []any{1, "out/a more"}, []any{returned, run(t, dir, "test ! -e out/b; cat out/a")})

	run(t, c.Dir(), "put never-returned; ln -s never-returned new-link")
	Begin(filepath.Dir(c.dir), "job", "7_0")
	run(t, dir, "echo edited since >table")
	same(t, "old.json both clash never-returned new-link b table", kept(t, c))
}

// kept names the files that clean would leave.
func kept(t *testing.T, c *Copy) string {
	var names []string
	must(t, filepath.Walk(c.dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() && !c.Disposable(path, info) {
			names = append(names, info.Name())
		}
		return err
	}))
	return strings.Join(names, " ")
}

func TestReturnLosesNothing(t *testing.T) {
	for name, c := range map[string]struct{ before, job, check, want, warning, kept string }{
		"a file is moved aside": {
			job: "mv m.pt prev.pt; echo v2 >m.pt", check: "test ! -L prev.pt; cat prev.pt m.pt", want: "m.pt v2", kept: "m.pt"},
		"files rotate": {
			before: "put prev.pt", job: "mv m.pt prev.pt; echo v2 >m.pt", check: "cat prev.pt m.pt", want: "m.pt v2", kept: "m.pt prev.pt"},
		"a file is moved out of sight": {
			job: "mv m.pt out/; echo v2 >m.pt", check: `cat m.pt $(find "$REPLACED" -type f)`, want: "v2 m.pt", kept: "m.pt"},
		"a folder is moved aside": {
			job: "mv out bak; put out/new", check: "test ! -L bak; cat out/old out/new", want: "out/old out/new", warning: "moved only the snapshot's link", kept: "bak"},
		"a folder is made anew": {
			job: "rm -rf out; mkdir out; echo new >out/old", check: "cat out/old", want: "out/old", warning: "is not the job's version", kept: "old"},
		"workdir links to the copy": {
			job: `put results/r; ln -s r results/best; ln -s "$PWD/results" "$WORKDIR"`, check: "cat results/r", want: "results/r", warning: "is no copy", kept: "best r"},
		"the job makes repositories": {
			before: "put .git/packed-refs", job: "put .git/refs/heads/main dep/.git/HEAD", check: "ls .git dep/.git", want: ".git: packed-refs dep/.git: HEAD", warning: "kept apart", kept: "main"},
		"workdir is within a repository": {
			before: "put ../.git/HEAD", job: "put .git/HEAD", check: "test ! -e .git", warning: "kept apart", kept: "HEAD"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := project(t, "printf '%s\n' '*.pt' out >.gitignore; put code m.pt out/old; "+c.before)
			_, copied := take(t, dir)
			t.Setenv("WORKDIR", dir)
			t.Setenv("REPLACED", copied.Replaced())
			run(t, copied.Dir(), c.job)
			for range 2 { // as by the run's next Slurm job
				if _, stranded := copied.Return(); (len(stranded) > 0) != (c.warning != "") || len(stranded) > 0 && !strings.Contains(stranded[0].Error(), c.warning) {
					t.Errorf("want %q, got %v", c.warning, stranded)
				}
				same(t, []string{c.want, c.kept}, []string{run(t, dir, c.check), kept(t, copied)})
			}
		})
	}
}

func TestReturnFollowsLinks(t *testing.T) {
	dir := project(t, "put v1/m; ln -s v1/m current; ln -s ./v1 still")
	_, c := take(t, dir)
	for _, target := range []string{"epoch-1", "epoch-2"} {
		run(t, c.Dir(), "put "+target+"; for name in best current mine; do ln -sf "+target+" $name; done")
		_, stranded := c.Return()
		same(t, []any{target + " " + target + " ./v1", target == "epoch-2"}, []any{run(t, dir, "readlink best current still"), len(stranded) == 1})
		run(t, dir, "ln -sfn v1 mine")
	}
}

func TestShifts(t *testing.T) {
	_, c := take(t, project(t, "put code"))
	alive := func(job string) bool { return job != "dead" }
	returns := func(others ...string) bool {
		stage := strings.Join(others, "-") + "stage"
		for _, job := range others {
			Begin(filepath.Dir(c.dir), stage, job)
		}
		return Begin(filepath.Dir(c.dir), stage, "own").End(alive)
	}
	same(t, true, returns("live")) // the tree's size is not known
	c.Return()
	same(t, true, returns("live")) // it is small
	c.noteWalk(smallTree + 1)
	same(t, []bool{false, false, true, true}, []bool{returns("live"), returns("dead", "live"), returns("dead"), returns()})
	first, last := Begin(filepath.Dir(c.dir), "pair", "1"), Begin(filepath.Dir(c.dir), "pair", "2")
	same(t, []bool{false, true}, []bool{first.End(alive), last.End(alive)})
	must(t, record.Write(c.lastWalk(), &walk{Time: time.Now().Add(-2 * walkRest), Entries: smallTree + 1}))
	same(t, true, returns("live"))
}

// Points of a sweep end together, while another still writes its log.
func TestReturnsAtOnce(t *testing.T) {
	dir := project(t, "put code")
	_, c := take(t, dir)
	log, err := os.Create(filepath.Join(c.Dir(), "log"))
	must(t, err)
	defer log.Close()
	var points sync.WaitGroup
	for range 4 {
		points.Go(func() {
			for range 5 {
				_, err := log.WriteString("x")
				if _, stranded := c.Return(); err != nil || len(stranded) > 0 {
					t.Error(err, stranded)
				}
			}
		})
	}
	points.Wait()
	same(t, strings.Repeat("x", 20), run(t, dir, "cat log"))
}
