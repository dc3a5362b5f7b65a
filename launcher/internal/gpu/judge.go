package gpu

import (
	"fmt"
	"slices"
	"time"
)

// Finding is something that the user should know about a node's GPUs.
type Finding struct {
	// Fault says that the node must not be trained on. Any other finding is only for the log.
	Fault bool
	// Usable says of a fault that the GPU may still compute, so that its workers should get to save.
	Usable bool
	// Message is one line. It names the GPU, and leaves the node to the caller.
	Message string
}

// What an Xid says about the hardware. NVIDIA's catalog, its device plugin and gpud disagree on many,
// so only those that none of them calls harmless are faults. An Xid in none of these lists raises a
// suspicion when it comes again.
var (
	applicationXids = []uint64{8, 11, 13, 25, 31, 32, 43, 45, 69}
	noticeXids      = []uint64{92, 121, 137, 154, 162, 163}
	// resetXids raise a suspicion the first time, since the catalog wants the GPU reset after them. It wants
	// the same after 109, which the device plugin puts down to the program.
	resetXids = []uint64{46, 110, 136, 155, 156, 158}
	// After fatalXids the GPU has stopped, or what it holds cannot be trusted.
	fatalXids = map[uint64]string{
		48: "double-bit ECC error", 62: "microcontroller halt", 79: "fallen off the bus",
		95: "uncontained memory error", 140: "unrecovered ECC error", 143: "initialisation error",
	}
	// After failingXids the GPU needs repair or a reset, but running work may go on for a while.
	failingXids = map[uint64]string{64: "row remapping failure", 74: "NVLink error", 119: "GSP timeout", 120: "GSP error"}
)

const (
	// burst is how long the driver may go on reporting one incident, once for each channel that it hit.
	burst = time.Minute
	// suspicionTime is how long after an Xid a failure may still be its effect. It outlasts the time for
	// which ranks wait for a stuck peer.
	suspicionTime = time.Hour
)

// An examiner turns a probe's readings into findings, each of which it reports once. It also keeps the
// suspicions: signs that healthy nodes show too, and that count only if the workers fail.
type examiner struct {
	// required says that workers must not start on GPUs that could not be checked.
	required bool
	// started says that the check before the workers' start is over.
	started bool

	firstECC map[string]uint64
	firstXid map[string]time.Time
	reported map[Finding]bool
	fresh    []Finding

	// driverSuspicion lasts until the driver gives a reading again.
	driverSuspicion string
	xidSuspicion    string
	xidSuspectedAt  time.Time
}

func newExaminer(required bool) *examiner {
	return &examiner{
		required: required, firstECC: map[string]uint64{}, firstXid: map[string]time.Time{}, reported: map[Finding]bool{},
	}
}

// examine returns what is new in a reading: notes, and then the first fault, which is usable only if all are.
func (e *examiner) examine(r reading, now time.Time) []Finding {
	e.fresh = nil
	e.examineDriver(r)
	for _, d := range r.Devices {
		if d.Missing {
			e.failing("%s is missing: the driver shows %d of the %d GPUs that were allocated", d.label(), r.present(), len(r.Devices))
		}
		// An Xid comes first, since it is the cause of whatever else is wrong.
		for _, xid := range d.Xids {
			e.examineXid(d, xid, now)
		}
		e.examineState(d)
	}
	notes := slices.DeleteFunc(slices.Clone(e.fresh), func(f Finding) bool { return f.Fault })
	faults := slices.DeleteFunc(e.fresh, func(f Finding) bool { return !f.Fault })
	if len(faults) == 0 {
		return notes
	}
	fault := faults[0]
	fault.Usable = !slices.ContainsFunc(faults, func(f Finding) bool { return !f.Usable })
	return append(notes, fault)
}

func (e *examiner) examineDriver(r reading) {
	if r.Crash != "" {
		e.note("the GPU driver crashed in NVML (%s); trying again", r.Crash)
	}
	wasSuspected := e.driverSuspicion != ""
	e.driverSuspicion = ""
	switch {
	case r.Lost != "":
		e.fatal("%s", r.Lost)
	case r.Failure != "" && !e.started:
		e.fatal("%s", r.Failure)
	case r.Failure != "":
		// Processes that have the GPUs open can go on using them when no new process can.
		e.suspectDriver(r.Failure)
	case r.Unanswered != "" && e.required && !e.started:
		e.fatal("%s", r.Unanswered)
	case r.Unanswered != "":
		e.suspectDriver(r.Unanswered)
	case wasSuspected && r.Absent == "":
		e.note("the GPU driver answers again")
	}
}

func (e *examiner) suspectDriver(message string) {
	e.driverSuspicion = message
	e.note("%s; this counts only if the workers fail too", message)
}

func (e *examiner) examineXid(d device, xid uint64, now time.Time) {
	key := fmt.Sprint(d.ID, " ", xid)
	if e.firstXid[key].IsZero() {
		e.firstXid[key] = now
	}
	suspect := func(format string) {
		e.xidSuspicion, e.xidSuspectedAt = fmt.Sprintf(format, d.label(), xid), now
		e.note("%s; this counts only if the workers fail too", e.xidSuspicion)
	}
	switch {
	case fatalXids[xid] != "":
		e.fatal("%s reported Xid %d (%s)", d.label(), xid, fatalXids[xid])
	case failingXids[xid] != "":
		e.failing("%s reported Xid %d (%s)", d.label(), xid, failingXids[xid])
	case slices.Contains(applicationXids, xid):
		e.note("%s reported Xid %d, which points at the program and not at the hardware", d.label(), xid)
	case slices.Contains(resetXids, xid):
		suspect("%s reported Xid %d")
	case !slices.Contains(noticeXids, xid) && now.Sub(e.firstXid[key]) > burst:
		suspect("%s keeps reporting Xid %d")
	default:
		e.note("%s reported Xid %d, which alone does not show a hardware fault", d.label(), xid)
	}
}

func (e *examiner) examineState(d device) {
	name := d.label()
	if d.Lost != "" {
		e.fatal("%s %s", name, d.Lost)
	}
	if d.Recovery != "" {
		e.failing("%s needs a recovery action, says the driver: %s", name, d.Recovery)
	}
	if d.RemapFailed {
		e.failing("%s has a failed row remap, so its memory cannot be repaired", name)
	} else if d.RemapPending {
		e.note("%s has a row remap pending, which its next reset will complete", name)
	}
	if d.ECC == nil {
		return
	}
	first, known := e.firstECC[d.ID]
	if !known || *d.ECC < first {
		e.firstECC[d.ID] = *d.ECC
	} else if *d.ECC > first {
		// The driver ends the process whose memory was hit, so workers that live hold good data.
		e.failing("%s has new uncorrected ECC errors: %d, up from %d", name, *d.ECC, first)
	}
}

// suspicion returns what would explain a failure of the workers at this time, or "".
func (e *examiner) suspicion(now time.Time) string {
	if e.xidSuspicion != "" && now.Sub(e.xidSuspectedAt) < suspicionTime {
		return e.xidSuspicion
	}
	return e.driverSuspicion
}

func (e *examiner) note(format string, args ...any) {
	e.add(Finding{Message: fmt.Sprintf(format, args...)})
}

func (e *examiner) failing(format string, args ...any) {
	e.add(Finding{Fault: true, Usable: true, Message: fmt.Sprintf(format, args...)})
}

func (e *examiner) fatal(format string, args ...any) {
	e.add(Finding{Fault: true, Message: fmt.Sprintf(format, args...)})
}

func (e *examiner) add(finding Finding) {
	if !e.reported[finding] {
		e.reported[finding] = true
		e.fresh = append(e.fresh, finding)
	}
}

func (d device) label() string {
	switch {
	case d.Sample.UUID == "" || d.Sample.UUID == d.ID && d.Parent == "":
		return "GPU " + d.ID
	case d.Parent != "":
		return "GPU " + d.Parent + " (the parent of " + d.ID + ")"
	}
	return "GPU " + d.ID + " (" + d.Sample.UUID + ")"
}

// present counts the devices that the driver shows.
func (r reading) present() int {
	count := 0
	for _, d := range r.Devices {
		if !d.Missing {
			count++
		}
	}
	return count
}
