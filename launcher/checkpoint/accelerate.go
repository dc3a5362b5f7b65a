package checkpoint

import (
	"path"
	"slices"
	"strings"
	"sync"

	"dispatch-slurm/launcher/launchfile"
)

// accelerate is Accelerator.save_state. It writes no marker and ends with no barrier, and load_state passes over a
// rank's RNG file that is missing or broken, so that the rank replays its random numbers.
type accelerate struct {
	defaults
	// named says that checkpoint.pattern names the saves.
	named bool
}

func newAccelerate(config launchfile.Checkpoint) framework {
	return accelerate{named: config.Pattern != ""}
}

// accelerateLast is the last file of rank 0, but for those of register_for_checkpointing.
const accelerateLast = "random_states_0.pkl"

var (
	accelerateRNG = sync.OnceValue(func() rankFiles { return parseRankFiles("random_states_{rank}.pkl") })
	automaticName = lazily(`(?:^|/)checkpoint_[0-9]+$`)
)

// The root may hold the saves, or be the project_dir of automatic_checkpoint_naming.
func (accelerate) traits() traits {
	return traits{patterns: []string{"*{step}", "checkpoints/checkpoint_{step}"}, foldersOnly: true, mustSettle: true}
}

// countsSaves is true of the automatic names. Their count starts again in a program that does not restore it.
func (a accelerate) countsSaves(name string) bool {
	return !a.named && automaticName().MatchString(name)
}

func (a accelerate) stepInName(name string, matched int64) (int64, bool) {
	if a.countsSaves(name) {
		return UnknownStep, false
	}
	return dcp{named: a.named}.stepInName(name, matched)
}

func (accelerate) marker(*save) string { return accelerateLast }

func (accelerate) unfinished(s *save) bool { return !s.has(accelerateLast) }

// foreign reports whether a folder that only the default pattern chose has none of accelerate's files.
func (a accelerate) foreign(s *save) bool {
	return !a.named && !a.countsSaves(s.name) && !slices.ContainsFunc(s.files, func(f file) bool {
		return hasAnyPrefix(f.Name, "model.safetensors", "pytorch_model", "optimizer", "random_states_")
	})
}

func (accelerate) check(s *save, e *evidence) error {
	if err := noneEmpty(s.files); err != nil {
		return err
	}
	if err := s.intact(s.files); err != nil {
		return err
	}
	if err := accelerateModel(s, e); err != nil {
		return err
	}
	if err := checkAccelerateRNG(s, e); err != nil || e.vouched {
		return err
	}
	if err := s.likeTheOneBefore(e, "model_[0-9].safetensors", "optimizer_[0-9].bin", "scheduler*.bin", "custom_checkpoint_*.pkl"); err != nil {
		return err
	}
	// Ranks that a smaller job no longer has do not write their files again.
	written := slices.DeleteFunc(slices.Clone(s.files), func(f file) bool {
		rank := accelerateRNG().rank(f.Name)
		return rank >= max(e.worldSize, 1) || rank < 0 && !hasAnyPrefix(f.Name, "model", "pytorch_model", "optimizer", "custom_checkpoint_")
	})
	if err := s.notPartlyRewritten(written, e); err != nil || s.writtenOnce() {
		return err
	}
	return s.notOverwritten(accelerateLast, tensorFiles(written), e)
}

// noneEmpty returns a flaw for a file of tensors or a pickle that has been made and not written.
func noneEmpty(files []file) error {
	for _, f := range files {
		if f.Size == 0 && (holdsTensors(f.Name) || strings.HasSuffix(f.Name, ".pkl")) {
			return flawf("%s is empty", f.Name)
		}
	}
	return nil
}

// accelerateModel requires the weights and the optimizer's state.
func accelerateModel(s *save, e *evidence) error {
	if len(s.matching("pytorch_model/*_states.pt")) > 0 {
		return checkDeepSpeedStates(s, "pytorch_model", e)
	}
	// A hook may save the weights under any name, as those of diffusers do.
	ownWeights := slices.ContainsFunc(s.files, func(f file) bool {
		return holdsTensors(f.Name) && !hasAnyPrefix(f.Name, "optimizer", "scheduler", "sampler", "scaler", "dl_state_dict")
	})
	if err := hfWeights(s, ownWeights); err != nil {
		return err
	}
	if len(s.matching("optimizer*.bin")) == 0 && len(s.matching("optimizer_0/*")) == 0 {
		return flaw("optimizer.bin is missing")
	}
	for _, folder := range []string{"pytorch_model_fsdp_0", "optimizer_0"} {
		if len(s.matching(path.Join(folder, "*"))) > 0 {
			if err := checkDCP(s, folder, e); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkAccelerateRNG requires each rank's RNG file, unless the program calls save_state on its main process alone.
func checkAccelerateRNG(s *save, e *evidence) error {
	rng := accelerateRNG()
	err := checkRanks(s, e, rng)
	if !isFlaw(err) || rng.count(s.names()) != 1 {
		return err
	}
	if alone, failure := fewerByDesign(s, e, rng.count); alone || failure != nil {
		e.guessed = false
		return failure
	}
	return flaw(strings.TrimSuffix(err.Error(), vouchHint) + vouchHint)
}

func hasAnyPrefix(name string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}
