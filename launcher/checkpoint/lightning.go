package checkpoint

import (
	"encoding/binary"
	"io"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"dispatch-slurm/launcher/launchfile"
)

// lightning is PyTorch Lightning. A save is one file, or a folder under the FSDP and DeepSpeed
// strategies. The file is copied to its final name when TMPDIR is on another file system.
type lightning struct {
	defaults
	// named says that checkpoint.pattern names the saves.
	named bool
}

func newLightning(config launchfile.Checkpoint) framework {
	return lightning{named: config.Pattern != ""}
}

// The root may be ModelCheckpoint's dirpath, or the Trainer's default_root_dir with or without a logger.
func (lightning) traits() traits {
	return traits{patterns: append([]string{"*.ckpt", "checkpoints/*.ckpt", "*/*/checkpoints/*.ckpt"}, nemoPatterns...)}
}

const lightningMeta = "meta.pt"

func (lightning) marker(s *save) string {
	switch {
	case s.has(lightningMeta):
		return lightningMeta
	case nemoShards(s) != "":
		return path.Join(nemoShards(s), dcpMetadata)
	case s.folder:
		return deepSpeedLatest
	}
	return ""
}

func (lightning) unfinished(s *save) bool {
	return s.folder && !s.has(lightningMeta, deepSpeedLatest, megatronMetadata, path.Join(nemoWeights, dcpMetadata))
}

// foreign reports whether a folder that only the default patterns for NeMo chose is something else.
func (l lightning) foreign(s *save) bool {
	return !l.named && !strings.HasSuffix(s.name, ".ckpt") && nemoShards(s) == "" && len(s.matching("*.distcp")) == 0
}

func (lightning) check(s *save, e *evidence) error {
	if shards := nemoShards(s); shards != "" {
		return checkNeMo(s, shards, e)
	}
	if s.has(deepSpeedLatest) || len(s.matching("*/*_states.pt")) > 0 {
		if err := checkDeepSpeed(s, e); err != nil {
			return err
		}
		// An overwrite begins with the model states. Optimizer states prove nothing: rank 0 writes latest
		// without waiting for those of the other ranks.
		if !e.vouched {
			if err := s.notOverwritten(deepSpeedLatest, s.matching("*/*_model_states.pt"), e); err != nil {
				return err
			}
		}
		return s.intact(s.files)
	}
	if s.folder {
		if !s.has(lightningMeta) {
			return flawf("%s is missing", lightningMeta)
		}
		return checkDCP(s, ".", e)
	}
	if err := s.parse(".", checkTorch); err != nil {
		return err
	}
	c, err := lightningContent(s)
	if err == nil && c == trainerWeights {
		return flaw("the file has only weights (save_weights_only), and Lightning cannot resume from it")
	}
	return err
}

// content is what a save that is one file holds.
type content int

const (
	// unknownContent is that of a folder, a torn file, or torch's old format, which is taken on trust.
	unknownContent content = iota
	trainingState
	trainerWeights
	// bareWeights has no optimizer and is not the Trainer's, like torch.save(model.state_dict()).
	bareWeights
)

// lightningContent reads s once. It may be called while another goroutine judges s.
func lightningContent(s *save) (content, error) {
	s.scan.Do(func() {
		err := s.parse(".", func(r *io.SectionReader) error {
			var ours, resumable, optimizer bool
			entries, err := scanTorch(r, func(t token) bool {
				ours = ours || t.text == "pytorch-lightning_version"
				optimizer = optimizer || t.text == "param_groups" || strings.HasPrefix(t.text, "optimizer")
				resumable = t.text == "optimizer_states"
				return !resumable
			})
			switch {
			case err != nil || !entries["data.pkl"]:
			case resumable, optimizer && !ours:
				s.content = trainingState
			case ours:
				s.content = trainerWeights
			default:
				s.content = bareWeights
			}
			return err
		})
		if !isFlaw(err) {
			s.scanErr = err
		}
	})
	return s.content, s.scanErr
}

// checkAmong returns a flaw for a save that NeMo has marked, and for a file of weights among fuller saves. A program of Fabric's may
// save nothing else, and then resumes from such files.
func (lightning) checkAmong(s *save, all []*save) error {
	if err := nemoFinished(s); err != nil {
		return err
	}
	if c, err := lightningContent(s); c != bareWeights {
		return err
	}
	for _, other := range all {
		c, err := lightningContent(other)
		if err != nil {
			return err
		}
		if c == trainingState {
			return errBareWeights
		}
		// Under FSDP and DeepSpeed, a save is a folder.
		for _, marker := range []string{lightningMeta, deepSpeedLatest} {
			if _, err := os.Stat(filepath.Join(other.path, marker)); err == nil {
				return errBareWeights
			}
		}
	}
	return nil
}

func (lightning) stepInName(name string, matched int64) (int64, bool) {
	if matched != UnknownStep {
		return matched, false
	}
	for field := range strings.SplitSeq(strings.TrimSuffix(path.Base(name), ".ckpt"), "-") {
		if number, ok := strings.CutPrefix(field, "step="); ok {
			if step, err := strconv.ParseUint(number, 10, 63); err == nil {
				return int64(step), false
			}
		}
	}
	return UnknownStep, false
}

// stepInside reads global_step, which comes right at the start of the first entry of the zip.
func (lightning) stepInside(s *save) (int64, error) {
	step := int64(UnknownStep)
	read := func(r *io.SectionReader) error {
		const headerSize = 30
		header, err := head(r, headerSize)
		if err != nil || len(header) < headerSize || string(header[:4]) != zipMagic {
			return err
		}
		start := headerSize + int64(binary.LittleEndian.Uint16(header[26:])) + int64(binary.LittleEndian.Uint16(header[28:]))
		return scanPickle(io.NewSectionReader(r, start, 4096), numberAfter("global_step", &step))
	}
	err := s.parse(".", read)
	if isFlaw(err) {
		err = s.parse(lightningMeta, read)
	}
	if isFlaw(err) {
		err = nil
	}
	return max(step, UnknownStep), err
}
