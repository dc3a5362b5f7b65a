package shell

import (
	"context"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// usesTools matches text that may call one of the tools that are shell functions, itself or through a file.
var usesTools = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?m)(^|[\s;&|("'])(module|ml|conda|mamba|micromamba|spack|source|\.)\s`)
})

// loginQuestion exports those tools' functions, taking them from the programs themselves where the rc
// files define none, and prints the environment after a marker.
const loginQuestion = `
if ! declare -F conda && exe=${CONDA_EXE:-$(type -P conda)}; then . "${exe%/*}/../etc/profile.d/conda.sh"; fi
if ! declare -F micromamba && type -P micromamba; then eval "$(micromamba shell hook -s bash)"; fi
for name in $(compgen -A function); do
	case $name in
	module | ml | _module_raw | conda | __conda_* | __add_sys_prefix_to_path | mamba | micromamba | __mamba_* | spack | _spack_shell_wrapper) export -f "$name" ;;
	esac
done
printf '\0dispatch-login\0'; /usr/bin/env -0`

// Login makes module, conda and their kind work in texts as they do at a login prompt. A batch shell
// reads no rc file, and conda's part of ~/.bashrc runs only in an interactive one. So such a shell is
// started on the side, and what it has that the session lacks is added: the session's own values,
// such as an active environment, win.
func (s Session) Login(ctx context.Context, texts ...string) Session {
	if !slices.ContainsFunc(texts, func(text string) bool { return text != "" && usesTools().MatchString(text) }) {
		return s
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	// Not every profile reads ~/.bashrc, and some reset PATH.
	question := `declare -F conda || . ~/.bashrc; PATH=$PATH:$1` + loginQuestion
	path, _ := s.Lookup("PATH")
	cmd := exec.CommandContext(ctx, bash(), "--login", "-i", "+m", "-c", question, "bash", path)
	cmd.Env, cmd.Dir, cmd.WaitDelay = s.With("HISTFILE=/dev/null").Env, s.Dir, time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	out, _ := cmd.Output() // without an answer, the text's own "command not found" says what is wrong
	_, answer, _ := strings.Cut(string(out), "\x00dispatch-login\x00")
	if !strings.Contains("\x00"+answer, "\x00BASH_FUNC_") {
		return s
	}
	return s.adding(strings.Split(answer, "\x00"))
}

func (s Session) adding(login []string) Session {
	// An environment that the rc files activate is not active here, since its folder is not first on PATH.
	personal := []string{"CONDA_PREFIX", "CONDA_SHLVL", "CONDA_DEFAULT_ENV", "CONDA_PROMPT_MODIFIER", "HISTFILE", "PS1", "SHLVL", "_"}
	for _, entry := range login {
		name, value, ok := strings.Cut(entry, "=")
		own, set := s.Lookup(name)
		switch {
		case !ok || slices.Contains(personal, name):
		case !set:
			s = s.With(entry)
		case name == "PATH":
			dirs := filepath.SplitList(own)
			for _, dir := range filepath.SplitList(value) {
				if !slices.Contains(dirs, dir) {
					dirs = append(dirs, dir)
				}
			}
			s = s.With("PATH=" + strings.Join(dirs, ":"))
		}
	}
	return s
}
