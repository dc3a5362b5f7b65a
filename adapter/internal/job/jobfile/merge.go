package jobfile

import (
	"slices"
	"strconv"
	"strings"

	"dispatch-slurm/launcher/yamlfile"
)

// A layer is one source of settings: a profile, the job file, a stage or a --set.
type layer struct {
	path  []string // where value goes; empty for a whole document
	value *yamlfile.Node
	// shared marks a layer that speaks to all stages.
	shared bool
}

// under returns the part of the layer that concerns key, with key taken off its path.
func (l layer) under(key string) (layer, bool) {
	if len(l.path) > 0 {
		return layer{l.path[1:], l.value, l.shared}, l.path[0] == key
	}
	value := l.value.Lookup(key)
	return layer{nil, value, l.shared}, value != nil
}

// parseSet reads path=value. The value is taken as typed, unless it is null or starts as a YAML list,
// map or quoted text does.
func parseSet(set string, report *yamlfile.Report) (layer, bool) {
	name, text, ok := strings.Cut(set, "=")
	at := yamlfile.Position{File: "--set " + name}
	path := strings.Split(strings.NewReplacer("[", ".", "]", "").Replace(name), ".")
	if !ok || slices.Contains(path, "") || len(path) > 16 {
		report.Errorf(at, "this is not path=value; write, for example, --set resources.nodes=4")
		return layer{}, false
	}
	value := &yamlfile.Node{Position: at, Kind: yamlfile.Scalar, Text: text}
	switch {
	case text == "null":
		value.Kind = yamlfile.Null
	case text != "" && strings.ContainsAny(text[:1], `[{"'`) && !strings.HasPrefix(text, "{{"):
		parse := yamlfile.ParseValue
		if path[len(path)-1] == "launch" {
			parse = yamlfile.Parse // a whole document
		}
		value = parse(at.File, []byte(text), report)
	case !validText(text):
		report.Errorf(at, "the value is not UTF-8 text; check the terminal's encoding")
	}
	return layer{path: path, value: value, shared: path[0] != "stages" || len(path) == 1}, value != nil
}

func fromSet(at yamlfile.Position) bool { return strings.HasPrefix(at.File, "--set ") }

// merge applies layers in order: maps merge, and anything else replaces what was there. A null stays
// in the tree, where it reads as absent and its key is still checked.
func merge(base *yamlfile.Node, layers []layer, report *yamlfile.Report) *yamlfile.Node {
	for _, l := range layers {
		base = mergeAt(base, "", l.path, l.value, report)
	}
	return base
}

// mergeAt merges value into base at path. Base is the value of the key called name.
func mergeAt(base *yamlfile.Node, name string, path []string, value *yamlfile.Node, report *yamlfile.Report) *yamlfile.Node {
	if len(path) > 0 && base != nil && base.Kind == yamlfile.List {
		return mergeItem(base, name, path, value, report)
	}
	if len(path) > 0 {
		merged := mergeAt(base.Get(path[0]), path[0], path[1:], value, report)
		return withoutRivals(base, name, path[0], merged).With(merged, path[0])
	}
	if base == nil || base.Kind != yamlfile.Mapping || value.Kind != yamlfile.Mapping {
		return value
	}
	for _, entry := range value.Entries {
		base = withoutRivals(base, name, entry.Key, entry.Value)
	}
	merged := &yamlfile.Node{Position: value.Position, Kind: yamlfile.Mapping, Entries: slices.Clone(base.Entries)}
	places := make(map[string]int, len(base.Entries))
	for i, entry := range base.Entries {
		places[entry.Key] = i
	}
	for _, entry := range value.Entries {
		if i, ok := places[entry.Key]; ok {
			entry.Value = mergeAt(base.Entries[i].Value, entry.Key, nil, entry.Value, report)
			merged.Entries[i] = entry
		} else {
			merged.Entries = append(merged.Entries, entry)
		}
	}
	return merged
}

// mergeItem merges into the item of a list that path names, by its name or its index.
func mergeItem(list *yamlfile.Node, name string, path []string, value *yamlfile.Node, report *yamlfile.Report) *yamlfile.Node {
	changed := *list
	changed.Items = slices.Clone(list.Items)
	var names []string
	for i, item := range list.Items {
		if n := item.Get("name"); n != nil {
			names = append(names, n.Text)
		}
		switch group := item.Get("parallel"); {
		case text(item.Get("name")) == path[0], strconv.Itoa(i) == path[0]:
			if len(path) == 1 && value.Kind == yamlfile.Null {
				changed.Items = slices.Delete(changed.Items, i, i+1)
			} else {
				changed.Items[i] = mergeAt(item, "", path[1:], value, report)
			}
			return &changed
		case group != nil && slices.ContainsFunc(group.Items, func(n *yamlfile.Node) bool { return text(n.Get("name")) == path[0] }):
			changed.Items[i] = item.With(mergeItem(group, name, path, value, report), "parallel")
			return &changed
		}
	}
	advice := "give an item's index, from 0"
	if len(names) > 0 {
		advice = choices(path[0], names)
	}
	report.Errorf(value.Position, "%s has no item %q; %s", name, path[0], advice)
	return list
}

// withoutRivals returns base, the value of the key called name, less the other forms of what key sets.
func withoutRivals(base *yamlfile.Node, name, key string, value *yamlfile.Node) *yamlfile.Node {
	if value.Get() == nil || key == "gres" && len(gresItems(value, true)) == 0 {
		return base
	}
	var groups [][]string
	switch name {
	case "":
		groups = [][]string{{"command", "steps"}}
	case "resources":
		groups = [][]string{{"mem", "memPerCpu", "memPerGpu"}, {"gpus", "gpusPerNode", "gpusPerTask", "gres"}}
	case "ready":
		groups = [][]string{{"http", "tcp", "file"}}
	}
	for _, group := range groups {
		for _, rival := range group {
			if rival == key || !slices.Contains(group, key) {
				continue
			}
			var rest *yamlfile.Node
			if others := gresItems(base.Get(rival), false); rival == "gres" && len(others) > 0 {
				rest = &yamlfile.Node{Position: base.At(rival), Kind: yamlfile.Scalar, Text: strings.Join(others, ",")}
			}
			base = base.With(rest, rival)
		}
	}
	return base
}

// gresItems returns the items of a gres value that ask for GPUs, or the others.
func gresItems(n *yamlfile.Node, gpu bool) []string {
	if n == nil {
		return nil
	}
	all := n.Text
	for _, item := range n.Items {
		all += "," + item.Text
	}
	return slices.DeleteFunc(strings.Split(all, ","), func(item string) bool { return item == "" || isGPUGres(item) != gpu })
}

// text returns a scalar's text, and "" for anything else.
func text(n *yamlfile.Node) string {
	if n == nil || n.Kind != yamlfile.Scalar {
		return ""
	}
	return n.Text
}
