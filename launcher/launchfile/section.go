package launchfile

import (
	"dispatch-slurm/launcher/placeholder"
	"dispatch-slurm/launcher/yamlfile"
)

// LoadCheckpoint is [Load] for a document whose only key is checkpoint.
func LoadCheckpoint(name string, data []byte, values placeholder.Values) (*Checkpoint, error) {
	var report yamlfile.Report
	root := yamlfile.Parse(name, data, &report)
	if root == nil {
		return nil, report.Err()
	}
	config := DecodeCheckpoint(root, values, &report)
	if err := report.Err(); err != nil {
		return nil, err
	}
	return config, nil
}

// DecodeCheckpoint is [Decode] for a document whose only key is checkpoint.
func DecodeCheckpoint(root *yamlfile.Node, values placeholder.Values, report *yamlfile.Report) *Checkpoint {
	root = replace(root, values, report)
	config := new(yamlfile.Decode[Checkpoint](root.Get("checkpoint"), "checkpoint", report))
	config.check(root, report)
	return config
}
