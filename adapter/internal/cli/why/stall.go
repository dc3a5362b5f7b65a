package why

import (
	"os"
	"path/filepath"
	"strings"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/recovery"
	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/adapter/internal/terminal"
	"dispatch-slurm/templates"
)

// addStall adds what is known of a hang in the attempt, whose folder is dir.
func (f *Failure) addStall(attempt *record.Attempt, dir string) {
	entries, _ := os.ReadDir(dir) // a folder that cannot be read has no dump to offer
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), record.FlightRecorderPrefix) {
			f.FlightRecorder = new(filepath.Join(dir, record.FlightRecorderPrefix+"*"))
		}
	}
	stall := attempt.Stall
	if stall == nil {
		return
	}
	f.Stalled = status.DescribeStall(stall)
	// The supervisor of a job that Slurm has killed may not have said so itself.
	f.hung = f.cause == record.Stalled || f.Reason == record.TimeLimit && f.cause == "" && recovery.IsStuck(stall)
	if f.hung {
		f.Kind, f.Node, f.Rank = new("hang"), optional(stall.Node), stall.FirstRank()
	}
}

func (f *Failure) showStall(page *terminal.Page) {
	if f.Stalled != nil && f.cause != record.Stalled {
		page.Field("stalled", "before that, "+f.Stalled.Message)
	}
	if f.FlightRecorder != nil {
		dir := templates.Word(filepath.Dir(*f.FlightRecorder))
		page.Field("collectives", *f.FlightRecorder, "PyTorch reads these dumps with: torchfrtrace --prefix "+record.FlightRecorderPrefix+" "+dir)
	}
}

func hangAdvice(f *Failure) []string {
	texts := []string{"look at the line that is named; the stacks show how the program came to it"}
	if f.Reason == record.TimeLimit {
		texts[0] = "the program had hung, so a longer limit would not help: " + texts[0]
	}
	return append(texts, "if it was at work there, have it print meanwhile, or raise recovery.stallAfter")
}
