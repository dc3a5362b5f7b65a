package jobfile

import (
	"cmp"
	"fmt"
	"slices"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/launcher/yamlfile"
)

// profile declares the keys of a profile.
type profile struct {
	Host      string `key:"host" aka:"ssh,hostname,remote" doc:"Run commands on this host, an alias of ~/.ssh/config. Default: here."`
	RemoteDir string `key:"remoteDir" doc:"The folder on the host for a project's code and outputs. Default: ~/dispatch-projects/{{project}}."`
	site
}

// A Target is the cluster that a command is for.
type Target struct {
	// Host is empty for this machine.
	Host string
	// Profile is this machine's profile for the host, if it has one, and RemoteDir is from that.
	Profile   *plan.SentProfile
	RemoteDir string
	// ProfileName is the profile to look for on the host.
	ProfileName string
}

// profileFile is config.yaml, read with no complaint.
type profileFile struct{ root *yamlfile.Node }

func readProfiles() (profileFile, []byte) {
	data, _ := yamlfile.ReadFile(configPath()) // a job's loader reports faults
	return profileFile{yamlfile.Parse(configPath(), data, &yamlfile.Report{})}, data
}

// chosen returns the profile that name, which may be empty, stands for, or "" if there is none.
func (p profileFile) chosen(name string) string {
	if name = cmp.Or(name, text(p.root.Get("default")), "default"); p.root.Lookup("profiles", name) != nil {
		return name
	}
	return ""
}

func (p profileFile) setting(name, key string) string {
	return text(cmp.Or(p.root.Get("profiles", name, key), p.root.Get(key)))
}

var hostKey = pattern(`(^|[\s{,])host:`)

// FindTarget returns where a command with the profile called name runs. If host is set, it overrides the profile's.
// A profile's settings go to no host but its own.
func FindTarget(host *string, name string) (Target, error) {
	p, data := readProfiles()
	own := p.chosen(name)
	t := Target{Host: p.setting(own, "host"), ProfileName: name}
	if host != nil {
		t.Host = *host
	}
	if damaged := p.root == nil && !onlyComments(data) && hostKey().Match(data); damaged && (host == nil || *host != "") {
		return t, checkProfile("")
	}
	if name == "" && p.setting(own, "host") != t.Host {
		all := cmp.Or(p.root.Get("profiles"), &yamlfile.Node{}).Entries
		if i := slices.IndexFunc(all, func(e yamlfile.Entry) bool { return p.setting(e.Key, "host") == t.Host }); i >= 0 {
			own = all[i].Key
		}
	}
	if t.Host == "" || p.setting(own, "host") != t.Host {
		return t, nil
	}
	kept := only(p.root, yamlfile.Keys[site]())
	if settings := p.root.Get("profiles", own); settings != nil {
		kept = kept.With(settings, "profiles", "default")
	}
	text, err := yamlfile.Encode(kept)
	t.Profile = &plan.SentProfile{Name: own, File: "your own " + configPath(), Text: text}
	t.RemoteDir, t.ProfileName = p.setting(own, "remoteDir"), cmp.Or(name, own)
	return t, err
}

// Check reports the faults of the profile that goes along, with their places. Only commands that read a job need it sound.
func (t Target) Check() error {
	if t.Profile == nil {
		return nil
	}
	return checkProfile(t.Profile.Name)
}

func checkProfile(name string) error {
	l := newLoader("")
	l.config = configPath()
	l.profileLayers(name, l.report)
	return l.report.Err()
}

// RemoteDir returns the remoteDir of this machine's profile called name, or else of its default one.
func RemoteDir(name string) string {
	p, _ := readProfiles()
	return p.setting(cmp.Or(p.chosen(name), p.chosen("")), "remoteDir")
}

// allProfileLayers returns this machine's profile, and a laptop's on top of it. The name of a laptop's profile need not be known here.
func (l *loader) allProfileLayers() []layer {
	sent, name := l.options.Sent.Profile, l.options.Profile
	if sent == nil {
		return l.profileLayers(name, l.report)
	}
	if name == "" || name == sent.Name {
		trial := &yamlfile.Report{}
		if l.profileLayers(sent.Name, trial); trial.Failed() {
			name = ""
		} else {
			name = sent.Name
		}
	}
	layers := l.profileLayers(name, l.report)
	if root := yamlfile.Parse(sent.File, []byte(sent.Text), l.report); root != nil {
		layers = append(layers, siteLayers(atKeys(root, sent.File, ""), "default")...)
	}
	return layers
}

// atKeys gives each value its key in place of a line, since a profile's text is not sent as it was typed.
func atKeys(n *yamlfile.Node, file, key string) *yamlfile.Node {
	n.Position = yamlfile.Position{File: fmt.Sprintf("%s, at %s", file, key)}
	for i, entry := range n.Entries {
		n.Entries[i].At = atKeys(entry.Value, file, entry.Key).Position
	}
	for _, item := range n.Items {
		atKeys(item, file, key)
	}
	return n
}
