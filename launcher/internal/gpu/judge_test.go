package gpu

import (
	"strings"
	"testing"
	"time"
)

// verdict returns "fatal", "save first", "note" or "", and the messages.
func verdict(findings []Finding) (kind, text string) {
	for _, f := range findings {
		text += f.Message + "\n"
		switch {
		case !f.Fault:
			kind = "note"
		case f.Usable:
			kind = "save first"
		default:
			kind = "fatal"
		}
	}
	return kind, text
}

func TestExamine(t *testing.T) {
	ecc := func(n uint64) device { return device{ECC: &n} }
	xid := func(n uint64) device { return device{Xids: []uint64{n}} }
	for _, tt := range []struct {
		name       string
		readings   []device // 40 seconds apart; only the last one's findings count
		kind, text string
	}{
		{"nothing is supported", []device{{}, {}}, "", ""},
		{"missing", []device{{Missing: true}}, "save first", "GPU 0 is missing: the driver shows 0 of the 1"},
		{"lost", []device{{Lost: isLost}}, "fatal", "GPU 0 is lost"},
		{"remap failed", []device{{RemapFailed: true, RemapPending: true}}, "save first", "failed row remap"},
		{"remap pending", []device{{RemapPending: true}}, "note", "pending"},
		{"a note is made once", []device{{RemapPending: true}, {RemapPending: true}}, "", ""},
		{"recovery action", []device{{Recovery: "drain and reset the GPU"}}, "save first", "drain and reset"},
		{"old ECC errors", []device{ecc(5), ecc(5)}, "", ""},
		{"new ECC errors", []device{ecc(5), {}, ecc(6)}, "save first", "6, up from 5"},
		{"new ECC errors after the count was cleared", []device{ecc(5), ecc(0), ecc(1)}, "save first", "1, up from 0"},
		{"the cause is named, and the worst counts", []device{{Xids: []uint64{119}, Lost: isLost}}, "fatal", "Xid 119"},
		{"a disputed Xid", []device{xid(94)}, "note", "Xid 94"},
		{"a burst of it", []device{xid(94), xid(94)}, "", ""},
		{"a repeat of it", []device{xid(94), {}, xid(94)}, "note", "keeps reporting Xid 94; this counts only if"},
		{"two unknown Xids", []device{xid(998), {}, xid(999)}, "note", "Xid 999, which alone"},
		{"a repeated notice", []device{xid(121), {}, xid(121)}, "", ""},
	} {
		e, now := newExaminer(false), time.Now()
		var findings []Finding
		for _, d := range tt.readings {
			d.ID, now = "0", now.Add(40*time.Second)
			findings = e.examine(reading{Devices: []device{d}}, now)
		}
		if kind, text := verdict(findings); kind != tt.kind || !strings.Contains(text, tt.text) {
			t.Errorf("%s: got %q %q, want %q %q", tt.name, kind, text, tt.kind, tt.text)
		}
	}
}

func TestXids(t *testing.T) {
	for _, tt := range []struct {
		xids []uint64
		kind string
		// once and twice say whether there is a suspicion after the first report, and after one a day later.
		once, twice bool
	}{
		{xids: []uint64{13, 31, 43, 45, 92, 121, 162, 163}, kind: "note"},
		{xids: []uint64{37, 38, 44, 63, 66, 67, 93, 94, 106, 107, 109, 141, 152, 153, 157, 160, 161}, kind: "note", twice: true},
		{xids: []uint64{144, 145, 146, 147, 148, 149}, kind: "note", twice: true},
		{xids: []uint64{46, 110, 136, 155, 156, 158}, kind: "note", once: true, twice: true},
		{xids: []uint64{64, 74, 119, 120}, kind: "save first"},
		{xids: []uint64{48, 62, 79, 95, 140, 143}, kind: "fatal"},
	} {
		for _, xid := range tt.xids {
			e, r, now := newExaminer(false), reading{Devices: []device{{ID: "0", Xids: []uint64{xid}}}}, time.Now()
			if kind, _ := verdict(e.examine(r, now)); kind != tt.kind || (e.suspicion(now) != "") != tt.once {
				t.Errorf("Xid %d: got %q, with the suspicion %q", xid, kind, e.suspicion(now))
			}
			now = now.Add(24 * time.Hour)
			if kind, _ := verdict(e.examine(r, now)); kind != "" && kind != "note" || (e.suspicion(now) != "") != tt.twice {
				t.Errorf("Xid %d again: got %q, with the suspicion %q", xid, kind, e.suspicion(now))
			}
			if suspicion := e.suspicion(now.Add(2 * time.Hour)); suspicion != "" {
				t.Errorf("two hours of work later, there is still the suspicion %q", suspicion)
			}
		}
	}
}

func TestTroubleWithTheDriver(t *testing.T) {
	silent, dead, lost := reading{Unanswered: "x"}, reading{Failure: "x"}, reading{Lost: "x"}
	for name, tt := range map[string]struct {
		reading           reading
		required, started bool
		kind              string
	}{
		"silent at the start":           {silent, false, false, "note"},
		"silent at the start, required": {silent, true, false, "fatal"},
		"silent later, required":        {silent, true, true, "note"},
		"cannot start":                  {dead, false, false, "fatal"},
		"cannot start again later":      {dead, true, true, "note"},
		"a GPU is lost later":           {lost, false, true, "fatal"},
	} {
		e, now := newExaminer(tt.required), time.Now()
		e.started = tt.started
		if kind, _ := verdict(e.examine(tt.reading, now)); kind != tt.kind || (e.suspicion(now) != "") != (kind == "note") {
			t.Errorf("%s: got %q, with the suspicion %q", name, kind, e.suspicion(now))
		}
		if e.examine(reading{}, now); e.suspicion(now) != "" {
			t.Errorf("%s: a good reading left the suspicion %q", name, e.suspicion(now))
		}
	}
}
