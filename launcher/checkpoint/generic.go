package checkpoint

import (
	"encoding/json"
	"path"
	"slices"
	"strconv"
	"strings"

	"dispatch-slurm/launcher/launchfile"
)

// generic takes its rule from the configuration: files that a complete save has, a file in the root
// that names the newest complete save, or both.
type generic struct {
	defaults
	complete []string
	// perRank are the entries of complete that have {rank}.
	perRank []rankFiles
	latest  tracker
	// megatron says that the tracker and the names of the saves are Megatron-LM's.
	megatron bool
}

func newGeneric(config launchfile.Checkpoint) framework {
	g := generic{complete: config.Complete, latest: tracker{config.Root, config.Latest}}
	g.megatron = config.Latest == megatronTracker && strings.HasPrefix(config.Pattern, "iter_")
	for _, entry := range config.Complete {
		if strings.Contains(entry, rankField) {
			g.perRank = append(g.perRank, parseRankFiles(entry))
		}
	}
	return g
}

// A user's list of files may end with one whose format cannot be checked, so a save must settle.
func (g generic) traits() traits {
	return traits{patterns: []string{"checkpoint-{step}"}, mustSettle: true, latest: g.latest.name}
}

// required returns the files that an entry of complete stands for.
func (g generic) required(s *save, entry string) []file {
	if i := slices.IndexFunc(g.perRank, func(set rankFiles) bool { return set.text == entry }); i >= 0 {
		return g.perRank[i].in(s)
	}
	entry = strings.ReplaceAll(path.Clean(entry), "{step}", strconv.FormatInt(s.step, 10))
	if f, ok := lookup(s.files, entry); ok {
		return []file{f}
	}
	return append(s.matching(entry), s.matching(entry+"/*")...)
}

func (g generic) marker(s *save) string {
	if len(g.complete) == 0 {
		return ""
	}
	if files := g.required(s, g.complete[len(g.complete)-1]); len(files) > 0 {
		return slices.MaxFunc(files, byModified).Name
	}
	return ""
}

func (g generic) unfinished(s *save) bool {
	if slices.ContainsFunc(g.complete, func(entry string) bool { return len(g.required(s, entry)) == 0 }) {
		return true
	}
	return g.latest.name != "" && isFlaw(g.latest.reached(s))
}

func (g generic) check(s *save, e *evidence) error {
	for _, entry := range g.complete {
		files := g.required(s, entry)
		if len(files) == 0 {
			return flawf("%s is missing", strings.ReplaceAll(entry, rankField, "0"))
		}
		for _, f := range files {
			var err error
			switch {
			case strings.HasSuffix(f.Name, ".json"):
				err = s.parse(f.Name, decodeJSON(new(json.RawMessage)))
			case f.Size == 0 && holdsTensors(f.Name):
				err = flawf("%s is empty", f.Name)
			}
			if err != nil {
				return err
			}
		}
	}
	if err := s.intact(s.files); err != nil {
		return err
	}
	if len(g.perRank) > 0 {
		if err := checkRanks(s, e, g.perRank...); err != nil {
			return err
		}
	}
	if err := g.checkLibraries(s, e); err != nil {
		return err
	}
	if e.vouched {
		return nil
	}
	// A name without a step is used again and again, so its marker may be an earlier save's.
	if marker := g.marker(s); marker != "" && !s.numbered {
		if err := s.notOverwritten(marker, tensorFiles(s.files), e); err != nil {
			return err
		}
	}
	for _, set := range g.perRank {
		// Ranks that a smaller job no longer has do not write their files again.
		written := slices.DeleteFunc(set.in(s), func(f file) bool { return set.rank(f.Name) >= e.worldSize })
		if err := s.notPartlyRewritten(written, e); err != nil && !s.numbered {
			return err
		}
	}
	if err := g.notResaved(s, e); err != nil || g.latest.name == "" {
		return err
	}
	return g.latest.confirms(s, e)
}

// checkLibraries applies a library's own rule to those of its files that s holds, since a list with * cannot say how
// many there must be.
func (g generic) checkLibraries(s *save, e *evidence) error {
	for _, f := range s.files {
		if path.Base(f.Name) == dcpMetadata && len(s.matching(path.Join(path.Dir(f.Name), "*.distcp"))) > 0 {
			if err := checkDCP(s, path.Dir(f.Name), e); err != nil {
				return err
			}
		}
	}
	if g.listsByWildcard(s, "*mp_rank_*_states.pt") {
		if err := checkDeepSpeedStates(s, ".", e); err != nil {
			return err
		}
	}
	if !g.listsByWildcard(s, "random_states_[0-9]*.pkl") {
		return nil
	}
	if err := noneEmpty(accelerateRNG().in(s)); err != nil {
		return err
	}
	return checkAccelerateRNG(s, e)
}

// listsByWildcard reports whether an entry of complete that has a * stands for a file that matches glob.
func (g generic) listsByWildcard(s *save, glob string) bool {
	return slices.ContainsFunc(g.complete, func(entry string) bool {
		return strings.Contains(entry, "*") && len((&save{files: g.required(s, entry)}).matching(glob)) > 0
	})
}

func (g generic) isLatest(s *save) (bool, error) { return g.latest.names(s) }

// checkResume knows Megatron's and Orbax's saves, for lists that were written for those.
func (g generic) checkResume(chosen *save, passed []*save) (string, error) {
	if g.megatron {
		return "", checkMegatronTracker(g.latest, chosen, chosen != nil && len(chosen.matching("mp_rank_*/distrib_optim.pt")) > 0)
	}
	return orbax{}.checkResume(chosen, passed)
}
