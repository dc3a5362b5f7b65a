package survey

import (
	"fmt"
	"slices"

	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/adapter/internal/terminal"
	"dispatch-slurm/launcher/stacks"
)

// Unless all is asked for, these keep the odd ones on one screen.
const fewGroups, fewHelpers, fewLibraryFrames = 8, 4, 3

// Show lists a look's groups, each with the stacks of its first member.
func Show(page *terminal.Page, look stacks.Look, all bool) {
	groups := stacks.Grouped(look.Programs())
	headline, _ := stacks.Headline(groups)
	page.Paragraph(terminal.Span{}, terminal.Span{Text: headline})
	if len(look.Silent) > 0 {
		page.Paragraph(terminal.Span{}, terminal.Yellow.Of("no answer from "+terminal.Hosts(look.Silent)))
	}
	for i, group := range groups {
		page.Line()
		if i == fewGroups && !all {
			page.Line(terminal.Dim.Of(fmt.Sprintf("and %s; --all shows them", terminal.Count(len(groups)-i, "more place"))))
			break
		}
		showGroup(page, group, all)
	}
}

func showGroup(page *terminal.Page, group stacks.Group, all bool) {
	first, who := group[0], group[0].Name
	if ranks := group.Ranks(); len(ranks) == 1 {
		who = fmt.Sprint("rank ", ranks[0])
	} else if len(ranks) > 1 {
		who = "ranks " + slurm.FormatRanges(ranks)
	}
	details := fmt.Sprintf("  %s, pid %d, %s", first.Name, first.PID, first.State)
	if len(group) > 1 {
		details = "  the first:" + details[1:]
	}
	if first.WaitsIn != "" {
		details += " in " + first.WaitsIn
	}
	page.Line(terminal.Bold.Of(who+" on "+terminal.Hosts(group.Nodes())), terminal.Dim.Of(details))
	showStack(page, "  ", first.Stack, all)

	var shown []stacks.Helper
	for _, helper := range first.Helpers {
		isLike := func(other stacks.Helper) bool {
			return other.Name == helper.Name && slices.Equal(other.Stack, helper.Stack)
		}
		if !all && (slices.ContainsFunc(shown, isLike) || len(shown) == fewHelpers) {
			continue
		}
		shown = append(shown, helper)
		title := "  another thread"
		if helper.State != "" {
			title = fmt.Sprintf("  its process %s, pid %d, %s", helper.Name, helper.PID, helper.State)
		}
		page.Line(terminal.Dim.Of(title))
		showStack(page, "    ", helper.Stack, all)
	}
	if hidden := len(first.Helpers) - len(shown); hidden > 0 {
		page.Line(terminal.Dim.Of(fmt.Sprintf("  and %d more of its threads and processes", hidden)))
	}
}

// showStack shows the user's frames, and the innermost of each run of a library's.
func showStack(page *terminal.Page, indent string, stack stacks.Stack, all bool) {
	for len(stack) > 0 {
		library := slices.IndexFunc(stack, stacks.Frame.IsOwn)
		if library == 0 {
			page.Paragraph(terminal.Span{Text: indent}, terminal.Span{Text: stack[0].String()})
			stack = stack[1:]
			continue
		} else if library < 0 {
			library = len(stack)
		}
		for i, frame := range stack[:library] {
			if i == fewLibraryFrames && library > i+1 && !all {
				page.Line(terminal.Dim.Of(fmt.Sprintf("%s... %d more frames of libraries", indent, library-i)))
				break
			}
			page.Paragraph(terminal.Span{Text: indent}, terminal.Dim.Of(frame.String()))
		}
		stack = stack[library:]
	}
}
