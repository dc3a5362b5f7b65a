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
	if attempt := unit.OpenAttempt(); unit.State == Running && attempt != nil && attempt.Stall != nil {
		return DescribeStall(attempt.Stall)
	}
	return nil
}

// DescribeStall returns a recorded stall as the commands give it.
func DescribeStall(stall *record.Stall) *Stall {
	return &Stall{Since: stall.Since, Message: stall.Message, Ranks: append([]int{}, stall.Ranks...), Outlook: stall.Outlook}
}
