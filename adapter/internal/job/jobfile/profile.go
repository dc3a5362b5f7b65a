package jobfile

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"dispatch-slurm/launcher/yamlfile"
)

// config declares the user's config.yaml. Its own settings apply under every profile.
type config struct {
	Version  int                   `key:"version" enum:"1" default:"1" doc:"The version of the file's format."`
	Default  string                `key:"default" aka:"defaultProfile,profile" doc:"The profile to use when none is named. Default: the one called default, if there is one."`
	Profiles yamlfile.Map[profile] `key:"profiles" doc:"Settings for each site, by name."`
	profile
}

// ConfigSchema returns the JSON Schema of config.yaml.
func ConfigSchema() map[string]any { return yamlfile.Schema[config]("dispatch profiles") }

func configPath() string {
	folder := os.Getenv("XDG_CONFIG_HOME")
	if !filepath.IsAbs(folder) {
		folder = filepath.Join(cmp.Or(os.Getenv("HOME"), "/"), ".config")
	}
	return filepath.Join(folder, "dispatch", "config.yaml")
}

// profileLayers returns the settings of the profile called name, or of the default one.
func (l *loader) profileLayers(name string, report *yamlfile.Report) []layer {
	path := l.config
	asked := yamlfile.Position{File: "--profile " + name}
	data, err := l.readSettings(path)
	switch missing := errors.Is(err, fs.ErrNotExist); {
	case missing && name != "":
		report.Errorf(asked, "there are no profiles; write them in %s", path)
		return nil
	case missing, err == nil && onlyComments(data) && name == "":
		return nil
	case err != nil:
		report.Errorf(yamlfile.Position{File: path}, "%v", err)
		return nil
	}
	root := yamlfile.Parse(path, data, report)
	if root == nil {
		return nil
	}
	c := yamlfile.Decode[config](withOpenPlaceholders(root), "", report)
	var names []string
	for _, entry := range cmp.Or(root.Get("profiles"), &yamlfile.Node{}).Entries {
		names = append(names, entry.Key)
	}
	if name == "" {
		name, asked = c.Default, root.At("default")
	}
	if name != "" && !slices.Contains(names, name) {
		report.Errorf(asked, "%s has no profile %q; %s", path, name, choices(name, names))
		return nil
	}
	return siteLayers(root, cmp.Or(name, "default"))
}

// siteLayers returns the settings for jobs at the top of a config.yaml, and in one of its profiles.
func siteLayers(root *yamlfile.Node, name string) []layer {
	var layers []layer
	for _, n := range []*yamlfile.Node{root, root.Get("profiles", name)} {
		if n != nil && n.Kind == yamlfile.Mapping {
			layers = append(layers, layer{value: only(n, yamlfile.Keys[site]()), shared: true})
		}
	}
	return layers
}

func onlyComments(data []byte) bool {
	for line := range strings.Lines(string(data)) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			return false
		}
	}
	return true
}

// only returns a mapping with just the given keys of n.
func only(n *yamlfile.Node, keys []string) *yamlfile.Node {
	entries := slices.DeleteFunc(slices.Clone(n.Entries), func(e yamlfile.Entry) bool { return !slices.Contains(keys, e.Key) })
	return &yamlfile.Node{Position: n.Position, Kind: yamlfile.Mapping, Entries: entries}
}

// choices advises on a name that is not among names.
func choices(name string, names []string) string {
	if near := yamlfile.Closest(name, names); near != "" {
		return `did you mean "` + near + `"?`
	}
	if len(names) == 0 {
		return "there are none"
	}
	return "choose from " + strings.Join(names, ", ")
}
