package snapshot

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// filter says which entries of a folder are source files. In a repository git knows; elsewhere the
// .gitignore files are read.
type filter struct {
	// listed holds the paths that git names, and the folders above them. It is nil outside a repository.
	listed map[string]bool
	rules  []rule
}

type rule struct {
	dir, glob        string
	negated, dirOnly bool
}

// git runs git in dir, whatever repository a hook or alias that started dispatch is working on.
func git(ctx context.Context, dir string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Dir = dir
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains([]string{"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"}, name)
	}), "GIT_OPTIONAL_LOCKS=0")
	out, err := cmd.Output()
	if failed, ok := errors.AsType[*exec.ExitError](err); ok {
		line, _, _ := bytes.Cut(failed.Stderr, []byte("\n"))
		err = fmt.Errorf("git: %s", line)
	}
	return string(out), err
}

// gitFilter fails if git has nothing to say of dir, as when a repository above ignores all of it.
func gitFilter(ctx context.Context, dir string) (filter, error) {
	out, err := git(ctx, dir, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
	if err != nil {
		return filter{}, err
	}
	listed := map[string]bool{}
	for name := range strings.SplitSeq(out, "\x00") {
		for name = path.Clean(name); name != "."; name = path.Dir(name) {
			listed[filepath.Join(dir, name)] = true
		}
	}
	if len(listed) == 0 {
		return filter{}, errors.New("git lists no file")
	}
	return filter{listed: listed}, nil
}

// within returns the filter for the entries of dir.
func (f filter) within(dir string) filter {
	if f.listed != nil {
		return f
	}
	text, _ := os.ReadFile(filepath.Join(dir, ".gitignore"))
	return filter{rules: slices.Concat(f.rules, parseIgnore(dir, string(text)))}
}

func parseIgnore(dir, text string) []rule {
	var rules []rule
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		line = strings.TrimRight(line, "\r\n")
		for strings.HasSuffix(line, " ") && !strings.HasSuffix(line, `\ `) {
			line = line[:len(line)-1]
		}
		if line == "" || line[0] == '#' {
			continue
		}
		r := rule{dir: dir}
		line, r.negated = strings.CutPrefix(line, "!")
		line, r.dirOnly = strings.CutSuffix(line, "/")
		if !strings.Contains(line, "/") {
			line = "**/" + line
		}
		if strings.HasSuffix(line, "/**") {
			line += "/*" // what is inside, and not the folder itself
		}
		r.glob = strings.NewReplacer("{", `\{`, "}", `\}`).Replace(strings.TrimPrefix(line, "/"))
		rules = append(rules, r)
	}
	return rules
}

func (f filter) ignores(file string, isDir bool) bool {
	if f.listed != nil {
		return !f.listed[file]
	}
	for _, r := range slices.Backward(f.rules) {
		relative, _ := filepath.Rel(r.dir, file)
		if matches, _ := doublestar.Match(r.glob, relative); matches && (isDir || !r.dirOnly) {
			return !r.negated
		}
	}
	return false
}
