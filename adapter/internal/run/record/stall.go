package record

import "time"

// Stalled is the cause of an attempt that dispatch itself found to have hung, or that was stuck at its time limit.
const Stalled Cause = "stalled"

// Stall is a time in which an attempt made no progress for longer than its limit.
type Stall struct {
	// Since is when the last progress was. It tells one stall from another.
	Since time.Time `json:"since"`
	// Message says where the program is, in one line.
	Message string `json:"message"`
	// Ranks are those that the message names.
	Ranks []int `json:"ranks,omitempty"`
	// Node is that of the first program that the message names.
	Node string `json:"node,omitempty"`
	// Place is the same for two stalls at the same line. It is empty if no program was seen.
	Place string `json:"place,omitempty"`
	// Busy says how the program was last seen to work, though silently. It is empty if nothing had moved.
	Busy string `json:"busy,omitempty"`
	// Outlook says what dispatch will do if the stall lasts.
	Outlook string `json:"outlook,omitempty"`
}

// FirstRank returns the first rank that the message names, or nil.
func (s *Stall) FirstRank() *int {
	if len(s.Ranks) == 0 {
		return nil
	}
	return &s.Ranks[0]
}

// Pauses are the longest times without progress that an attempt has come through, by the phase in which each began.
type Pauses struct {
	// Silent is before its first output, Starting before its first step, and Training after that.
	Silent   time.Duration `json:"silent,omitempty"`
	Starting time.Duration `json:"starting,omitempty"`
	Training time.Duration `json:"training,omitempty"`
}

// FlightRecorderPrefix, with a rank after it, names a dump of PyTorch's Flight Recorder in an attempt's folder.
const FlightRecorderPrefix = "flight-recorder-"
