package checkpoint

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// MismatchError is the [UnusableError] of checkpoint.onMismatch.
type MismatchError struct{ *UnusableError }

func (e MismatchError) Unwrap() error { return e.UnusableError }

// checkAuthor applies checkpoint.onMismatch to the save that was chosen.
func (st *Store) checkAuthor(r *Resolution) error {
	ours, theirs := st.author, r.Author
	switch {
	case ours == nil, theirs == nil, st.config.OnMismatch == "resume", slices.Equal(ours.Command, theirs.Command):
		return nil
	case ours.Unit != "" && ours.Unit == theirs.Unit:
		return nil
	// The unit took the root's saves over before its command was changed.
	case st.hasHadSaves(r.request) && r.Checkpoint.Time.Before(r.request.OwnSince):
		return nil
	}
	finding := fmt.Sprintf("%s was written by another command: %s ran `%s`, and this job runs `%s`", r.Checkpoint.Path,
		cmp.Or(theirs.Unit, "an earlier job"), contrast(theirs.Command, ours.Command), contrast(ours.Command, theirs.Command))
	const anew = "to start from the beginning, use another checkpoint.root"
	if st.config.OnMismatch == "refuse" {
		return MismatchError{&UnusableError{r.Skipped, finding + "; " + anew + ", and to go on from that save, set checkpoint.onMismatch to resume"}}
	}
	r.Warnings = append(r.Warnings, finding+"; it goes on from that save all the same (checkpoint.onMismatch); "+anew)
	return nil
}

// A command of up to shortCommand bytes is shown whole, and of a longer one at most shownCommand bytes.
const shortCommand, shownCommand = 120, 400

// contrast shows a command so that its differences from another can be seen. Of a long one, that is each pair of
// neighbouring words that the other lacks, which keeps a value with its flag.
func contrast(words, other []string) string {
	pairs := map[[2]string]bool{}
	for i := range len(other) + 1 {
		pairs[pairAt(other, i)] = true
	}
	short := len(strings.Join(words, " ")) <= shortCommand
	var shown []string
	size, skipping := 0, false
	for i, word := range words {
		keep := (short || !pairs[pairAt(words, i)] || !pairs[pairAt(words, i+1)]) && size < shownCommand
		if keep {
			shown = append(shown, showWord(word))
			size += len(shown[len(shown)-1]) + 1
		} else if !skipping {
			shown = append(shown, "...")
		}
		skipping = !keep
	}
	return strings.Join(shown, " ")
}

// pairAt returns the words on both sides of a gap between words, or of either end.
func pairAt(words []string, gap int) (pair [2]string) {
	if gap > 0 {
		pair[0] = words[gap-1]
	}
	if gap < len(words) {
		pair[1] = words[gap]
	}
	return pair
}

func showWord(word string) string {
	if clipped := fmt.Sprintf("%.*s", shownCommand, word); clipped != word {
		word = clipped + "..." + Digest(word)
	}
	if word == "" || strings.ContainsFunc(word, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }) {
		return strconv.Quote(word)
	}
	return word
}

// restartWarning is for an attempt that has nothing to resume from, although the unit has worked before.
func (st *Store) restartWarning(request Request) string {
	const finding = "a restart began from zero, so the work before it is lost: "
	if n := len(request.Saved); n > 0 {
		return fmt.Sprintf(finding+"the last save was %s, but checkpoint.root is now %s; use a root that is the same in every Slurm job",
			request.Saved[n-1], st.config.Root)
	}
	return fmt.Sprintf(finding+"%s held no complete save; if the program had saved by then, correct checkpoint.root or checkpoint.pattern", st.config.Root)
}
