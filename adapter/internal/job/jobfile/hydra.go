package jobfile

import (
	"strings"

	"dispatch-slurm/launcher/launchfile"
	"dispatch-slurm/launcher/yamlfile"
)

var unquotedOverride = pattern(`^(\+{0,2}[A-Za-z_][\w.]*=)(?:\{(?:path|name)\})?$`)

// warnOfUnquotedOverride looks for a resume argument in Hydra's form whose value will have an "=" of its own, as the
// names of Lightning's saves do. Only a restart would show that Hydra refuses it.
func (s *stageLoader) warnOfUnquotedOverride() {
	section := s.checkpointSection()
	config := launchfile.Checkpoint{Root: text(section.Get("root")), Framework: text(section.Get("framework")), Pattern: text(section.Get("pattern"))}
	if !config.PathsHaveEquals() {
		return
	}
	warn := func(argument *yamlfile.Node) {
		if match := unquotedOverride().FindStringSubmatch(text(argument)); match != nil {
			s.report.Warnf(argument.Position, `Hydra refuses a path that has "=", such as epoch=3-step=8.ckpt, so every restart would fail; `+
				`if the program uses Hydra, write resumeArgs: ["%s'{path}'"] in place of this`, match[1])
		}
	}
	warn(section.Get("resumeFlag"))
	if arguments := section.Get("resumeArgs"); arguments != nil {
		for _, argument := range arguments.Items {
			if strings.HasSuffix(argument.Text, "}") {
				warn(argument)
			}
		}
	}
}
