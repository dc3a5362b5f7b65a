package importer

import (
	"maps"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// search is a variable that is set to the newest of some saves, as in ls -d out/checkpoint-* | sort -V | tail -1.
type search struct {
	name    string
	stmt    int
	root    word
	pattern string
	byTime  bool
}

// takeSearch turns the search for the newest checkpoint into the checkpoint section. If the script does
// more with its result than resume, the search stays in setup.
func (l *lifter) takeSearch() {
	for _, name := range slices.Sorted(maps.Keys(l.batch.variables)) {
		if s := l.searchIn(name); s != nil {
			if why := l.convertSearch(s); why != "" {
				l.job.notes.add(lineOf(l.stmts[s.stmt]), kept, "the search for a checkpoint stays, and may pick a torn one: %s; see the key checkpoint", why)
			}
			return
		}
	}
}

func (l *lifter) searchIn(name string) *search {
	v := l.batch.variables[name]
	if !v.known || v.array || v.items[0].only() == nil {
		return nil
	}
	r := v.items[0].only()
	const (
		quiet     = `( +2> */dev/null)?`
		last      = ` *\| *tail +(-n *1|-1)`
		first     = ` *\| *head +(-n *1|-1)`
		byVersion = `-[1d]+ +\S+` + quiet + ` *\| *sort +((-V|--version-sort)` + last + `|(-Vr|-rV|-V -r|-r -V)` + first + `)`
		byListing = `-[1d]*v[1d]* +\S+` + quiet + last + `|-[1d]*t[1d]* +\S+` + quiet + first
		ofFiles   = `\S+\.\w+` + quiet + ` *\| *sort +-V` + last
	)
	if !pattern(`^\$\( *ls +(` + byVersion + `|` + byListing + `|` + ofFiles + `)( *\|\| *(true|:|echo( +""| +'')?))? *\)$`).MatchString(r.src) {
		return nil
	}
	// The scope has moved on, and the listing's variables must not have.
	for read, seen := range r.saw {
		if l.batch.variables[read] != seen {
			return nil
		}
	}
	ls := find[*syntax.CallExpr](r.node)[0]
	glob := l.batch.word(ls.Args[len(ls.Args)-1])
	shape := glob.shape()
	match := pattern(`(^|/)([\w.=-]*)\*([\w.]*)$`).FindStringSubmatch(shape)
	if match == nil || match[2] == "" || strings.ContainsAny(strings.TrimSuffix(shape, match[0]), "*?[{") || match[3] == "" && !strings.Contains(ls.Args[1].Lit(), "d") {
		return nil
	}
	s := &search{name: name, stmt: v.stmt, root: glob.without(len(match[0])), pattern: match[2] + "{step}" + match[3]}
	s.byTime = pattern(`^-[1d]*t`).MatchString(ls.Args[1].Lit())
	if len(s.root) == 0 {
		s.root = word{{text: "." + match[1]}}
	}
	return s
}

// resumeFlag returns the flag if text is the arguments --flag $name, or --flag=$name.
func resumeFlag(text, name string) string {
	text = strings.TrimSpace(strings.NewReplacer(`"`, "", "${"+name+"}", "$"+name).Replace(text))
	if match := pattern(`^([\w.+-]+=|-[\w.-]+ +)\$(\w+)$`).FindStringSubmatch(text); match != nil && match[2] == name {
		return strings.TrimSpace(match[1])
	}
	return ""
}

// conditionalFlag is resumeFlag for ${name:+--flag $name}.
func conditionalFlag(r *ref, name string) string {
	if r == nil {
		return ""
	}
	if text, ok := strings.CutPrefix(r.src, "${"+name+":+"); ok {
		return resumeFlag(strings.TrimSuffix(text, "}"), name)
	}
	return ""
}

// carrier finds the variable that holds the resume arguments if the search found something, and is
// otherwise empty. It returns the statements that set it.
func (l *lifter) carrier(s *search) (name, flag string, stmts []int) {
	for i := s.stmt + 1; i < l.at && name == ""; i++ {
		stmt, set := l.stmts[i], assigned(l.stmts[i]).sorted()
		if len(set) != 1 || !expanded(stmt)[s.name] || !callsOnly(stmt, "[ test echo printf") || writesFiles(stmt) {
			continue
		}
		text := strings.NewReplacer(`"`, "", "{", "", "}", "", "[", "", "]", "", " ", "").Replace(textOf(l.text, stmt))
		all := find[*syntax.Assign](stmt)
		if len(all) == 0 || len(all) > 2 || len(all) == 2 && (!isEmpty(all[1]) || !strings.Contains(text, "else")) {
			continue
		}
		if assignments(stmt) != nil {
			flag = conditionalFlag(l.batch.word(all[0].Value).only(), s.name)
		} else if test := pattern(`^(if)?(test)?(-[ndef])?\$(\w+)(;then|\nthen|&&)`).FindStringSubmatch(text); test != nil && test[4] == s.name &&
			l.testsOnly(stmt, s.name) && !strings.Contains(text, "elif") && strings.Count(text, "then") <= 1 && !strings.Contains(text[:strings.Index(text, set[0]+"=")+1], "else") {
			_, value, _ := strings.Cut(textOf(l.text, all[0]), "=")
			flag = resumeFlag(strings.Trim(value, "()"), s.name)
		}
		if flag != "" {
			name, stmts = set[0], []int{i}
		}
	}
	for i, stmt := range l.stmts[:l.at] {
		if name == "" || i == stmts[0] || !assigned(stmt)[name] {
			continue
		}
		if list := assignments(stmt); i > stmts[0] || len(list) != 1 || !isEmpty(list[0]) {
			return "", "", nil
		}
		stmts = append(stmts, i)
	}
	return name, flag, stmts
}

// testsOnly reports whether every test in a statement asks just whether the search found something.
func (l *lifter) testsOnly(stmt *syntax.Stmt, name string) bool {
	for _, inner := range find[*syntax.Stmt](stmt) {
		switch cmd := inner.Cmd.(type) {
		case *syntax.CallExpr, *syntax.DeclClause, *syntax.TestClause, *syntax.IfClause, *syntax.Block:
		case *syntax.BinaryCmd:
			if cmd.Op != syntax.AndStmt && (cmd.Op != syntax.OrStmt || !isMessage(cmd.Y)) {
				return false
			}
		default:
			return false // such as (( )), case and loops, which have conditions of their own
		}
		if inner.Negated || inner.Background {
			return false
		}
	}
	var tests []string
	for _, test := range find[*syntax.TestClause](stmt) {
		tests = append(tests, strings.Split(textOf(l.text, test.X), "&&")...)
	}
	for _, call := range find[*syntax.CallExpr](stmt) {
		if among("[ test", commandName(call)) {
			tests = append(tests, textOf(l.text, call))
		}
	}
	return !slices.ContainsFunc(tests, func(test string) bool {
		match := pattern(`^(?:\[|test)?(?:-[ndef])?\$(\w+)\]?$`).FindStringSubmatch(bare(test))
		return match == nil || match[1] != name
	})
}

func isEmpty(assign *syntax.Assign) bool {
	return assign.Array != nil && len(assign.Array.Elems) == 0 || assign.Array == nil && len(find[*syntax.ParamExp](assign)) == 0 &&
		(&scope{}).word(assign.Value).shape() == ""
}

// convertSearch returns why the search cannot be converted, or "" once it has been.
func (l *lifter) convertSearch(s *search) (why string) {
	carrier, flag, stmts := l.carrier(s)
	own := names{s.name: true, carrier: true}
	at := -1
	for i, w := range l.words {
		if !slices.ContainsFunc(w.resolve(), func(part word) bool { return part.variables().meets(own) }) {
			continue
		}
		r := w.only()
		if direct := conditionalFlag(r, s.name); direct != "" && carrier == "" {
			flag = direct
		} else if r == nil || r.name != carrier || carrier == "" {
			flag = ""
		}
		if at >= 0 || flag == "" {
			return "its result is not simply added to the program's arguments when there is one"
		}
		at = i
	}
	if at < 0 {
		return "its result is not among the program's arguments"
	}
	stmts = append(stmts, s.stmt)
	for i, stmt := range l.stmts {
		switch {
		case i == l.at || l.removed[i] || slices.Contains(stmts, i) || !mentioned(stmt).meets(own):
		case i < l.at && isMessage(stmt):
			stmts = append(stmts, i)
		default:
			return "other lines use its result"
		}
	}
	if l.exported[s.name] || l.exported[carrier] {
		return "its result is exported, so the program may read it"
	}
	if l.rootMayChange(s) {
		return "its folder may be another in each Slurm job, as one named after the job or the time is, and dispatch goes on in new jobs"
	}
	if first := s.root[0]; !first.quoted && strings.HasPrefix(first.text, "~") {
		return "its folder is in a user's home, which only a shell can find"
	}
	if since := l.driftSince(s.stmt); since.touches(l.batch.variables[s.name].items[0].only()) || since.named["PWD"] && !strings.HasPrefix(s.root.resolveValue().shape(), "/") {
		return "its folder may be another by the time of the launch"
	}
	if l.oneShell {
		// dispatch reads the launch document of a job with checkpoints before it starts the command.
		if s.root = s.root.resolveValue(); strings.Contains(s.root.shape(), unknown) || strings.Contains(l.launch.procs, "{{") {
			return "the launch has values that are known only once the command runs"
		}
	}
	root, err := l.template(s.root)
	if err != nil {
		return "its folder is not known after setup"
	}
	l.job.checkpoint, l.job.searched = l.job.wanted.over(l.ruleFor(s, root, flag)), true
	l.placeResume(at)
	for _, i := range stmts {
		l.removed[i] = true
		maps.Copy(l.plumbing, mentioned(l.stmts[i]))
	}
	line := lineOf(l.stmts[s.stmt])
	l.job.notes.add(line, lifted, "the search for a checkpoint, with its messages, is now checkpoint: each attempt resumes from the newest complete save, and a failed one is retried")
	c := l.job.checkpoint
	if len(c.Complete) > 0 && len(l.job.wanted.Complete) == 0 {
		l.job.notes.add(line, warning, "a save counts as complete when its files are whole and include %s; for Hugging Face's Trainer use framework: hf, and otherwise name in checkpoint.complete the file that is written last",
			strings.Replace(c.Complete[0], "*", "at least one", 1))
	}
	if strings.Contains(c.Pattern, "{step}") && !slices.Contains(c.Complete, "trainer_state.json") {
		l.job.notes.add(line, warning, "only saves named %s count, where {step} is digits alone; if yours are named otherwise, change checkpoint.pattern, or the job starts from nothing", c.Pattern)
	}
	return ""
}

// rootMayChange reports whether the search's folder may be another when the script runs again.
func (l *lifter) rootMayChange(s *search) bool {
	read, sources := s.root.variables(), []syntax.Node{}
	for _, p := range s.root {
		if p.ref != nil {
			sources = append(sources, p.ref.node)
		}
	}
	if !strings.HasPrefix(s.root.resolveValue().shape(), "/") {
		for _, stmt := range l.stmts[:s.stmt] {
			for _, call := range find[*syntax.CallExpr](stmt) {
				if among("cd pushd", commandName(call)) {
					sources = append(sources, call)
					maps.Copy(read, mentioned(call))
				}
			}
		}
	}
	read = l.feeding(read)
	for _, stmt := range l.stmts[:s.stmt] {
		if targets(stmt).meets(read) {
			sources = append(sources, stmt)
		}
	}
	const (
		changing = `^(\$|SLURM_(JOB_?ID|ARRAY_JOB_ID|RESTART_COUNT|JOB_(START|END)_TIME|TASK_PID|(JOB_)?NODELIST|TMPDIR)|SLURMD_NODENAME|` +
			`S?RANDOM|BASHPID|PPID|SECONDS|EPOCH(SECONDS|REALTIME)|HOSTNAME|TMPDIR)$`
		steady = "cd pwd dirname basename realpath readlink echo printf whoami id git cat head tail cut tr sed awk grep expr bc jq yq true"
	)
	return slices.ContainsFunc(read.sorted(), pattern(changing).MatchString) || slices.ContainsFunc(sources, func(node syntax.Node) bool {
		return pattern(`%\(.*\)T|/dev/u?random|/random/uuid`).MatchString(textOf(l.text, node)) ||
			slices.ContainsFunc(find[*syntax.CmdSubst](node), func(inner *syntax.CmdSubst) bool { return !callsOnly(inner, steady) })
	})
}

// ruleFor chooses the strictest rule for a complete save that the script gives evidence for.
func (l *lifter) ruleFor(s *search, root, flag string) Checkpoint {
	c := Checkpoint{Root: root, Framework: "generic", Pattern: s.pattern, ResumeFlag: flag}
	trainerLike := s.pattern == "checkpoint-{step}" && strings.Contains(flag, "resume_from_checkpoint")
	switch {
	case trainerLike && strings.Contains(l.text, "--per_device_train_batch_size") && !strings.Contains(l.text, "save_only_model"):
		c.Framework, c.Pattern = "hf", ""
	case trainerLike:
		c.Complete = []string{"trainer_state.json"}
	case !pattern(`\.(pt|pth|pth\.tar|ckpt|npz|safetensors)$`).MatchString(s.pattern):
		c.Complete = []string{"*"}
	}
	if s.byTime && !trainerLike {
		// Nothing says that the names are numbered, and without {step} saves are ordered by time.
		c.Pattern = strings.Replace(c.Pattern, "{step}", "*", 1)
	}
	return c
}

// placeResume takes the resume arguments out of the command, for the launcher to add at its end. Where
// they would not arrive there, or mean something else, the command reads DISPATCH_RESUME in their place.
func (l *lifter) placeResume(at int) {
	later, passes := l.words[at+1:], l.passesArguments()
	if (passes || !l.readsArguments) && !slices.ContainsFunc(later, func(w word) bool { return w.shape() == "--" }) &&
		(len(later) == 0 || passes && len(later) == 1 || strings.HasPrefix(later[0].shape(), "-")) {
		l.words = slices.Delete(l.words, at, at+1)
		return
	}
	l.words[at] = word{{text: resumeWords(l.job.checkpoint.ResumeFlag)}}
	l.job.checkpoint.ResumeFlag = ""
}
