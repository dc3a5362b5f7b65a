package status

import (
	"time"

	"dispatch-slurm/adapter/internal/run/record"
)

// Stall says that a running unit is making no progress.
type Stall struct {
	Since   time.Time `json:"since"`
	Message string    `json:"message"`
	Ranks   []int     `json:"ranks"`
	// Outlook says what dispatch will do if it lasts.
	Outlook string `json:"outlook"`
}

// stallOf returns the stall of the attempt that is running, or nil.
func stallOf(unit *Unit) *Stall {
	if unit.State != Running || len(unit.Jobs) == 0 {
		return nil
	}
	var last record.Attempt
	if attempts := unit.Jobs[len(unit.Jobs)-1].Attempts; len(attempts) > 0 {
		last = attempts[len(attempts)-1]
	}
	if last.Stall == nil || last.Ending != nil {
		return nil
	}
	return DescribeStall(last.Stall)
}

// DescribeStall returns a recorded stall as the commands give it.
func DescribeStall(stall *record.Stall) *Stall {
	return &Stall{Since: stall.Since, Message: stall.Message, Ranks: append([]int{}, stall.Ranks...), Outlook: stall.Outlook}
}
