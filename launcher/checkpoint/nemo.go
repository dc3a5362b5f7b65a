package checkpoint

import (
	"fmt"
	"os"
	"path"
	"strings"
)

// NeMo builds on Lightning, and its saves fall under that framework. One is a folder that is named after its metrics,
// with step=N among them, and has DCP's files in weights/ or in the folder itself.

var nemoPatterns = []string{"*step={step}*/", "checkpoints/*step={step}*/"}

const nemoWeights = "weights"

// nemoShards returns the folder of s that holds NeMo's shards, or "" if it is no such save.
func nemoShards(s *save) string {
	switch {
	case s.has(lightningMeta, deepSpeedLatest):
		return ""
	case len(s.matching(nemoWeights+"/*.distcp")) > 0 || s.has(path.Join(nemoWeights, dcpMetadata)):
		return nemoWeights
	case s.has(megatronMetadata) && s.has(dcpMetadata):
		return "."
	}
	return ""
}

func checkNeMo(s *save, shards string, e *evidence) error {
	if err := checkDCP(s, shards, e); err != nil {
		return err
	}
	return s.intact(s.files)
}

// nemoFinished returns a flaw if the file is there that NeMo keeps beside a save while it writes or deletes it.
func nemoFinished(s *save) error {
	marker := strings.TrimSuffix(strings.TrimSuffix(s.path, ".ckpt"), "-EMA") + "-unfinished"
	_, err := os.Lstat(marker)
	switch {
	case err == nil:
		return flawf("%s is beside it", path.Base(marker))
	case absent(err), len(path.Base(marker)) > 255:
		return nil
	}
	return fmt.Errorf("cannot read checkpoint %s: %w", s.name, err)
}
