package checkpoint

import (
	"errors"
	"fmt"

	"dispatch-slurm/launcher/launchfile"
)

// frameworks holds the values of checkpoint.framework. Each has a file of its own, and the rest of the
// package knows it only through the interface.
var frameworks = map[string]func(launchfile.Checkpoint) framework{
	"hf": newHF, "lightning": newLightning, "dcp": newDCP, "manual": newManual, "generic": newGeneric,
	"accelerate": newAccelerate, "deepspeed": newDeepSpeed, "megatron": newMegatron, "orbax": newOrbax,
}

// A framework knows how one kind of program lays out its saves.
type framework interface {
	traits() traits
	// marker is the file of s that is written last, or "" if there is none.
	marker(s *save) string
	// unfinished reports whether the sign that ends a save has yet to appear. Of the files of s, it is
	// given only the names.
	unfinished(s *save) bool
	// check returns a flaw if s is incomplete. It may note in e what it learns.
	check(s *save, e *evidence) error

	// The other methods have answers in defaults.

	// stepInName is given the step that the pattern found in a name, or UnknownStep, and may know better.
	// guessed says that nothing confirms which of the name's numbers is the step.
	stepInName(name string, matched int64) (step int64, guessed bool)
	// stepInside may read the save. It returns UnknownStep if the save is too torn to tell.
	stepInside(s *save) (int64, error)
	// foreign reports whether s has the name of a save and is something else.
	foreign(s *save) bool
	// checkAmong returns a flaw if the other saves in the root show that s is of no use.
	checkAmong(s *save, all []*save) error
	// isLatest reports whether the file traits.latest names s.
	isLatest(s *save) (bool, error)
	// countsSaves reports whether the number in a name counts the saves, and may have started again.
	countsSaves(name string) bool
	// checkResume is given the chosen save, or nil, and those that were passed over. It returns a flaw if the program
	// would go wrong from there, or a warning.
	checkResume(chosen *save, passed []*save) (warning string, err error)
}

// traits is what holds for all saves of a framework.
type traits struct {
	// patterns are the names that saves have unless checkpoint.pattern says otherwise.
	patterns []string
	// foldersOnly says that a plain file is never a save.
	foldersOnly bool
	// needsCommit says that only a commit makes a save complete, and does so whatever the save's name.
	// The publish records are then the only evidence, and cannot be made again.
	needsCommit bool
	// mustSettle says that check may pass while the last file is still being written, so a save of a live
	// program must also stay the same from one poll to the next.
	mustSettle bool
	// latest is the file in the root in which the program names its newest save, or "".
	latest string
}

// defaults is embedded in each framework.
type defaults struct{}

func (defaults) stepInName(_ string, matched int64) (int64, bool) { return matched, false }
func (defaults) stepInside(*save) (int64, error)                  { return UnknownStep, nil }
func (defaults) foreign(*save) bool                               { return false }
func (defaults) checkAmong(*save, []*save) error                  { return nil }
func (defaults) isLatest(*save) (bool, error)                     { return false, nil }
func (defaults) countsSaves(string) bool                          { return false }
func (defaults) checkResume(*save, []*save) (string, error)       { return "", nil }

// evidence is what is known about a save apart from its files.
type evidence struct {
	// vouched says that the save is being committed, so doubts that no file proves are set aside.
	vouched bool
	// worldSize is the number of ranks that wrote the save, or 0.
	worldSize int
	// guessed says that worldSize is only a lower bound.
	guessed bool
	// present is the world size of the attempt to come, and leastPresent a lower bound on it. Either may be 0.
	present, leastPresent int
	// older are the saves before this one, newest first.
	older []*save
	// all are the saves in the root, this one among them.
	all []*save
	// published is what the save held when it was last published, and watched when a Watcher last took note of it.
	published, watched []file
	// passedOver is what it held when an attempt passed it over.
	passedOver []file
	// rested says that it has stayed as it is for a long time, while the program was alive.
	rested bool
	// marked is what the save held when a Watcher saw its marker appear.
	marked []file
	// leftover says that the save is just as it was when an attempt passed it over.
	leftover bool
	// author is who wrote the save, or nil.
	author *Author
}

func (e *evidence) knowsWorldSize() bool { return e.worldSize > 0 && !e.guessed }

// A flaw is the reason why a save is incomplete. Any other error leaves the question open.
type flaw string

func (f flaw) Error() string { return string(f) }

// errBareWeights is the flaw of a file that the program never meant to resume from.
const errBareWeights = flaw("the file has only weights, while other saves have the optimizer's state too" + vouchHint)

func flawf(format string, args ...any) error { return flaw(fmt.Sprintf(format, args...)) }

func isFlaw(err error) bool {
	_, ok := errors.AsType[flaw](err)
	return ok
}
