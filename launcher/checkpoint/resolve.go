package checkpoint

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"dispatch-slurm/launcher/link"
)

// Request describes the attempt that a checkpoint is wanted for. Every field is optional.
type Request struct {
	// WorldSize is the number of ranks that will train, or 0 if that is not known.
	WorldSize int
	// MinWorldSize is a lower bound, for when WorldSize is not known.
	MinWorldSize int
	// Avoid, Saved, OwnSince and Restarts are those of link.Brief. If one of Saved is under the root,
	// finding no checkpoint is an error.
	Avoid    []link.Checkpoint
	Saved    []string
	OwnSince time.Time
	Restarts int
	// Worked is link.Brief's too. With it, starting from the beginning earns a warning.
	Worked bool
	// ReadsResume is for a program that may find its save by itself, and reports whether it reads DISPATCH_RESUME. It is
	// called only where that matters. If it is nil, the program is trusted to.
	ReadsResume func() bool
	// Job stands in for OwnSince where there is no Brief. It is any name that stays the same when the
	// scheduler starts this job again, such as the Slurm job's id: a torn first save that a Watcher saw
	// begin under the same name is the job's own.
	Job string
	// ReadOnly keeps Resolve from publishing the save that it chooses.
	ReadOnly bool
}

// Resolution says where an attempt starts.
type Resolution struct {
	// Checkpoint is the save to resume from, or nil to start from the beginning.
	Checkpoint *link.Checkpoint
	// Author is who wrote it, or nil if that is not known.
	Author *Author
	// Args go after the payload's arguments. They are empty without a Checkpoint.
	Args []string
	// Skipped names the newer saves that cannot be used, newest first.
	Skipped []link.Skipped
	// Warnings are lines for the log, such as a record that could not be written.
	Warnings []string

	request Request
	saves   []*save // newest first
	passed  int     // how many of saves come before the chosen one
	// unmatched is what Warnings say is not taken for a save.
	unmatched string
	// rootless says that the root has yet to be made.
	rootless bool
}

// UnusableError says that training cannot resume and must not start over. Another attempt would end
// the same way, so a person has to look.
type UnusableError struct {
	Skipped []link.Skipped
	message string
}

func (e *UnusableError) Error() string { return e.message }

// Resolve chooses the newest complete save, and publishes it if nobody has. No worker may be alive.
// Saves below the chosen one can cost only a warning. With an *UnusableError it still fills in Skipped.
func (st *Store) Resolve(request Request) (Resolution, error) {
	cannotFallBack := len(request.Avoid) > 0 && st.findsOwnSave(request)
	if cannotFallBack {
		request = request.withoutFallback()
	}
	r, err := st.resolve(request)
	if err == nil {
		err = st.vet(&r)
	}
	if cannotFallBack {
		r.Warnings = append(r.Warnings, "the program finds its own save, so it cannot be made to fall back to an earlier one")
	}
	// After a fallback, it is normal that lower steps were written later.
	if err == nil && r.Checkpoint != nil && len(request.Avoid) == 0 {
		r.Warnings = append(r.Warnings, st.disorder(r)...)
	}
	return r, err
}

// vet takes back a choice that the attempt must not start from.
func (st *Store) vet(r *Resolution) error {
	err := st.checkOwnChoice(*r)
	if err == nil {
		err = st.checkResume(r)
	}
	if err == nil {
		err = st.checkAuthor(r)
	}
	if err != nil {
		r.Checkpoint, r.Args = nil, nil
	} else if r.Checkpoint == nil && r.request.Worked {
		r.Warnings = append(r.Warnings, st.restartWarning(r.request))
	}
	return err
}

// checkResume asks the framework whether its program can start as r says.
func (st *Store) checkResume(r *Resolution) error {
	if r.rootless {
		return nil
	}
	var chosen *save
	if r.Checkpoint != nil {
		chosen = r.saves[r.passed]
	}
	warning, err := st.framework.checkResume(chosen, r.saves[:r.passed])
	if warning != "" {
		r.Warnings = append(r.Warnings, warning)
	}
	if isFlaw(err) {
		return &UnusableError{r.Skipped, err.Error()}
	}
	return err
}

func (st *Store) resolve(request Request) (Resolution, error) {
	r := Resolution{request: request}
	// Only a look on the way to training must leave no trace. A root that has had saves must be there.
	if !request.ReadOnly && !st.hasHadSaves(request) && Unlisted(st.config.Root) {
		r.rootless = true
		return r, nil
	}
	var err error
	if r.saves, err = st.newestFirst(); err != nil {
		return r, err
	}
	own, avoided := 0, false
	for i, s := range r.saves {
		r.passed = i
		v, err := st.judge(s, request.evidence(r.saves, i))
		switch avoid := request.avoided(s); {
		case err != nil:
			return r, err
		case v.ignored:
		case v.flaw != nil:
			r.Skipped = append(r.Skipped, link.Skipped{Path: s.path, Reason: v.flaw.Error()})
			if request.owns(s, v) {
				own++
			}
		case avoid != nil && avoid.Flaw != "":
			r.Skipped = append(r.Skipped, link.Skipped{Path: s.path, Reason: avoid.Flaw})
		case avoid != nil:
			avoided = true
			r.Skipped = append(r.Skipped, link.Skipped{Path: s.path, Reason: "earlier attempts failed soon after resuming from it"})
		default:
			err := st.choose(&r, s, v)
			return r, err
		}
	}
	r.passed = len(r.saves)
	switch {
	// That a save is at fault is a guess. With none to fall back to, the program's own failure is the better report.
	case avoided:
		r, err = st.resolve(request.withoutFallback())
		r.Warnings = append(r.Warnings, "there is no earlier checkpoint to fall back to")
		return r, err
	// An attempt can tear one save. More than that were written whole, and the rule does not fit them.
	case own < len(r.Skipped), request.Restarts > 0 && own > request.Restarts, request.Restarts == 0 && own > 1:
		return r, st.noneUsable(r.Skipped)
	case st.hasHadSaves(request):
		return r, &UnusableError{r.Skipped, fmt.Sprintf("an earlier attempt had a checkpoint in %s, and now there is none; "+
			"check that the file system is mounted, or submit the job anew to start from the beginning", st.config.Root)}
	}
	if len(r.Skipped) == 0 {
		if r.unmatched = st.unmatched(); r.unmatched != "" {
			r.Warnings = append(r.Warnings, st.unmatchedWarning(r.unmatched))
		}
	}
	return r, nil
}

// hasHadSaves reports whether an earlier attempt resumed from a save in this root, or published one there.
func (st *Store) hasHadSaves(request Request) bool {
	return slices.ContainsFunc(request.Saved, func(path string) bool {
		name, err := filepath.Rel(st.config.Root, path)
		return err == nil && filepath.IsLocal(name)
	})
}

func (st *Store) choose(r *Resolution, s *save, v verdict) error {
	latest := st.framework.traits().latest
	if latest != "" && st.choosesItself() {
		named, err := st.framework.isLatest(s)
		if err != nil && !isFlaw(err) {
			return err
		}
		if !named {
			return &UnusableError{r.Skipped, fmt.Sprintf("the newest usable checkpoint is %s, but the program will load what %s names; "+
				"correct that file, or pass {step} or {name} in checkpoint.resumeArgs", s.path, latest)}
		}
	} else if st.choosesItself() && len(r.Skipped) > 0 {
		r.Warnings = append(r.Warnings, "checkpoint.resumeArgs names no save, so the program may load one that was skipped")
	}
	// A script of the user's own has no Watcher to record the saves that latest may go past.
	if latest != "" && !r.request.ReadOnly {
		for _, passed := range r.saves[:r.passed] {
			_ = st.recordPassed(passed)
		}
	}
	chosen := s.checkpoint()
	r.Checkpoint, r.Args = &chosen, st.resumeArguments(s)
	r.Author = st.authorOf(s, v)
	if !v.current && !r.request.ReadOnly {
		v.evidence.author = r.Author
		if err := st.publish(s, v.evidence); err != nil {
			r.Warnings = append(r.Warnings, err.Error())
		}
	}
	return nil
}

func (st *Store) noneUsable(skipped []link.Skipped) error {
	others := ""
	if len(skipped) > 1 {
		others = fmt.Sprintf(", and %d more", len(skipped)-1)
	}
	name := strings.TrimPrefix(skipped[0].Path, st.config.Root+"/")
	return &UnusableError{skipped, fmt.Sprintf("no usable checkpoint among the saves in %s (%s: %s%s); "+
		"repair one, or move them away to start from the beginning", st.config.Root, name, skipped[0].Reason, others)}
}

// evidence is for saves[i].
func (r Request) evidence(saves []*save, i int) evidence {
	return evidence{present: r.WorldSize, leastPresent: r.MinWorldSize, older: saves[i+1:], all: saves}
}

// avoided returns the last entry of Avoid that stands for a save, or nil.
func (r Request) avoided(s *save) *link.Checkpoint {
	for _, c := range slices.Backward(r.Avoid) {
		if c.Path == s.path && (c.Time.IsZero() || c.Time.Equal(s.time()) || c.Time.Equal(s.newest())) {
			return &c
		}
	}
	return nil
}

// withoutFallback avoids only the saves that are known to be flawed, and none that is just suspected of not loading.
func (r Request) withoutFallback() Request {
	r.Avoid = slices.DeleteFunc(slices.Clone(r.Avoid), func(c link.Checkpoint) bool { return c.Flaw == "" })
	return r
}

// owns reports whether an incomplete save is this unit's own, and never was complete.
func (r Request) owns(s *save, v verdict) bool {
	if !r.OwnSince.IsZero() {
		fresh := v.publication == nil || v.publication.Published.Before(r.OwnSince)
		// A file's time is the server's, whose clock may be behind the nodes'.
		witnessed := v.beginning != nil && v.beginning.FirstOf != "" && !v.beginning.Seen.Before(r.OwnSince)
		return fresh && (witnessed || !s.begun().Before(r.OwnSince))
	}
	return r.Job != "" && v.publication == nil && v.beginning != nil && v.beginning.FirstOf == r.Job
}

// Entry is one save in a listing.
type Entry struct {
	link.Checkpoint
	// Reason is why the save is incomplete, or "".
	Reason string
	// Published says that a record describes the save as it is now.
	Published bool
	// WorldSize is the number of ranks that wrote it, or 0 if that is not known.
	WorldSize int
	Bytes     int64
}

// List judges every save, newest first, and writes nothing. It uses only the request's world sizes.
func (st *Store) List(request Request) ([]Entry, error) {
	saves, err := st.newestFirst()
	if err != nil {
		return nil, err
	}
	entries := make([]Entry, len(saves))
	err = each(len(saves), func(i int) error {
		v, err := st.judge(saves[i], request.evidence(saves, i))
		if err == nil && !v.ignored {
			entries[i] = entry(saves[i], v)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(entries, func(e Entry) bool { return e.Path == "" }), nil
}

func entry(s *save, v verdict) Entry {
	e := Entry{Checkpoint: s.checkpoint(), Published: v.current, Bytes: s.size()}
	if v.flaw != nil {
		e.Reason = v.flaw.Error()
	}
	if !v.evidence.guessed {
		e.WorldSize = v.evidence.worldSize
	}
	return e
}
