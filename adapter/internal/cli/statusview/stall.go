package statusview

import (
	"slices"
	"time"

	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/adapter/internal/terminal"
)

// ShowStall says where a unit that has stalled is, and what will follow.
func ShowStall(page *terminal.Page, unit *status.Unit, now time.Time) {
	if stall := unit.Stalled; stall != nil {
		page.Paragraph(terminal.Label("stalled"), terminal.Yellow.Of(stall.Message))
		page.Field("", "the last progress was "+terminal.Ago(stall.Since, now)+"; "+stall.Outlook)
	}
}

// noteStall adds a line below a table's row if any of the row's units has stalled.
func noteStall(page *terminal.Page, units []*status.Unit) {
	stalled := slices.DeleteFunc(slices.Clone(units), func(unit *status.Unit) bool { return unit.Stalled == nil })
	if len(stalled) == 0 {
		return
	}
	who := "stalled"
	if len(units) > 1 {
		who = terminal.Count(len(stalled), "unit") + " stalled; " + stalled[0].ID
	}
	page.Paragraph(indent, terminal.Yellow.Of(who+": "+stalled[0].Stalled.Message))
}

func stalledFirst(a, b *status.Unit) int {
	order := map[bool]int{false: 1}
	return order[a.Stalled != nil] - order[b.Stalled != nil]
}
