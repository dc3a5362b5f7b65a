package checkpoint

import (
	"fmt"
	"slices"
	"strings"
)

// findsOwnSave reports whether the program picks a save by a rule of its own, which may not pass a torn one over.
func (st *Store) findsOwnSave(request Request) bool {
	switch {
	case st.config.OnTorn == "stop" || st.config.OnTorn == "skip":
		return st.config.OnTorn == "stop"
	case request.ReadsResume == nil:
		return false
	case st.config.ResumeFlag != "" || len(st.config.ResumeArgs) > 0 && !st.choosesItself():
		return false
	}
	return !request.ReadsResume()
}

// checkOwnChoice stops a program that would find a torn save by itself.
func (st *Store) checkOwnChoice(r Resolution) error {
	for _, skipped := range r.Skipped {
		i := slices.IndexFunc(r.saves, func(s *save) bool { return s.path == skipped.Path })
		if i < 0 || skipped.Reason == errBareWeights.Error() {
			continue
		}
		// A program that keeps a latest file goes by it.
		if st.framework.traits().latest != "" {
			if named, err := st.framework.isLatest(r.saves[i]); err != nil && !isFlaw(err) {
				return err
			} else if !named {
				continue
			}
		}
		if !st.findsOwnSave(r.request) {
			return nil
		}
		instead := "starts from the beginning"
		if r.Checkpoint != nil {
			instead = "goes on from " + strings.TrimPrefix(r.Checkpoint.Path, st.config.Root+"/")
		}
		return &UnusableError{r.Skipped, fmt.Sprintf("%s is torn (%s), and the program may load it, since nothing tells it which save to take; "+
			"move it away, and the job %s; if the program passes torn saves over or reads DISPATCH_RESUME, set checkpoint.onTorn to skip",
			skipped.Path, skipped.Reason, instead)}
	}
	return nil
}
