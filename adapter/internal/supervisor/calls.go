package supervisor

import (
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
)

// call tells one call of launch train from another, across attempts. Its loose name stands for its arguments and
// its folder, and the strict one for the variables that the command has set for it too.
type call struct{ loose, strict string }

func identify(pid int, inherited []string) call {
	dir := "/proc/" + strconv.Itoa(pid)
	argv, _ := os.ReadFile(dir + "/cmdline")
	folder, _ := os.Readlink(dir + "/cwd")
	environ, _ := os.ReadFile(dir + "/environ")
	own := slices.DeleteFunc(strings.Split(string(environ), "\x00"), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return name == "_" || name == "SHLVL" || name == "OLDPWD" || strings.HasPrefix(name, "BASH_FUNC_") || slices.Contains(inherited, entry)
	})
	slices.Sort(own)
	_, args, _ := strings.Cut(string(argv), "\x00")
	digest := func(parts ...any) string { return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendf(nil, "%q", parts))) }
	return call{digest(args, folder), digest(args, folder, own)}
}

// newNames returns those of a call's names that no earlier one of the attempt has had. A second call that looks
// like the first may have been given other work in a file.
func (a *attempt) newNames(c call) []string {
	names := []string{c.loose, c.strict}
	for _, earlier := range a.calls {
		names = slices.DeleteFunc(names, func(name string) bool { return name == earlier.loose || name == earlier.strict })
	}
	return names
}

// resultName names the call that the attempt's result is from. Variables such as a temporary folder's name differ
// in every attempt, so they count only where there were several calls to tell apart.
func (a *attempt) resultName() string {
	if len(a.calls) > 1 {
		return a.resultOf.strict
	}
	return a.resultOf.loose
}
