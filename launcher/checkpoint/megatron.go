package checkpoint

import (
	"encoding/json"
	"io"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"dispatch-slurm/launcher/launchfile"
)

// megatron is Megatron-LM. A save is DCP's shards or, in the torch format, a folder for each model-parallel rank.
// Rank 0 then empties its tracker and writes the step into it.
type megatron struct {
	defaults
	latest tracker
}

const (
	megatronTracker  = "latest_checkpointed_iteration.txt"
	megatronMetadata = "metadata.json"
	megatronStates   = "model_optim_rng.pt"
	// megatronRelease, in the tracker, stands for starting weights. Megatron then loads those, whatever step it is given.
	megatronRelease = "release"
)

func newMegatron(config launchfile.Checkpoint) framework {
	return megatron{latest: tracker{config.Root, megatronTracker}}
}

func (megatron) traits() traits {
	return traits{patterns: []string{"iter_{step}"}, foldersOnly: true, latest: megatronTracker}
}

func (megatron) marker(*save) string { return dcpMetadata }

func (m megatron) isLatest(s *save) (bool, error) { return m.latest.names(s) }

func (m megatron) unfinished(s *save) bool {
	return !s.has(dcpMetadata) && isFlaw(m.latest.reached(s))
}

func (m megatron) check(s *save, e *evidence) error {
	if !s.has(dcpMetadata) && len(s.matching("*.distcp")) == 0 {
		if err := megatronRanks(s, e); err != nil || e.vouched {
			return err
		}
		return m.latest.confirms(s, e)
	}
	if err := checkDCP(s, ".", e); err != nil || e.vouched {
		return err
	}
	err := s.parse(megatronMetadata, decodeJSON(new(json.RawMessage)))
	// The formats torch_dcp and fsdp_dtensor have no such file.
	if isFlaw(err) && !s.has(megatronMetadata) {
		if untracked := m.latest.confirms(s, e); !isFlaw(untracked) {
			return untracked
		}
	}
	return err
}

// megatronRanks checks the files of a save in the torch format.
func megatronRanks(s *save, e *evidence) error {
	files := s.matching("mp_rank_*/*")
	if len(files) == 0 {
		return flaw("it holds neither .distcp files nor mp_rank folders")
	}
	for _, f := range files {
		if states := path.Join(path.Dir(f.Name), megatronStates); !s.has(states) {
			return flawf("%s is missing", states)
		}
	}
	if err := s.intact(s.files); err != nil {
		return err
	}
	return s.likeTheOneBefore(e, "mp_rank_*/*.pt")
}

func (m megatron) checkResume(chosen *save, _ []*save) (string, error) {
	return "", checkMegatronTracker(m.latest, chosen, chosen != nil && len(chosen.matching("mp_rank_*/*")) > 0)
}

// checkMegatronTracker returns a flaw if the tracker would lead Megatron astray, though --ckpt-step names the chosen
// save, which may be nil. mustAgree says that part of that save is found through the tracker.
func checkMegatronTracker(latest tracker, chosen *save, mustAgree bool) error {
	var content []byte
	err := (&save{path: latest.root}).parse(latest.name, func(r *io.SectionReader) (err error) {
		content, err = head(r, 1024)
		return err
	})
	missing := isFlaw(err)
	if err != nil && !missing {
		return err
	}
	file, text := filepath.Join(latest.root, latest.name), strings.TrimSpace(string(content))
	remedy := "remove it to start from the beginning"
	if chosen != nil && chosen.numbered {
		remedy = "to go on from " + chosen.name + ", write " + strconv.FormatInt(chosen.step, 10) + " into it"
	}
	step, err := strconv.ParseInt(text, 10, 64)
	switch {
	case !missing && err != nil && text != megatronRelease:
		return flawf("%s holds %.40q and not a step, so Megatron would exit with code 0 and train nothing; %s", file, text, remedy)
	case chosen == nil || !chosen.numbered:
		return nil
	case text == megatronRelease:
		return flawf("%s says release, so Megatron would load the starting weights; %s", file, remedy)
	case mustAgree && (missing || step != chosen.step):
		return flawf("%s does not name step %d, and in the torch format Megatron finds the optimizer's state through it; %s", file, chosen.step, remedy)
	}
	return nil
}
