package task

import (
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"dispatch-slurm/adapter/internal/supervisor/event"
)

// identify names the call of launch train that a process is.
func identify(pid int, inherited []string) event.Call {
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
	return event.Call{Loose: digest(args, folder), Strict: digest(args, folder, own)}
}
