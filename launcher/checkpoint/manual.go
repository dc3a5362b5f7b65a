package checkpoint

import (
	"path"
	"strconv"
	"strings"

	"dispatch-slurm/launcher/launchfile"
)

// manual leaves it to the payload to say when a save is complete, with `launch publish commit`. A
// committed save counts whatever its name; the pattern only finds those that were never committed.
type manual struct {
	defaults
	// named says that checkpoint.pattern names the saves.
	named bool
}

func newManual(config launchfile.Checkpoint) framework { return manual{named: config.Pattern != ""} }

func (manual) traits() traits {
	return traits{patterns: []string{"checkpoint-{step}"}, needsCommit: true}
}

func (manual) marker(*save) string { return "" }

// The only sign is a publish record, which the Watcher looks for by itself.
func (manual) unfinished(*save) bool { return true }

func (manual) check(s *save, _ *evidence) error { return s.intact(s.files) }

// stepInName takes a number for the step only where the name calls it one. A program that takes turns
// between slot0 and slot1 must have its saves ordered by time.
func (m manual) stepInName(name string, matched int64) (int64, bool) {
	if matched != UnknownStep {
		return matched, !m.named
	}
	base := strings.TrimSuffix(path.Base(name), path.Ext(name))
	label := strings.TrimRight(base, digits)
	step, err := strconv.ParseInt(base[len(label):], 10, 64)
	word := strings.TrimRight(label, "-_=")
	isStep := strings.HasSuffix(word, "step") || strings.HasSuffix(word, "iter") || word != label && (word == "checkpoint" || word == "ckpt")
	if err != nil || !isStep {
		return UnknownStep, true
	}
	return step, true
}
