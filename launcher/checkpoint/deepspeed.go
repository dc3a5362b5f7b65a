package checkpoint

import (
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"dispatch-slurm/launcher/launchfile"
)

// deepspeed is the engine's save_checkpoint. Its file latest shows nothing, since rank 0 writes it without waiting for
// the other ranks. A save is complete when the files of all ranks are.
type deepspeed struct {
	defaults
	latest tracker
}

const deepSpeedLatest = "latest"

func newDeepSpeed(config launchfile.Checkpoint) framework {
	return deepspeed{latest: tracker{config.Root, deepSpeedLatest}}
}

func (deepspeed) traits() traits {
	return traits{patterns: []string{"global_step{step}"}, foldersOnly: true, mustSettle: true, latest: deepSpeedLatest}
}

func (deepspeed) marker(*save) string { return "" }

func (d deepspeed) isLatest(s *save) (bool, error) { return d.latest.names(s) }

// unfinished can tell only of gaps among the ranks.
func (deepspeed) unfinished(s *save) bool {
	layout := deepSpeedLayoutOf(s, ".")
	return layout.gap(0) != ""
}

func (deepspeed) check(s *save, e *evidence) error {
	if err := s.intact(s.files); err != nil {
		return err
	}
	if err := checkDeepSpeedStates(s, ".", e); err != nil {
		return err
	}
	if err := s.likeTheOneBefore(e, "layer_*_states.pt", "expp_rank_*_states.pt"); err != nil {
		return err
	}
	return s.notPartlyRewritten(s.matching("*_states.pt"), e)
}

// checkDeepSpeed checks what the engine leaves inside a Trainer or Lightning save: a file called latest, which names a
// folder of states.
func checkDeepSpeed(s *save, e *evidence) error {
	var latest []byte
	if err := s.parse(deepSpeedLatest, readText(&latest)); err != nil {
		return err
	}
	return checkDeepSpeedStates(s, strings.TrimSpace(string(latest)), e)
}

// checkDeepSpeedStates requires the model and optimizer states of every rank in a folder of s.
func checkDeepSpeedStates(s *save, folder string, e *evidence) error {
	where, layout := "it", deepSpeedLayoutOf(s, folder)
	if folder != "." {
		where = fmt.Sprintf("%.80s", folder)
	}
	if len(layout.models) == 0 {
		return flawf("DeepSpeed's model states are missing from %s", where)
	}
	sizes, err := layout.readSizes(s)
	if err != nil {
		return err
	}
	if gap := layout.gap(sizes.partitions); gap != "" {
		return flawf("%s lacks DeepSpeed's %s", where, gap)
	}
	// Without ZeRO, one rank saves for all its replicas, and the optimizer is among the model states.
	states, count := len(layout.optimizers), countOptimizerStates
	covered := max(states, layout.modelRanks*sizes.dataRanks)
	switch {
	case sizes.zero && states == 0:
		return flawf("%s lacks DeepSpeed's optimizer states", where)
	case states == 0 && sizes.dataRanks == 0:
		return nil
	case states == 0:
		states, count = len(layout.models), countModelStates
	case sizes.partitions == 0:
		covered = states
	}
	wanted := max(e.worldSize, sizes.dataRanks*sizes.modelRanks)
	if covered < wanted {
		if fewer, err := fewerByDesign(s, e, count); fewer || err != nil {
			return err
		}
		return flawf("%s lacks some of DeepSpeed's states: it has %d, for %d ranks%s", where, states, wanted, vouchHint)
	}
	if e.knowsWorldSize() || e.vouched {
		return nil
	}
	// The files do not tell how many stages a pipeline has.
	siblings, err := e.countsBefore(s, count)
	if err != nil {
		return err
	}
	present, leastPresent := e.present, e.leastPresent
	if sizes.dataRanks > 0 {
		present, leastPresent = 0, 0
	}
	if why := doubtRanks(states, present, leastPresent, siblings); why != "" && covered != e.present {
		return flawf("%s has DeepSpeed's states of %d ranks, and %s%s", where, states, why, vouchHint)
	}
	e.worldSize, e.guessed = covered, covered != e.present
	return nil
}

var deepSpeedStates = lazily(`^(?:bf16_)?(?:zero_pp_rank_([0-9]{1,7})_?)?mp_rank_([0-9]{1,7})_(model|optim)_states\.pt$`)

// A deepSpeedRank is a place among the data-parallel and the model-parallel ranks.
type deepSpeedRank struct{ data, model int }

// deepSpeedLayout is what the names of a save's files tell.
type deepSpeedLayout struct {
	folder             string
	models, optimizers map[deepSpeedRank]string
	// dataRanks and modelRanks are one more than the highest that occur.
	dataRanks, modelRanks int
	// stage3 says that each data-parallel rank has model states of its own.
	stage3 bool
}

func deepSpeedLayoutOf(s *save, folder string) deepSpeedLayout {
	l := deepSpeedLayout{folder: folder, models: map[deepSpeedRank]string{}, optimizers: map[deepSpeedRank]string{}}
	for _, f := range s.files {
		groups := deepSpeedStates().FindStringSubmatch(path.Base(f.Name))
		if groups == nil || path.Dir(f.Name) != folder {
			continue
		}
		var rank deepSpeedRank
		rank.data, _ = strconv.Atoi(groups[1])
		rank.model, _ = strconv.Atoi(groups[2])
		l.dataRanks, l.modelRanks = max(l.dataRanks, rank.data+1), max(l.modelRanks, rank.model+1)
		if groups[3] == "optim" {
			l.optimizers[rank] = f.Name
		} else {
			l.models[rank], l.stage3 = f.Name, l.stage3 || groups[1] != ""
		}
	}
	return l
}

// gap names the first states that are missing, given that ZeRO has at least so many partitions, or returns "".
func (l deepSpeedLayout) gap(partitions int) string {
	for model := range max(l.modelRanks, 1) {
		for data := range max(l.dataRanks, partitions, 1) {
			rank := deepSpeedRank{data, model}
			switch {
			case l.models[rank] == "" && (data == 0 || l.stage3):
				return fmt.Sprintf("model states of zero_pp_rank_%d_mp_rank_%02d", data, model)
			case l.optimizers[rank] == "" && len(l.optimizers) > 0:
				return fmt.Sprintf("optimizer states of zero_pp_rank_%d_mp_rank_%02d", data, model)
			}
		}
	}
	return ""
}

// deepSpeedSizes is what the engine has noted in the files of its first rank. A size that is not there is 0.
type deepSpeedSizes struct {
	dataRanks, modelRanks int
	// partitions is the number of data-parallel ranks that ZeRO divides the optimizer among. MiCS uses only some.
	partitions int
	zero       bool
}

func (l deepSpeedLayout) readSizes(s *save) (sizes deepSpeedSizes, err error) {
	var key string
	note := func(t token) {
		number := 0
		if t.kind == tokenNumber && t.number > 0 && t.number < 1<<24 {
			number = int(t.number)
		}
		switch {
		case key == "partition_count" && (t.kind == tokenOther || t.kind == tokenMark):
			return // it is a list, with a count for each group of parameters
		case key == "partition_count" && sizes.partitions == 0:
			sizes.partitions = number
		case key == "dp_world_size" && sizes.dataRanks == 0:
			sizes.dataRanks = number
		case key == "mp_world_size" && sizes.modelRanks == 0:
			sizes.modelRanks = number
		case key == "param_shapes":
			sizes.zero = sizes.zero || t.kind != tokenNone
		}
		key = t.text
	}
	for _, name := range []string{l.models[deepSpeedRank{}], l.optimizers[deepSpeedRank{}]} {
		if name == "" {
			continue
		}
		// A file that is torn is left to the check of all files, and one in torch's old format tells nothing.
		err := s.parse(name, func(r *io.SectionReader) error {
			_, err := scanTorch(r, func(t token) bool { note(t); return true })
			return err
		})
		if err != nil && !isFlaw(err) {
			return sizes, err
		}
	}
	if sizes.dataRanks == 0 {
		// ZeRO puts this script beside the folder of states.
		_, err := os.Stat(filepath.Join(s.path, l.folder, "..", "zero_to_fp32.py"))
		sizes.zero = err == nil
	}
	return sizes, nil
}

func countOptimizerStates(names []string) int { return countStates(names, "optim") }
func countModelStates(names []string) int     { return countStates(names, "model") }

func countStates(names []string, kind string) (count int) {
	for _, name := range names {
		if groups := deepSpeedStates().FindStringSubmatch(path.Base(name)); groups != nil && groups[3] == kind {
			count++
		}
	}
	return count
}
