package importer

import (
	"maps"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// A program is a call that starts Python. Nothing is lifted from it, so what cannot be told is simply left out.
type program struct {
	line int
	// takesMore says that the program would get an argument that is written at end, the offset after the call's last.
	takesMore bool
	end       int
	// inShell says that the call's last argument is the text of bash -c, and that this ends with the program.
	inShell bool
	// folders are the values of its options that usually name the folder for saves. "" is one that is not plain.
	folders []string
	// isTrainer says that it has the arguments of Hugging Face's Trainer.
	isTrainer bool
}

const (
	startsPython = `^(python[\d.]*|torchrun|accelerate|deepspeed)$`
	folderOption = `^(?:--|\+{0,2})(?:\w+\.)*(?:(?:output|out|save|checkpoints?|ckpt|default[-_]root)[-_](?:dir|folder)|save|save[-_]path|outdir|savedir)$`
)

// findPrograms lists the script's calls of Python programs.
func findPrograms(s *source) (programs []program) {
	batch := &scope{text: s.text, variables: map[string]*variable{}, unstable: names{}}
	for _, stmt := range s.stmts {
		for _, function := range find[*syntax.FuncDecl](stmt) {
			maps.Copy(batch.unstable, assigned(function))
		}
	}
	for i, stmt := range s.stmts {
		// This comes first, so that what a loop or a branch assigns is unknown inside it.
		batch.stmt = i
		batch.run(stmt)
		var substituted []*syntax.CallExpr
		for _, substitution := range find[*syntax.CmdSubst](stmt) {
			substituted = append(substituted, find[*syntax.CallExpr](substitution)...)
		}
		for _, call := range find[*syntax.CallExpr](stmt) {
			if p, ok := readProgram(shapes(batch, call)); ok && !slices.Contains(substituted, call) {
				p.line, p.end = lineOf(call), int(call.Args[len(call.Args)-1].End().Offset())
				programs = append(programs, p)
			}
		}
	}
	return programs
}

// shapes returns a call's arguments, with the variables that are known resolved.
func shapes(s *scope, call *syntax.CallExpr) (args []string) {
	for _, arg := range call.Args {
		for _, w := range s.word(arg).resolve() {
			args = append(args, w.shape())
		}
	}
	return args
}

// readProgram reads the arguments of a call.
func readProgram(args []string) (p program, ok bool) {
	if len(args) == 0 || among("echo printf pkill pgrep", args[0]) {
		return p, false
	}
	for i := 2; i < len(args); i++ {
		if pattern(`^-[a-z]*c$`).MatchString(args[i-1]) && slices.ContainsFunc(args[:i-1], func(arg string) bool { return among("bash sh", path.Base(arg)) }) {
			p, ok = readShellProgram(args[i])
			p.takesMore = p.takesMore && i+1 == len(args)
			return p, ok
		}
	}
	start := slices.IndexFunc(args, func(arg string) bool { return pattern(startsPython).MatchString(path.Base(arg)) })
	if start < 0 {
		return p, false
	}
	starter := path.Base(args[start])
	args = args[start+1:]
	ok = len(args) > 0 && (starter == "torchrun" || starter == "accelerate" && args[0] == "launch")
	for i, arg := range args {
		isModule := i > 0 && args[i-1] == "-m" && !pattern(`^(pip|venv|torch\.utils\.collect_env)$`).MatchString(arg)
		ok = ok || isModule || strings.HasSuffix(arg, ".py") || i == 0 && strings.HasPrefix(arg, unknown)
		p.isTrainer = p.isTrainer || strings.HasPrefix(arg, "--per_device_train_batch_size")
		option, value, joined := strings.Cut(arg, "=")
		if !joined && i+1 < len(args) && strings.HasPrefix(option, "--") && !strings.HasPrefix(args[i+1], "-") {
			value = args[i+1]
		}
		if value == "" || !pattern(folderOption).MatchString(option) {
			continue
		}
		if !pattern(`^[\pL\pN_./][\pL\pN_./+=@ -]*$`).MatchString(value) || pattern(`(?i)^(true|false|\d+)$`).MatchString(value) {
			value = ""
		}
		p.folders = append(p.folders, value)
	}
	p.takesMore = !slices.Contains(args, "--")
	return p, ok
}

// readShellProgram finds the one program in the text of bash -c.
func readShellProgram(text string) (p program, ok bool) {
	const added = "ADDED_ARGUMENT"
	text = strings.ReplaceAll(text, unknown, "${UNKNOWN}") + " " + added
	file, err := parse(text)
	if err != nil {
		return p, false
	}
	for _, call := range find[*syntax.CallExpr](file) {
		args := shapes(&scope{text: text}, call)
		isLast := len(args) > 0 && args[len(args)-1] == added
		if isLast {
			args = args[:len(args)-1]
		}
		inner, found := readProgram(args)
		if !found {
			continue
		}
		if ok || !isLast || inner.inShell {
			inner.takesMore = false
		}
		inner.inShell, inner.folders = true, append(inner.folders, p.folders...)
		p, ok = inner, true
	}
	return p, ok
}

// trainingProgram returns the script's only program, or else the only one that is told where to save, if it can be given
// one more argument.
func trainingProgram(programs []program) (program, bool) {
	if len(programs) > 1 {
		programs = slices.DeleteFunc(slices.Clone(programs), func(p program) bool { return len(p.folders) == 0 })
	}
	if len(programs) != 1 || !programs[0].takesMore {
		return program{}, false
	}
	return programs[0], true
}

// savesFolder returns the folder that the programs are told to save in, or "" unless they name one, and plainly.
func savesFolder(programs []program) string {
	var folders []string
	for _, p := range programs {
		folders = append(folders, p.folders...)
	}
	if folders = slices.Compact(folders); len(folders) != 1 {
		return ""
	}
	return folders[0]
}
