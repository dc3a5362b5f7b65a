package checkpoint

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"dispatch-slurm/launcher/launchfile"
)

// orbax is JAX's CheckpointManager. It builds a save under a temporary name and renames it, or, where it is told to,
// writes under the final name and ends with a commit file. It deletes old saves in place.
type orbax struct {
	defaults
	// named says that checkpoint.pattern names the saves.
	named bool
}

func newOrbax(config launchfile.Checkpoint) framework { return orbax{named: config.Pattern != ""} }

const (
	orbaxMetadata  = "_CHECKPOINT_METADATA"
	orbaxCommit    = "commit_success.txt"
	orbaxTree      = "_METADATA"
	orbaxManifest  = "manifest.ocdbt"
	orbaxTemporary = ".orbax-checkpoint-tmp"
)

func (orbax) traits() traits {
	return traits{patterns: []string{"{step}", "*_{step}"}, foldersOnly: true}
}

func (orbax) marker(s *save) string {
	if s.has(orbaxCommit) {
		return orbaxCommit
	}
	return orbaxMetadata
}

func (orbax) unfinished(s *save) bool { return !s.has(orbaxCommit, orbaxMetadata) }

// foreign reports whether s has a temporary name, or is a folder such as eval_3 that holds nothing of Orbax's.
func (o orbax) foreign(s *save) bool {
	if strings.Contains(s.name, orbaxTemporary) {
		return true
	}
	return !o.named && strings.Trim(s.name, digits) != "" && !slices.ContainsFunc(s.files, func(f file) bool {
		return slices.Contains([]string{orbaxMetadata, orbaxCommit, orbaxTree, orbaxManifest}, path.Base(f.Name))
	})
}

func (o orbax) check(s *save, e *evidence) error {
	var metadata struct {
		Committed *json.Number `json:"commit_timestamp_nsecs"`
		// Handlers maps each item to its handler's name. It is one name, or absent, where there are no items to list.
		Handlers any `json:"item_handlers"`
	}
	if s.has(orbaxMetadata) || !s.has(orbaxCommit) {
		if err := s.parse(orbaxMetadata, decodeJSON(&metadata)); err != nil {
			return err
		}
	}
	if metadata.Committed == nil && !s.has(orbaxCommit) {
		return flawf("it was never committed: %s has no commit time, and there is no %s", orbaxMetadata, orbaxCommit)
	}
	if !slices.ContainsFunc(s.files, func(f file) bool { return f.Name != orbaxMetadata && f.Name != orbaxCommit }) {
		return flaw("it holds no items")
	}
	handlers, _ := metadata.Handlers.(map[string]any)
	for _, item := range slices.Sorted(maps.Keys(handlers)) {
		if handler, _ := handlers[item].(string); mentions(handler, "standardcheckpoint", "pytreecheckpoint") && !s.has(path.Join(item, orbaxTree)) {
			return flawf("%s is missing", path.Join(item, orbaxTree))
		}
	}
	if err := orbaxDatabases(s); err != nil {
		return err
	}
	return s.nothingLost(o.marker(s), e)
}

// orbaxDatabases checks the outline of each item's OCDBT database. Every process writes one of its own, and the item's
// manifest and folder d join them. Which data files they refer to is not read.
func orbaxDatabases(s *save) error {
	wanted := map[string]bool{}
	for _, f := range s.files {
		item, rest, found := strings.Cut("./"+f.Name, "/ocdbt.process_")
		if found {
			process, _, _ := strings.Cut(rest, "/")
			wanted[path.Join(item, "ocdbt.process_"+process, orbaxManifest)] = true
			wanted[path.Join(item, orbaxManifest)], wanted[path.Join(item, orbaxTree)] = true, true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		if f, ok := lookup(s.files, name); !ok {
			return flawf("%s is missing", name)
		} else if f.Size == 0 {
			return flawf("%s is empty", name)
		}
	}
	return nil
}

// checkResume warns, since CheckpointManager declines to save any step up to the newest that it finds in the root.
func (orbax) checkResume(_ *save, passed []*save) (string, error) {
	for _, s := range passed {
		if s.numbered && s.has(orbaxMetadata) {
			return fmt.Sprintf("Orbax saves nothing until training has passed step %d; for it to save sooner, move %s away", s.step, s.path), nil
		}
	}
	return "", nil
}
