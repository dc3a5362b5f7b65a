package launchfile

import (
	"fmt"
	"iter"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// frameworks holds the values of checkpoint.framework, each with its check of the keys that make a rule.
var frameworks = map[string]func(Checkpoint, faultFunc){
	"hf": hasOwnRule, "lightning": hasOwnRule, "dcp": hasOwnRule, "manual": hasOwnRule, "generic": needsRule,
	"accelerate": hasOwnRule, "deepspeed": hasOwnRule, "megatron": hasOwnRule, "orbax": hasOwnRule,
}

// A faultFunc reports a fault of a key below checkpoint.
type faultFunc func(key, format string, args ...any)

func hasOwnRule(c Checkpoint, fault faultFunc) {
	const text = "checkpoint.%s is for framework generic, and %s has a rule of its own; remove one or the other"
	if len(c.Complete) > 0 {
		fault("complete", text, "complete", c.Framework)
	}
	if c.Latest != "" {
		fault("latest", text, "latest", c.Framework)
	}
}

func needsRule(c Checkpoint, fault faultFunc) {
	selfChecking := slices.ContainsFunc([]string{".pt", ".pth", ".pth.tar", ".ckpt", ".npz", ".safetensors"},
		func(extension string) bool { return strings.HasSuffix(c.Pattern, extension) })
	if len(c.Complete) == 0 && c.Latest == "" && !selfChecking {
		fault("framework", "framework %s cannot tell when a save is complete; "+
			"name the file that is written last, as in complete: [DONE]", c.Framework)
	}
}

// Faults yields what is wrong with the settings that say which saves are complete, each with the
// path of its key below checkpoint.
func (c Checkpoint) Faults() iter.Seq2[[]string, string] {
	return func(yield func([]string, string) bool) {
		more := true
		fault := func(key, format string, args ...any) {
			more = more && yield(strings.Split(key, "."), fmt.Sprintf(format, args...))
		}
		if scheme, _, isURL := strings.Cut(c.Root, "://"); isURL && !strings.Contains(scheme, "/") {
			fault("root", "checkpoint.root %q is a URL, and dispatch can check saves only in a file system; "+
				"save in a folder that the nodes share, or name the folder where the bucket is mounted", c.Root)
		}
		if why := patternFault(c.Pattern); why != "" {
			fault("pattern", "checkpoint.pattern %s", why)
		}
		if checkRule, known := frameworks[c.Framework]; known {
			checkRule(c, fault)
		}
		for i, file := range c.Complete {
			if _, err := path.Match(file, ""); err != nil || !filepath.IsLocal(file) {
				fault("complete."+strconv.Itoa(i), "%q names no file of a save; give a path relative to the save's folder", file)
			}
			if strings.Contains(file, "{{rank}}") {
				fault("complete."+strconv.Itoa(i), "%q has {{rank}}; write {rank}, with single braces", file)
			}
		}
		if c.Latest != "" && !filepath.IsLocal(c.Latest) {
			fault("latest", "%q names no file in checkpoint.root; give a path relative to it", c.Latest)
		}
		if c.ResumeFlag != "" && len(c.ResumeArgs) > 0 {
			fault("resumeArgs", "checkpoint.resumeArgs stands in for resumeFlag; remove one or the other")
		}
	}
}

// equalsInNames holds the frameworks whose saves have names such as epoch=3-step=8.ckpt.
var equalsInNames = map[string]bool{"lightning": true}

// PathsHaveEquals reports whether the path of a save is likely to hold an "=".
func (c Checkpoint) PathsHaveEquals() bool {
	return equalsInNames[c.Framework] && c.Pattern == "" || strings.Contains(c.Root+c.Pattern, "=")
}

// hasOneName reports whether the pattern allows only one save, which the program must then overwrite.
func (c Checkpoint) hasOneName() bool {
	return c.Pattern != "" && !strings.Contains(c.Pattern, "{step}") && !strings.Contains(c.Pattern, "*") && !strings.Contains(c.Pattern, "{{env.")
}

func patternFault(pattern string) string {
	switch {
	case pattern == "", strings.Contains(pattern, "{{env."):
		return ""
	case strings.Contains(pattern, "{{step}}"):
		return "has {{step}}; write {step}, with single braces"
	case !filepath.IsLocal(pattern), path.Clean(pattern) == ".", !utf8.ValidString(pattern):
		return "must name saves inside checkpoint.root, as checkpoint-{step} does"
	case strings.Count(pattern, "{step}") > 1:
		return "has {step} more than once; write * for the others"
	case strings.ContainsAny(strings.NewReplacer("{step}", "", "{{", "", "}}", "").Replace(pattern), "{}"):
		return "has a field other than {step}; write * for it"
	case strings.Contains(pattern, "**"):
		return "has **; write */ for each level"
	}
	return ""
}
