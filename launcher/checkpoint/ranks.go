package checkpoint

import (
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const rankField = "{rank}"

// rankFiles names a file or folder that each rank writes for itself, such as rng_{rank}.pt.
type rankFiles struct {
	text    string
	matcher *regexp.Regexp
}

// parseRankFiles takes text with {rank}, and perhaps * and {step}. A rank's number may be padded with zeros.
func parseRankFiles(text string) rankFiles {
	fields := strings.NewReplacer(`\*`, `[^/]*?`, `\{step\}`, `[0-9]+`, `\{rank\}`, `([0-9]+)`)
	return rankFiles{text, regexp.MustCompile(`(?s)^` + fields.Replace(regexp.QuoteMeta(path.Clean(text))) + `(?:/.*)?$`)}
}

// rank returns the rank that a file belongs to, or -1.
func (r rankFiles) rank(name string) int {
	groups := r.matcher.FindStringSubmatch(name)
	if groups == nil {
		return -1
	}
	rank, err := strconv.ParseUint(groups[1], 10, 24)
	if err != nil {
		return -1
	}
	return int(rank)
}

func (r rankFiles) in(s *save) []file {
	return slices.DeleteFunc(slices.Clone(s.files), func(f file) bool { return r.rank(f.Name) < 0 })
}

// count returns how many ranks there must have been for files of these names.
func (r rankFiles) count(names []string) (ranks int) {
	for _, name := range names {
		ranks = max(ranks, r.rank(name)+1)
	}
	return ranks
}

func (r rankFiles) nameOf(rank int) string {
	return strings.ReplaceAll(r.text, rankField, strconv.Itoa(rank))
}

// checkRanks requires each of sets from every rank that saved. Where nothing says how many did, it goes by the saves
// before s and by the present job, and notes its guess in e.
func checkRanks(s *save, e *evidence, sets ...rankFiles) error {
	known := e.knowsWorldSize()
	ranks := max(e.worldSize, 1)
	for _, set := range sets {
		ranks = max(ranks, set.count(s.names()))
	}
	for _, set := range sets {
		present := map[int]bool{}
		for _, f := range s.files {
			present[set.rank(f.Name)] = true
		}
		for rank := range ranks {
			if !present[rank] {
				return flawf("%s is missing", set.nameOf(rank))
			}
		}
	}
	if known {
		return nil
	}
	if e.vouched {
		e.worldSize, e.guessed = ranks, false
		return nil
	}
	siblings, err := e.countsBefore(s, sets[0].count)
	if err != nil {
		return err
	}
	if why := doubtRanks(ranks, e.present, e.leastPresent, siblings); why != "" {
		return flawf("%s is missing: %s%s", sets[0].nameOf(ranks), why, vouchHint)
	}
	e.worldSize, e.guessed = ranks, ranks != e.present
	return nil
}

// fewerByDesign reports whether the program lets only some of its ranks save. If so, the saves before s have just as
// few files, or s has stayed as it is while the program went on. count counts those files.
func fewerByDesign(s *save, e *evidence, count func(names []string) int) (bool, error) {
	if e.vouched {
		return true, nil
	}
	siblings, err := e.countsBefore(s, count)
	if len(siblings) == 0 {
		return e.rested, err
	}
	return slices.Max(siblings) == count(s.names()), err
}
