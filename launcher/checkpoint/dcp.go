package checkpoint

import (
	"errors"
	"io"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"dispatch-slurm/launcher/launchfile"
)

// dcp is torch.distributed.checkpoint. It has no names of its own, so any numbered folder that
// holds its files is a save.
type dcp struct {
	defaults
	// named says that checkpoint.pattern names the saves, so that nothing is left to guess.
	named bool
}

// dcpMetadata is the file that lists the shards. It is written last.
const dcpMetadata = ".metadata"

func newDCP(config launchfile.Checkpoint) framework { return dcp{named: config.Pattern != ""} }

func (dcp) traits() traits { return traits{patterns: []string{"*{step}"}, foldersOnly: true} }

func (d dcp) stepInName(name string, matched int64) (int64, bool) {
	if d.named || matched == UnknownStep {
		return matched, false
	}
	_, step := splitAtStep(name)
	return step, true
}

func (dcp) marker(*save) string { return dcpMetadata }

func (dcp) unfinished(s *save) bool { return len(s.matching("*.metadata")) == 0 }

func (dcp) check(s *save, e *evidence) error {
	if err := checkDCP(s, ".", e); err != nil || e.vouched {
		return err
	}
	return notModelAlone(s, e)
}

// notModelAlone returns a flaw if s lacks the training state that the save before it has. torchtitan's last save does,
// under a name like the others.
func notModelAlone(s *save, e *evidence) error {
	before := e.before(s)
	if len(before) == 0 || !s.has(dcpMetadata) {
		return nil
	}
	if full, err := hasTrainingState(s); full || err != nil {
		return err
	}
	if full, err := hasTrainingState(before[0]); !full {
		return err
	}
	return flawf("it has only the model, while %s has the optimizer's state too%s", before[0].name, vouchHint)
}

// hasTrainingState reports whether the index of s has a key under optimizer or train_state.
func hasTrainingState(s *save) (found bool, err error) {
	err = s.parse(dcpMetadata, func(r *io.SectionReader) error {
		return scanPickle(r, func(t token) bool {
			found = hasAnyPrefix(t.text, "optimizer", "train_state")
			return !found
		})
	})
	if isFlaw(err) {
		return false, nil
	}
	return found, err
}

// foreign reports whether a folder that only the default pattern chose has nothing to do with DCP.
func (d dcp) foreign(s *save) bool {
	return !d.named && !slices.ContainsFunc(s.files, func(f file) bool {
		return strings.HasSuffix(f.Name, ".distcp") || strings.HasSuffix(f.Name, ".metadata")
	})
}

// checkDCP checks the DCP checkpoint in a folder of s, and any tensor files beside it.
func checkDCP(s *save, folder string, e *evidence) error {
	indexes := []string{path.Join(folder, dcpMetadata)}
	if own := s.matching(path.Join(folder, "__*.metadata")); len(own) > 0 && !s.has(indexes[0]) {
		// Without collectives, each rank writes an index of its own.
		ranks := max(len(own), e.worldSize)
		for _, shard := range s.matching(path.Join(folder, "__*_*.distcp")) {
			number, _, _ := strings.Cut(path.Base(shard.Name)[2:], "_")
			rank, _ := strconv.ParseUint(number, 10, 20)
			ranks = max(ranks, int(rank)+1)
		}
		indexes = nil
		for rank := range ranks {
			indexes = append(indexes, path.Join(folder, "__"+strconv.Itoa(rank)+".metadata"))
		}
	}
	for _, index := range indexes {
		sizes := map[string]int64{}
		if err := s.parse(index, func(r *io.SectionReader) error { return shardSizes(r, sizes) }); err != nil {
			return err
		}
		var shards []file
		for _, name := range slices.Sorted(maps.Keys(sizes)) {
			shard, ok := lookup(s.files, path.Join(folder, name))
			switch {
			case !ok:
				return flawf("%s is missing", path.Join(folder, name))
			case shard.Size < sizes[name]:
				return flawf("%s is truncated", shard.Name)
			}
			shards = append(shards, shard)
		}
		if len(sizes) == 0 && len(indexes) == 1 {
			if shards = s.matching(path.Join(folder, "*.distcp")); len(shards) == 0 {
				return flawf("there is no .distcp file beside %s", index)
			}
		}
		// Inside another framework's save, that framework's marker comes later and tells more.
		if folder == "." && !e.vouched {
			if err := s.notOverwritten(index, shards, e); err != nil {
				return err
			}
		}
	}
	if folder != "." {
		return nil
	}
	return s.intact(s.files)
}

// shardSizes reads from DCP's index how long each shard must be. An index in a format that it does
// not know adds nothing.
func shardSizes(r *io.SectionReader, sizes map[string]int64) error {
	if r.Size() == 0 {
		return errEmpty
	}
	var previous token
	var shard string
	var offset int64
	err := scanPickle(r, func(t token) bool {
		switch {
		case previous.text == "relative_path" && t.kind == tokenText:
			shard, offset = t.text, 0
		case previous.text == "offset" && t.kind == tokenNumber:
			offset = t.number
		case previous.text == "length" && t.kind == tokenNumber && shard != "":
			sizes[shard] = max(sizes[shard], offset+t.number)
			shard = ""
		}
		previous = t
		return true
	})
	if errors.Is(err, errNotPickle) {
		return nil
	}
	return err
}
