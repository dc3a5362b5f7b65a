package script

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/templates"
)

// A setting ties a flag to a field, for writing and for reading. The field is a pointer to a string,
// bool, int, duration, or a slice of strings or ints; a slice repeats its flag.
type setting struct {
	name  string
	field any
}

// defaults returns the work that a script without flags stands for.
func defaults() *plan.Work {
	w := &plan.Work{Container: &plan.Container{}}
	w.Recovery.MaxJobs, w.Recovery.Lease, w.Recovery.OutageWait = 1, 20*time.Second, 2*time.Minute
	w.Recovery.StallAfter = 5 * time.Minute
	w.Signal.Name, w.Signal.Grace = "TERM", 2*time.Minute
	return w
}

// workSettings returns the supervisor's flags, in the groups that the script shows. w.Container is not nil.
func workSettings(w *plan.Work) [][]setting {
	r, c := &w.Recovery, w.Container
	return [][]setting{
		{{"name", &w.Name}, {"stage", &w.Stage}, {"workdir", &w.Workdir}, {"output", &w.Output}, {"error", &w.Error}},
		{
			{"checkpoints", &r.Checkpoints}, {"retries", &r.Retries}, {"max-jobs", &r.MaxJobs}, {"spare-nodes", &r.SpareNodes},
			{"min-nodes", &r.MinNodes}, {"full-time", &r.FullTime},
			{"fatal-exit-code", &r.FatalExitCodes}, {"done-file", &r.DoneFile}, {"lease", &r.Lease}, {"hang-timeout", &r.HangTimeout},
			{"stall-after", &r.StallAfter}, {"fixed-hang-timeout", &r.FixedHangTimeout}, {"continue-on", &r.ContinueOn},
			{"outage-wait", &r.OutageWait}, {"signal", &w.Signal.Name}, {"grace", &w.Signal.Grace}, {"explicit-grace", &w.Signal.Explicit},
		},
		{
			{"container-image", &c.Image}, {"container-runtime", &c.Runtime}, {"container-mount", &c.Mounts},
			{"container-arg", &c.Args}, {"container-gpus", &c.GPUs},
		},
		{{"metric", &w.Metrics}, {"on-nan", &r.OnNaN}},
		{{"evaluate-every", &w.OnCheckpoint.Every}, {"evaluate-backlog", &w.OnCheckpoint.Backlog}},
		{{"arg", &w.Args}},
	}
}

// stepSettings returns a step's flags. s.Ready is not nil.
func stepSettings(s *plan.Step) []setting {
	return []setting{
		{"nodes", &s.Nodes}, {"ntasks", &s.Ntasks}, {"srun", &s.Srun}, {"background", &s.Background},
		{"ready-http", &s.Ready.HTTP}, {"ready-tcp", &s.Ready.TCP}, {"ready-file", &s.Ready.File}, {"ready-timeout", &s.Ready.Timeout},
		{"on-failure", &s.OnFailure}, {"restarts", &s.Restarts}, {"launch", &s.Launch}, {"bash", &s.Command.Bash},
	}
}

func (s setting) values() []string {
	switch field := s.field.(type) {
	case *string:
		return []string{*field}
	case *bool:
		return []string{strconv.FormatBool(*field)}
	case *int:
		return []string{strconv.Itoa(*field)}
	case *time.Duration:
		text := field.String()
		for _, unit := range []string{"m0s", "h0m"} {
			if strings.HasSuffix(text, unit) {
				text = text[:len(text)-2]
			}
		}
		return []string{text}
	case *[]int:
		var values []string
		for _, n := range *field {
			values = append(values, strconv.Itoa(n))
		}
		return values
	default:
		return *field.(*[]string)
	}
}

// changed returns the flags for those settings that differ from their counterparts in base.
func changed(settings, base []setting) []templates.Flag {
	var flags []templates.Flag
	for i, s := range settings {
		if slices.Equal(s.values(), base[i].values()) {
			continue
		}
		_, isSwitch := s.field.(*bool)
		for _, value := range s.values() {
			flags = append(flags, templates.Flag{Name: s.name, Value: value, HasValue: !isSwitch})
		}
	}
	return flags
}

// apply sets the field that the argument names.
func apply(settings []setting, argument string) (err error) {
	name, value, _ := strings.Cut(argument, "=")
	i := slices.IndexFunc(settings, func(s setting) bool { return "--"+s.name == name })
	if i < 0 {
		return fmt.Errorf("unknown argument %q; render the script again with this version of dispatch", argument)
	}
	switch field := settings[i].field.(type) {
	case *string:
		*field = value
	case *bool:
		*field = true
	case *int:
		*field, err = strconv.Atoi(value)
	case *time.Duration:
		*field, err = time.ParseDuration(value)
	case *[]int:
		var n int
		n, err = strconv.Atoi(value)
		*field = append(*field, n)
	case *[]string:
		*field = append(*field, value)
	}
	if err != nil {
		return fmt.Errorf("%s cannot be %q", name, value)
	}
	return nil
}
