package jobfile

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/job/sbatchopt"
	"dispatch-slurm/launcher/yamlfile"
)

// request is an option, with what asked for it.
type request struct {
	plan.Option
	key string // as messages call it
	at  yamlfile.Position
}

type requests []request

// find returns the last request for an option, or nil.
func (r requests) find(name string) *request {
	for i := len(r) - 1; i >= 0; i-- {
		if r[i].Name == name {
			return &r[i]
		}
	}
	return nil
}

func option(name, value string) plan.Option {
	return plan.Option{Name: name, Value: value, HasValue: true}
}

// loadOptions makes the stage's directives, and returns what they allocate, spare nodes apart.
func (s *stageLoader) loadOptions() allocation {
	name := s.job.Name
	if s.Name != "" {
		name += "-" + s.Name
	}
	fromResources, fromSbatch := s.resourceRequests(), s.sbatchRequests()
	s.checkConflicts(fromResources, fromSbatch)
	asked := allocationOf(slices.Concat(fromResources, fromSbatch))
	s.checkAllocation(asked)

	all := requests{{Option: option("job-name", name), key: "name", at: s.tree.At("name")}}
	all = append(all, s.withSpares(fromResources, asked)...)
	if len(s.work.Sweep) > 0 {
		array := "0-" + strconv.Itoa(s.work.Sweep.Size()-1)
		if s.MaxParallel > 0 {
			array += "%" + strconv.Itoa(s.MaxParallel)
		}
		all = append(all, request{Option: option("array", array)})
	}
	all = append(all, request{option("chdir", s.work.Workdir), "workdir", s.tree.At("workdir")})
	all = append(all, s.logRequest("output", s.Output, &s.work.Output)...)
	all = append(all, s.logRequest("error", s.Error, &s.work.Error)...)
	all = append(all, request{Option: option("open-mode", "append")}, request{Option: plan.Option{Name: "no-requeue"}})
	for _, r := range append(all, fromSbatch...) {
		if r.Name != "job-name" && (strings.ContainsFunc(r.Value, func(c rune) bool { return unicode.IsControl(c) && c != '\t' }) || !validText(r.Value)) {
			s.report.Errorf(r.at, "%s has a newline or another control character in %q, which an #SBATCH line cannot carry; remove it", r.key, r.Value)
		}
		if sbatchopt.ReadsFile(r.Option) {
			r.Value = s.fileFor(r)
		}
		s.planned.Options = append(s.planned.Options, r.Option)
	}
	return asked
}

// fileFor returns the full path of a file that sbatch reads. sbatch would look for it in its own current
// folder, which is another for each of a unit's later jobs.
func (s *stageLoader) fileFor(r request) string {
	path := absolute(s.dir, r.Value)
	if r.Name == "export-file" && strings.Trim(r.Value, "0123456789") == "" {
		s.report.Errorf(r.at, "--export-file=%s names a descriptor, which dispatch does not pass to sbatch; name a file", r.Value)
	} else if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		s.report.Warnf(r.at, "sbatch reads %s from a file, and there is no file %s; the path is relative to the job file", r.key, path)
	}
	return path
}

func (s *stageLoader) resourceRequests() requests {
	var all requests
	for field, value := range reflect.ValueOf(s.Resources).Fields() {
		key := field.Tag.Get("key")
		r := request{plan.Option{Name: field.Tag.Get("sbatch"), HasValue: true}, "resources." + key, s.tree.At("resources", key)}
		switch given := value.Interface().(type) {
		case words:
			r.Value = strings.Join(given.list(), ",")
		case exclusive:
			if given == "true" {
				all = append(all, request{plan.Option{Name: r.Name}, r.key, r.at})
				continue
			}
			r.Value = string(given)
		default:
			if !value.IsZero() {
				r.Value = fmt.Sprint(given)
			}
		}
		if r.Value = strings.TrimSpace(strings.ReplaceAll(r.Value, ", ", ",")); r.Value != "" {
			all = append(all, r)
		}
	}
	return all
}

// owned says what to do in place of an option that dispatch must own, or returns "".
func owned(name string) string {
	switch name {
	case "requeue":
		return "dispatch queues the next job itself; use recovery.maxJobs"
	case "array":
		return "use sweep, as in sweep: {i: {range: 0-9}}"
	case "wait":
		return "use 'dispatch submit --wait'"
	case "test-only":
		return "use 'dispatch submit --dry-run'"
	case "input":
		return "the command reads no input from Slurm; write it as bash, with < FILE"
	case "wrap":
		return "use command"
	case "no-kill":
		return "use recovery.spareNodes, or a range in resources.nodes"
	case "open-mode":
		return "output is always appended to, so that every attempt can be read; remove it"
	case "chdir":
		return "use workdir"
	case "output", "error":
		return "use the key " + name
	case "job-name":
		return "use name"
	case "parsable", "quiet", "help", "usage", "version":
		return "dispatch reads what sbatch prints; remove it"
	case "het-group", "pack-group", "hetjob", "packjob", "external":
		return "dispatch runs ordinary batch jobs only; use stages for parts that need different resources"
	}
	return ""
}

func (s *stageLoader) sbatchRequests() requests {
	var all requests
	for i, item := range s.Sbatch {
		at := s.tree.At("sbatch", strconv.Itoa(i))
		options, err := parseSbatchItem(item, i > 0 && !strings.Contains(s.Sbatch[i-1], "="))
		if err != nil {
			s.report.Errorf(at, "%v", err)
		}
		for _, o := range options {
			switch advice := owned(o.Name); {
			case o.Name == "no-requeue", o == option("open-mode", "append"), o == option("input", os.DevNull):
			case advice != "":
				s.report.Errorf(at, "--%s cannot be given in sbatch; %s", o.Name, advice)
			case o.Name == "comment" && len(o.Value) > 900:
				s.report.Errorf(at, "the comment has %d bytes; use at most 900", len(o.Value))
			default:
				if near := yamlfile.Closest(o.Name, sbatchopt.Names()); near != "" && !sbatchopt.Known(o.Name) {
					s.report.Warnf(at, "--%s is not one of Slurm's own options; did you mean --%s?", o.Name, near)
				}
				all = append(all, request{o, "--" + o.Name + " in sbatch", at})
			}
		}
	}
	return all
}

// parseSbatchItem reads one item of sbatch, which is an option with its value: --qos=high, "-q high".
func parseSbatchItem(item string, afterBareOption bool) (plan.Options, error) {
	switch item = strings.TrimLeft(item, " "); {
	case item == ":" || item == "hetjob" || item == "packjob":
		return nil, fmt.Errorf("%q starts a heterogeneous job; %s", item, owned("hetjob"))
	case strings.HasPrefix(item, "–") || strings.HasPrefix(item, "—"):
		return nil, fmt.Errorf("%q starts with a typographic dash; type two plain ones", item)
	case !strings.HasPrefix(item, "-") && afterBareOption:
		return nil, fmt.Errorf("%q has no leading -; an option and its value are one item, as in --qos=high", item)
	case !strings.HasPrefix(item, "-"):
		return nil, fmt.Errorf("%q has no leading -; write --name=value, in quotes if the value has a comma", item)
	}
	words := []string{item}
	if name, value, ok := strings.Cut(item, " "); ok && !strings.Contains(name, "=") && (len(name) == 2 || strings.HasPrefix(name, "--")) {
		words = []string{name, strings.TrimSpace(value)}
	}
	options, used, err := sbatchopt.Next(words)
	if err != nil {
		return nil, err
	}
	last := &options[len(options)-1]
	// These are the quotes of an #SBATCH line, which YAML keeps when they do not start the item.
	v := last.Value
	quoted := len(v) > 1 && strings.ContainsAny(v[:1], `"'`) && strings.Index(v[1:], v[:1]) == len(v)-2
	if used < len(words) || !quoted && !slices.Contains([]string{"comment", "wrap"}, last.Name) && strings.Contains(v, " -") {
		return nil, fmt.Errorf(`%q is more than one option; give each an item of its own, as --name=value, or write --name="all of one value"`, item)
	}
	if quoted {
		last.Value = v[1 : len(v)-1]
	}
	return options, nil
}

// subject returns what an option decides, which is the same for options that exclude each other.
func subject(o plan.Option) string {
	switch o.Name {
	case "mem", "mem-per-cpu", "mem-per-gpu":
		return "memory"
	case "gpus", "gpus-per-node", "gpus-per-task", "gpus-per-socket":
		return "GPUs"
	case "cpus-per-task", "cpus-per-gpu":
		return "CPUs"
	case "exclusive", "oversubscribe":
		return "sharing of nodes"
	case "gres":
		if slices.ContainsFunc(strings.Split(o.Value, ","), isGPUGres) {
			return "GPUs"
		}
	}
	return o.Name
}

// checkConflicts refuses two requests about one subject. Within sbatch, Slurm's own rules hold.
func (s *stageLoader) checkConflicts(fromResources, fromSbatch requests) {
	for i, r := range slices.Concat(fromResources, fromSbatch) {
		for _, earlier := range fromResources[:min(i, len(fromResources))] {
			if earlier.Name == r.Name || subject(earlier.Option) == subject(r.Option) {
				s.report.Errorf(r.at, "%s conflicts with %s (%s), which also sets the %s; keep one", r.key, earlier.key, earlier.at, subject(r.Option))
			}
		}
	}
}

// withSpares returns the requests from resources, with the spare nodes added.
func (s *stageLoader) withSpares(all requests, asked allocation) requests {
	spares := s.Recovery.SpareNodes
	if spares == 0 {
		return all
	}
	for _, refused := range [][2]string{{"ntasks", "ntasksPerNode"}, {"gpus", "gpusPerNode"}} {
		if r := asked.requests.find(refused[0]); r != nil {
			s.report.Errorf(r.at, "%s counts over the whole job, and a spare node must be like the others; use resources.%s with spareNodes", r.key, refused[1])
		}
	}
	for _, name := range []string{"nodes", "nodelist", "nodefile"} {
		if r := asked.requests.find(name); r != nil && s.Resources.Nodes == 0 {
			s.report.Errorf(r.at, "spareNodes is added to resources.nodes, and %s leaves that open; set resources.nodes", r.key)
		}
	}
	nodes := request{Option: option("nodes", strconv.Itoa(cmp.Or(s.Resources.Nodes, 1)+spares))}
	others := slices.DeleteFunc(slices.Clone(all), func(r request) bool { return r.Name == "nodes" })
	return slices.Concat(requests{nodes, {Option: plan.Option{Name: "no-kill"}}}, others)
}

var slurmPattern = pattern(`%\d*[AabJjNnstux%]`)

// logRequest returns the directive for output or error. A path that Slurm cannot be given goes to
// supervised instead.
func (s *stageLoader) logRequest(key, path string, supervised *string) requests {
	if path == "" {
		return nil
	}
	at, values := s.tree.At(key), s.early()
	plain, _ := values.Text(path) // early values hold no lists and no environment, so this cannot fail
	folder := ""
	if !strings.HasPrefix(plain, "/") && !strings.HasPrefix(path, "{{env.") {
		folder = strings.TrimSuffix(s.work.Workdir, "/") + "/"
	}
	if info, err := os.Stat(folder + plain); strings.HasSuffix(plain, "/") || err == nil && info.IsDir() {
		s.report.Errorf(at, "%s is a folder; name a file, as in %q", plain, strings.TrimSuffix(path, "/")+"/{{unit}}.log")
	}
	if name := late(path, s.tree.Get("sweep")); name != "" || strings.Contains(folder+plain, `\`) {
		if found := slurmPattern().FindString(path); found != "" {
			s.report.Errorf(at, "Slurm fills in %s, and cannot open a path with a backslash or a placeholder that is set at run time; use {{unit}}, {{index}} or {{env.SLURM_JOB_ID}} in its place", found)
		}
		*supervised = folder + strings.TrimPrefix(path, "./")
		return nil
	}
	for name, value := range values.Scalars {
		values.Scalars[name] = strings.ReplaceAll(value, "%", "%%")
	}
	escaped, _ := values.Text(path)
	if len(s.work.Sweep) > 0 && !strings.Contains(path, "%") && plain != os.DevNull {
		s.report.Warnf(at, "all points of the sweep write to one %s file; add {{index}} to its name", key)
	}
	return requests{{option(key, absolute(strings.ReplaceAll(folder, "%", "%%"), escaped)), key, at}}
}
