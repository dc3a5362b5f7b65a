package jobfile

import (
	"strings"
	"testing"
)

func TestAPathThatHydraWouldRefuse(t *testing.T) {
	for section, want := range map[string]string{
		`root: o, framework: lightning, resumeFlag: ckpt_path=`:                         `resumeArgs: ["ckpt_path='{path}'"]`,
		`root: o, framework: lightning, resumeArgs: [a=1, "+fit.from={path}"]`:          `resumeArgs: ["+fit.from='{path}'"]`,
		`root: lr=1, framework: hf, resumeFlag: from=`:                                  `resumeArgs: ["from='{path}'"]`,
		`root: o, framework: generic, pattern: "step={step}.pt", resumeFlag: from=`:     `resumeArgs: ["from='{path}'"]`,
		`root: o, framework: lightning, resumeArgs: [other=, "ckpt_path='{path}'"]`:     "",
		`root: o, framework: lightning, resumeFlag: --ckpt_path=`:                       "",
		`root: o, framework: lightning, pattern: "{step}.ckpt", resumeFlag: ckpt_path=`: "",
		`root: o, framework: hf, resumeFlag: from=`:                                     "",
	} {
		for _, job := range []string{"command: [a]\ncheckpoint: {" + section + "}", "launch: {train: {command: [a]}, checkpoint: {" + section + "}}"} {
			if got := mustLoad(t, job).Warnings.Error(); !strings.Contains(got, want) || want == "" && strings.Contains(got, "Hydra") {
				t.Errorf("%s\ngot %q, want %q", job, got, want)
			}
		}
	}
}
