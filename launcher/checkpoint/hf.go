package checkpoint

import (
	"io"
	"maps"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"dispatch-slurm/launcher/launchfile"
)

// hf is the Trainer of Hugging Face's transformers. It resumes without a word from a save that lacks
// the optimizer or a rank's RNG state, and then trains to different weights, so both are required.
type hf struct{ defaults }

func newHF(launchfile.Checkpoint) framework { return hf{} }

const (
	hfState    = "trainer_state.json"
	hfSentinel = "checkpoint-is-incomplete.txt"
	hfArgs     = "training_args.bin"
)

func (hf) traits() traits { return traits{patterns: []string{"checkpoint-{step}"}, foldersOnly: true} }

func (hf) marker(*save) string { return hfState }

func (hf) unfinished(s *save) bool { return !s.has(hfState) }

func (hf) check(s *save, e *evidence) error {
	if s.has(hfSentinel) {
		return flawf("it holds %s", hfSentinel)
	}
	var state struct {
		Step *int64 `json:"global_step"`
	}
	if err := s.parse(hfState, decodeJSON(&state)); err != nil {
		return err
	}
	switch {
	case state.Step == nil:
		return flawf("%s has no global_step", hfState)
	case s.numbered && *state.Step != s.step:
		return flawf("%s is of step %d, not %d", hfState, *state.Step, s.step)
	}
	s.step = *state.Step
	if err := hfWorldSize(s, e); err != nil {
		return err
	}
	// A step that is saved again by fewer ranks keeps the other ranks' files, which nothing reads.
	used := slices.DeleteFunc(slices.Clone(s.files), func(f file) bool {
		return e.knowsWorldSize() && rngRank(f.Name) >= e.worldSize
	})
	if err := noneEmpty(tensorFiles(used)); err != nil {
		return err
	}
	if err := s.intact(used); err != nil {
		return err
	}
	deepSpeed := len(s.matching("global_step*/*")) > 0
	if err := hfWeights(s, deepSpeed); err != nil {
		return err
	}
	if !deepSpeed {
		if err := hfOptimizer(s, e); err != nil {
			return err
		}
	}
	if err := hfRNG(s, e); err != nil || !deepSpeed {
		return err
	}
	return checkDeepSpeed(s, e)
}

// hfWeights requires weights in one of Trainer's forms. elsewhere says that the save has them in another.
func hfWeights(s *save, elsewhere bool) error {
	found := elsewhere || s.has("model.safetensors", "pytorch_model.bin", "pytorch_model_fsdp.bin", "pytorch_model_fsdp_rank0.bin",
		"adapter_model.safetensors", "adapter_model.bin") ||
		len(s.matching("*/adapter_model.*")) > 0 || len(s.matching("pytorch_model_fsdp_0/*")) > 0
	for _, name := range []string{"model.safetensors.index.json", "pytorch_model.bin.index.json"} {
		if !s.has(name) {
			continue
		}
		var index struct {
			Shards map[string]string `json:"weight_map"`
		}
		if err := s.parse(name, decodeJSON(&index)); err != nil {
			return err
		}
		for _, shard := range slices.Sorted(maps.Values(index.Shards)) {
			if !s.has(path.Clean(shard)) {
				return flawf("%s is missing, though %s lists it", shard, name)
			}
			found = true
		}
	}
	if !found {
		return flaw("the weights are missing (model.safetensors, or an index of shards)")
	}
	return nil
}

func hfOptimizer(s *save, e *evidence) error {
	sharded := len(s.matching("optimizer_0/*")) > 0
	if !sharded && !s.has("optimizer.pt", "optimizer.bin") && len(s.matching("rank*-of-*-optimizer.pt")) == 0 {
		return flaw("optimizer.pt is missing")
	}
	if !s.has("scheduler.pt") {
		return flaw("scheduler.pt is missing")
	}
	if sharded {
		if err := checkDCP(s, "optimizer_0", e); err != nil {
			return err
		}
	}
	if sharded || len(s.matching("pytorch_model_fsdp_0/*")) > 0 {
		return checkDCP(s, "pytorch_model_fsdp_0", e)
	}
	return nil
}

// hfWorldSize takes the world size from the pickled arguments, where accelerate's state has it. That
// is the Trainer's own word, so it overrides what the launcher believed.
func hfWorldSize(s *save, e *evidence) error {
	if !s.has(hfArgs) {
		return nil
	}
	var size int64
	err := s.parse(hfArgs, func(r *io.SectionReader) error {
		_, err := scanTorch(r, numberAfter("num_processes", &size))
		return err
	})
	if err != nil && !isFlaw(err) {
		return err
	}
	if size > 0 {
		e.worldSize, e.guessed = int(size), false
	}
	return nil
}

// rngRank returns N for rng_state_N.pth, and otherwise -1.
func rngRank(name string) int {
	number, hasPrefix := strings.CutPrefix(name, "rng_state_")
	number, hasSuffix := strings.CutSuffix(number, ".pth")
	rank, err := strconv.ParseUint(number, 10, 30)
	if !hasPrefix || !hasSuffix || err != nil {
		return -1
	}
	return int(rank)
}

func hfRNG(s *save, e *evidence) error {
	ranks := 0
	for _, f := range s.files {
		ranks = max(ranks, rngRank(f.Name)+1)
	}
	known := e.knowsWorldSize()
	if s.has("rng_state.pth") && (ranks == 0 || known && e.worldSize == 1) {
		e.worldSize, e.guessed = 1, false
		return nil
	}
	if ranks == 0 && e.worldSize <= 1 {
		return flaw("the RNG state is missing (rng_state.pth, or rng_state_N.pth for each rank)")
	}
	if known && e.worldSize > 1 {
		ranks = e.worldSize
	}
	// A lone rank writes rng_state.pth, so numbered files mean at least two.
	ranks = max(ranks, e.worldSize, 2)
	for rank := range ranks {
		if name := "rng_state_" + strconv.Itoa(rank) + ".pth"; !s.has(name) {
			return flawf("%s is missing", name)
		}
	}
	if known || e.vouched {
		e.worldSize, e.guessed = ranks, false
		return nil
	}
	siblings, err := rngCounts(e.older)
	if err != nil {
		return err
	}
	if why := doubtRanks(ranks, e.present, e.leastPresent, siblings); why != "" {
		return flawf("rng_state_%d.pth is missing: %s%s", ranks, why, vouchHint)
	}
	e.worldSize, e.guessed = ranks, ranks != e.present
	return nil
}

// rngCounts returns how many ranks the nearest few saves show.
func rngCounts(saves []*save) ([]int, error) {
	var counts []int
	for _, s := range saves[:min(len(saves), nearest)] {
		entries, err := os.ReadDir(s.path)
		if err != nil && !absent(err) {
			return nil, err
		}
		ranks := 0
		for _, entry := range entries {
			ranks = max(ranks, rngRank(entry.Name())+1)
		}
		if ranks > 0 {
			counts = append(counts, ranks)
		}
	}
	return counts, nil
}

// doubtRanks judges a save with RNG files for an unbroken run of ranks, when nothing says how many
// wrote it: the last ranks' files may be missing, or the job may have been resized. It returns the
// ground for believing the first, or "".
func doubtRanks(ranks, present, leastPresent int, siblings []int) string {
	most := slices.Max(append([]int{0}, siblings...))
	switch wanted := max(present, leastPresent); {
	case ranks == present:
		return ""
	case most > ranks:
		return "an earlier save has " + strconv.Itoa(most) + " ranks"
	case ranks < wanted && most != ranks:
		return "the job has " + strconv.Itoa(wanted) + " ranks"
	}
	return ""
}
