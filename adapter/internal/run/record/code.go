package record

import "fmt"

// Code is the state of the git repository that an attempt ran in.
type Code struct {
	Commit string `json:"commit"`
	// Changes is a sum of the changes to tracked files, or "" if there were none.
	Changes string `json:"changes,omitempty"`
	// Differs says how this is not the code of the attempt before, or is "".
	Differs string `json:"differs,omitempty"`
}

// Since puts into words how the code differs from an earlier state, which may be nil.
func (c Code) Since(before *Code) string {
	switch {
	case before == nil:
	case c.Commit != before.Commit:
		return fmt.Sprintf("workdir has moved from commit %.12s to %.12s", before.Commit, c.Commit)
	case c.Changes != before.Changes:
		return "the uncommitted changes in workdir differ"
	}
	return ""
}
