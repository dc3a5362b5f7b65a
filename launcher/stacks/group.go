package stacks

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Group is programs that are at the same place, in the order of their ranks.
type Group []Program

// Grouped puts equal stacks together, and first those that the others are most likely waiting for.
func Grouped(programs []Program) []Group {
	programs = slices.SortedStableFunc(slices.Values(programs), func(a, b Program) int {
		return cmp.Or(cmp.Compare(*cmp.Or(a.Rank, new(0)), *cmp.Or(b.Rank, new(0))), cmp.Compare(a.Node, b.Node))
	})
	var groups []Group
	index := map[string]int{}
	for _, p := range programs {
		key := fmt.Sprint(p.Rank == nil, p.Place(), p.Stack)
		if len(p.Stack) == 0 {
			key += p.Name
		}
		if _, known := index[key]; !known {
			index[key], groups = len(groups), append(groups, nil)
		}
		groups[index[key]] = append(groups[index[key]], p)
	}
	slices.SortStableFunc(groups, compareOddness)
	return groups
}

// role orders groups by what they are, whatever their size.
type role int

const (
	// idleRank sleeps outside any call that needs its peers. One that waits for a GPU spins, wherever it is.
	idleRank role = iota
	otherRank
	python
	otherProgram
)

func (g Group) role() role {
	switch p := g[0]; {
	case p.Rank == nil && len(p.Stack) == 0:
		return otherProgram
	case p.Rank == nil:
		return python
	case p.State == "stopped", len(p.Stack) > 0 && p.State != "running" && !p.Stack.awaitsPeers():
		return idleRank
	}
	return otherRank
}

func compareOddness(a, b Group) int {
	waits := map[bool]int{true: 1}
	return cmp.Or(cmp.Compare(a.role(), b.role()), len(a)-len(b), waits[a.awaitsPeers()]-waits[b.awaitsPeers()])
}

func (g Group) awaitsPeers() bool { return g[0].Stack.awaitsPeers() }

// Ranks returns the ranks of those that have one.
func (g Group) Ranks() []int {
	var ranks []int
	for _, p := range g {
		if p.Rank != nil {
			ranks = append(ranks, *p.Rank)
		}
	}
	return slices.Compact(ranks)
}

// Nodes returns the nodes that the group is on.
func (g Group) Nodes() []string {
	var nodes []string
	for _, p := range g {
		nodes = append(nodes, p.Node)
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

// few is how many ranks, nodes or places a headline lists.
const few = 3

func listFew[T any](items []T) string {
	var words []string
	for _, item := range items[:min(len(items), few)] {
		words = append(words, fmt.Sprint(item))
	}
	if len(items) > few {
		words = append(words, fmt.Sprintf("%d more", len(items)-few))
	}
	if last := len(words) - 1; last > 0 {
		return strings.Join(words[:last], ", ") + " and " + words[last]
	}
	return words[0]
}

func (g Group) sentence() string {
	who := g[0].Name
	if ranks := g.Ranks(); len(ranks) > 1 {
		who = "ranks " + listFew(ranks)
	} else if len(ranks) == 1 {
		who = "rank " + listFew(ranks)
	}
	verb := "is"
	if len(g.Ranks()) > 1 {
		verb = "are"
	}
	return fmt.Sprintf("%s on %s %s %s", who, listFew(g.Nodes()), verb, g[0].Place())
}

// Headline says in one line where the odd ones are, and what the other ranks do. It returns the groups that it names.
func Headline(groups []Group) (line string, odd []Group) {
	if len(groups) == 0 {
		return "none of its processes was found", nil
	}
	// Where there are ranks, the programs beside them are monitors and servers.
	if groups[0].role() < python {
		groups = slices.DeleteFunc(slices.Clone(groups), func(g Group) bool { return g.role() >= python })
	}
	if ranks := len(groups[0].Ranks()); len(groups) == 1 && ranks > 2 {
		return fmt.Sprintf("all %d ranks are %s", ranks, groups[0][0].Place()), groups
	}
	var sentences []string
	for _, g := range groups[:min(len(groups), few)] {
		if compareOddness(groups[0], g) == 0 {
			odd, sentences = append(odd, g), append(sentences, g.sentence())
		}
	}
	if rest := groups[len(odd):]; len(rest) > 0 && groups[0].role() < python {
		sentences = append(sentences, others(rest))
	}
	return strings.Join(sentences, "; "), odd
}

func others(groups []Group) string {
	count := len(slices.Concat(groups...))
	waiting := !slices.ContainsFunc(groups, func(g Group) bool { return !g.awaitsPeers() })
	where := groups[0][0].Place()
	if len(groups) > 1 {
		where = fmt.Sprintf("at %d places", len(groups))
	}
	switch {
	case count == 1 && waiting:
		return "the other waits " + where
	case count == 1:
		return "the other is " + where
	case waiting:
		return fmt.Sprintf("the other %d wait %s", count, where)
	}
	return fmt.Sprintf("the other %d are %s", count, where)
}
