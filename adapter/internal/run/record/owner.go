package record

import (
	"path/filepath"
	"slices"
	"strings"

	"dispatch-slurm/adapter/internal/slurm"
)

// Owns reports whether a Slurm job is provably one of those that the run has had in a round. An id proves
// nothing, since Slurm uses ids again after it has lost its state, and when they wrap around. Ask this
// before believing or touching a job whose id comes from a record.
func (r *Run) Owns(round *Round, job slurm.Job) bool {
	switch token := job.Token(); {
	case token != "":
		turn, hasTurn := ParseTurn(token[strings.LastIndexByte(token, ':')+1:])
		return strings.HasPrefix(token, r.TokenPrefix()) && (!hasTurn || turn.Round == round.Number)
	case r.Direct:
		// The user's own sbatch gives no token, but the run was recorded by its job, and so after the submission.
		recorded := slices.ContainsFunc(round.Submissions, func(s Submission) bool { return s.Job == slurm.ArrayID(job.ID) })
		return recorded && job.ExistedAt(r.Created)
	}
	if r.Evaluation != nil {
		return strings.Contains(job.Command, filepath.Join(r.ID, filepath.Base(r.Script(""))))
	}
	// A user or a site's plugin may have replaced the comment, and accounting keeps none.
	return strings.Contains(job.Command, filepath.Join("/runs", r.ID, "change-")) || slices.ContainsFunc(r.Stages, func(stage Stage) bool {
		return strings.Contains(job.Command, filepath.Join("/runs", r.ID, FileName(stage.Name)+".sbatch"))
	})
}
