package checkpoint

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"dispatch-slurm/launcher/link"
)

// Watcher publishes an attempt's saves as they become complete. It is for one goroutine, but for AwaitSave.
//
// A poll with nothing new costs a listing of the root, and a stat or two for each save that is
// incomplete or has no step in its name. A save that is being written is listed too, but after a first
// look none of its files is touched until its marker has appeared. Where there is no marker to wait for, looks at
// a large save are spread out: see filesPerPoll.
type Watcher struct {
	// mutex is held during a poll.
	mutex     sync.Mutex
	copier    *copier
	store     *Store
	worldSize int
	firstOf   string // the job's name, while it has no checkpoint
	saves     map[string]*watched
	warnings  []string
	warned    map[string]bool
	// searching says that no save has been seen, nor has a misplaced one been reported.
	searching bool
	polls     int
	// lastPoll is when the poll before this one began.
	lastPoll time.Time
	// suspect is what the last search found, and told what Resolve warned of.
	suspect, told string
	// rootless says that the root has yet to be made, and rootDue when to look for it again.
	rootless bool
	rootDue  time.Time
}

// watched is what a Watcher remembers of one save.
type watched struct {
	save *save
	// done says that the save needs no more looks.
	done bool
	// known holds the files of a state that is no news: it was there at the start, or was reported.
	known []file
	// seen and flaw are from the last look.
	seen []file
	flaw error
	// marked is what the look saw at which the marker was new. blind says that the save was there at the
	// start and could not be read, so that its marker may be old though it was never seen.
	marked []file
	blind  bool
	// waits counts the polls that have found no marker since the stamp changed.
	waits int
	// leftover goes into the beginning, and begun says that it has been written.
	leftover []file
	begun    bool
	// A look is due when the stamp changes, or after skip more polls. pause is the last value of skip.
	stamp       [3]file
	skip, pause int
	// owed is the number of polls to sit out after a look at a large save: see filesPerPoll.
	owed int
	// stampedAt is when the stamp last changed, and changedAt the poll at which the files last did.
	stampedAt time.Time
	changedAt int
}

// filesPerPoll is how many files or folders of one save are opened for each poll, on average, while it is incomplete.
const filesPerPoll = 256

// restTime is the number of polls after which a save that has stayed as it is will get no more files.
const restTime = 30

// maxPause is the most polls between two looks at an incomplete save whose stamp stays the same.
const maxPause = 32

// Update is what a poll found.
type Update struct {
	// Published holds the saves that have become complete, oldest first. Each is reported once, even
	// if its record cannot be written.
	Published []link.Checkpoint
	// Warnings are lines for the log. None is repeated.
	Warnings []string
	// Torn holds the paths of the saves that the attempt has left incomplete. Only the last update of Run has it.
	Torn []string
}

// Watch returns a Watcher for the attempt that r was resolved for. Call it before the workers start:
// it records what the skipped saves hold, so that one that is written again cannot pass for complete
// on the strength of its old files.
func (st *Store) Watch(r Resolution) *Watcher {
	w := &Watcher{store: st, worldSize: r.request.WorldSize, saves: map[string]*watched{}, warned: map[string]bool{}}
	w.rootless = r.rootless
	if r.Checkpoint == nil {
		w.firstOf, w.searching, w.told = r.request.Job, len(r.Skipped) == 0, r.unmatched
	}
	if st.config.Backup {
		w.copier = st.startCopier()
		if r.Checkpoint != nil {
			w.copier.want(r.saves[r.passed].name)
		} else {
			// This run's first save must not be replaced by a copy from before the root was emptied.
			os.Remove(st.recordPath(backupFolder, backupName))
		}
	}
	for i, s := range r.saves {
		entry := &watched{save: s, done: i >= r.passed && s.writtenOnce()}
		w.saves[s.name] = entry
		if entry.done {
			continue
		}
		if entry.blind = s.load() != nil; entry.blind {
			continue
		}
		entry.known, entry.seen = s.files, s.files
		if i < r.passed && (s.has(st.framework.marker(s)) || st.framework.traits().latest != "") {
			var err error
			entry.leftover, err = st.recordLeftover(s)
			w.warnOfRecord(err)
		}
	}
	return w
}

// Poll looks for newly complete saves. With an error the update is still valid, and the next poll
// makes up for what this one missed.
func (w *Watcher) Poll() (Update, error) { return w.poll(false) }

// Finish is the last poll, for when no worker is alive. It puts nothing off.
func (w *Watcher) Finish() (Update, error) { return w.poll(true) }

func (w *Watcher) poll(last bool) (Update, error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if last {
		defer w.copier.finish()
	}
	defer func(began time.Time) { w.lastPoll = began }(time.Now())
	if w.rootless && w.stillRootless(last) {
		return Update{}, nil
	}
	found, err := w.store.find()
	if err != nil {
		return Update{}, err
	}
	var update Update
	var published []*save
	present := make(map[string]*watched, len(found))
	for _, s := range found {
		entry := w.saves[s.name]
		if entry == nil {
			entry = &watched{save: s}
		}
		present[s.name] = entry
		if entry.done || !last && (!w.due(entry) || w.awaitsMarker(entry)) {
			continue
		}
		complete, failure := w.look(entry, s, found, last)
		if failure != nil {
			entry.stamp, err = [3]file{}, cmp.Or(err, failure)
		}
		if complete {
			published = append(published, s)
		}
	}
	for name, entry := range w.saves {
		if present[name] == nil {
			w.store.forget(entry.save)
		}
	}
	w.saves = present
	w.warnOfMisfits()
	w.warnOfMisplaced(last)
	published, _ = w.store.order(published) // which cannot fail on saves that are loaded
	for _, s := range slices.Backward(published) {
		update.Published = append(update.Published, s.checkpoint())
	}
	if len(published) > 0 {
		w.copier.want(published[0].name)
	}
	if last {
		w.copier.finish()
	}
	for _, failure := range w.copier.takeFailures() {
		w.warn("backup", failure.Error()+"; training goes on, and any earlier backup is kept")
	}
	update.Warnings, w.warnings = w.warnings, nil
	return update, err
}

// stillRootless looks for the root. The folder above may be large, so that gets a small share of the time.
func (w *Watcher) stillRootless(last bool) bool {
	if began := time.Now(); last || began.After(w.rootDue) {
		w.rootless = Unlisted(w.store.config.Root)
		w.rootDue = began.Add(50 * time.Since(began))
	}
	return w.rootless
}

// due stats the few files that change when a save is finished, and reports whether to look closer.
func (w *Watcher) due(entry *watched) bool {
	st, s := w.store, entry.save
	paths := [3]string{s.path}
	if marker := st.framework.marker(s); marker != "" {
		paths[1] = filepath.Join(s.path, marker)
	}
	if st.framework.traits().needsCommit {
		paths[2] = st.recordPath(publishedFolder, s.name)
	} else if latest := st.framework.traits().latest; latest != "" {
		paths[2] = filepath.Join(st.config.Root, latest)
	}
	var stamp [3]file
	for i, name := range paths {
		if info, err := os.Stat(name); err == nil {
			stamp[i] = file{name, info.Size(), info.ModTime().UnixNano()}
		}
	}
	if markerAppeared := stamp[1].Name != "" && entry.stamp[1].Name == ""; markerAppeared || stamp[2] != entry.stamp[2] {
		entry.owed = 0
	}
	if stamp != entry.stamp {
		entry.stampedAt = whenChanged(newestOf(stamp[:]), w.lastPoll, time.Now())
		entry.stamp, entry.skip, entry.pause, entry.waits = stamp, 0, 0, 0
	}
	entry.skip--
	entry.owed--
	return entry.skip < 0 && entry.owed < 0
}

// whenChanged dates a change that a poll has just found. A file's time comes from another clock, and may be cut to whole
// seconds. So it is believed only if it is exact, lies between the polls, and leaves the save some time to settle.
func whenChanged(modified, lastPoll, now time.Time) time.Time {
	age := now.Sub(modified)
	if modified.Nanosecond() == 0 || modified.Before(lastPoll) || age < 0 || age >= settleTime {
		return now
	}
	return now.Add(-age) // which keeps the monotonic clock of now
}

// stuckAfter is the number of polls without a new file after which a save with no marker may be stuck.
const stuckAfter = 16

// awaitsMarker reports whether a save that is large, or was found incomplete, still lacks its marker. A look would
// then only slow its writers: it opens every file, and on NFS that forces pending writes out.
func (w *Watcher) awaitsMarker(entry *watched) bool {
	st, s := w.store, entry.save
	fresh := entry.flaw == nil && entry.seen == nil && !entry.blind
	if !fresh && (!s.folder || entry.flaw == nil) {
		return false
	}
	outline, err := s.outline()
	// A first look at a small save costs little, and tells what it lacks.
	if err != nil || !st.framework.unfinished(outline) || fresh && (len(outline.files) <= filesPerPoll || st.framework.foreign(outline)) {
		return false
	}
	// A commit needs no marker.
	if _, err := os.Stat(st.recordPath(publishedFolder, s.name)); !absent(err) {
		return false
	}
	folders := map[string]bool{}
	for _, f := range outline.files {
		folders[path.Dir(f.Name)] = true
	}
	entry.owed = len(folders) / filesPerPoll
	if fresh {
		entry.save, entry.flaw, w.searching = outline, flaw("its last file is missing"), false
		w.recordBeginning(entry)
	}
	// The program may never write the marker. If it has left two saves like that, warnOfMisfits needs
	// to know whether their files still change.
	entry.waits++
	return entry.waits%stuckAfter != 0 || w.warned["misfit"] || w.flawed() < 2
}

func (w *Watcher) flawed() (count int) {
	for _, entry := range w.saves {
		if entry.flaw != nil {
			count++
		}
	}
	return count
}

// look judges s, publishes it if it has become complete, and reports whether it has.
func (w *Watcher) look(entry *watched, s *save, all []*save, last bool) (bool, error) {
	st := w.store
	if err := s.load(); err != nil {
		return false, err
	}
	settled := slices.Equal(s.files, entry.seen)
	if marker := st.framework.marker(s); s.has(marker) && !s.keeps(entry.seen, marker) && !entry.blind {
		entry.marked = s.files
	}
	entry.save, entry.seen, entry.blind = s, s.files, false
	if settled {
		entry.pause = min(2*entry.pause+1, maxPause)
	} else {
		entry.pause, entry.changedAt = 0, w.polls
	}
	entry.skip, entry.owed = entry.pause/2, len(s.files)/filesPerPoll
	if !s.exists {
		st.forget(s)
		return false, nil
	}
	if entry.known != nil && slices.Equal(s.files, entry.known) {
		return false, nil
	}
	if err := st.findStep(s); err != nil {
		return false, err
	}
	rested := !last && w.polls-entry.changedAt >= restTime
	v, err := st.judge(s, evidence{worldSize: w.worldSize, all: all, watched: entry.known, marked: entry.marked, rested: rested})
	if err != nil || v.ignored {
		return false, err
	}
	w.searching = false
	// The record says the same, unless it could not be written.
	if marker := st.framework.marker(s); v.flaw == nil && !v.current && s.keeps(entry.leftover, marker) {
		v.flaw = flawf("%s is left from an earlier save", marker)
	}
	if entry.flaw = v.flaw; v.flaw != nil {
		w.recordBeginning(entry)
		return false, nil
	}
	if !settled && !last && st.mustSettle(s) {
		entry.owed = 0
		return false, nil
	}
	after := s.again()
	if err := after.load(); err != nil || !slices.Equal(after.files, s.files) {
		entry.skip = 0
		return false, err
	}
	if !v.current {
		v.evidence.author = st.authorOfNew(s)
		w.warnOfRecord(st.publish(s, v.evidence))
	}
	// Files that are added to an old save do not make it a new one.
	news := s.saved.IsZero() || len(entry.known) == 0 || s.saved.After(newestOf(entry.known))
	*entry = watched{save: s, done: s.writtenOnce(), known: s.files, seen: s.files, stamp: entry.stamp}
	if entry.done {
		entry.save, entry.known, entry.seen = s.again(), nil, nil
	}
	w.firstOf = ""
	return news, nil
}

// recordBeginning notes, once, that this attempt is writing a save.
func (w *Watcher) recordBeginning(entry *watched) {
	if !entry.begun {
		entry.begun = true
		w.warnOfRecord(w.store.writeRecord(begunFolder, entry.save.name, beginning{
			Version: recordVersion, WorldSize: w.worldSize, Author: w.store.author, FirstOf: w.firstOf, Seen: time.Now().UTC(), Leftover: entry.leftover,
		}))
	}
}

// mustSettle reports whether s may pass its check while its last file is still being written.
func (st *Store) mustSettle(s *save) bool {
	return st.framework.traits().mustSettle && !s.selfEvident()
}

// warnOfMisfits speaks up when the program has moved on from saves that never became complete, since
// the user would otherwise learn only at the next restart that they are of no use.
func (w *Watcher) warnOfMisfits() {
	var stuck []*watched
	for _, entry := range w.saves {
		if entry.flaw != nil && !errors.Is(entry.flaw, errBareWeights) && entry.pause >= 3 {
			stuck = append(stuck, entry)
		}
	}
	if len(stuck) > 1 {
		first := slices.MinFunc(stuck, func(a, b *watched) int { return a.save.newest().Compare(b.save.newest()) })
		w.warn("misfit", fmt.Sprintf("this job's saves are not becoming complete, so it could not resume from them (%s: %v)", first.save.name, first.flaw))
	}
}

// searchEvery is the number of polls between two searches for a misplaced save.
const searchEvery = 30

// warnOfMisplaced speaks up when the program saves where no pattern looks. While workers are alive, a
// name must be found twice, since it may be a temporary one, and one that needs a commit may yet get it.
func (w *Watcher) warnOfMisplaced(last bool) {
	w.polls++
	due := last || w.polls%searchEvery == 0 && !w.store.framework.traits().needsCommit
	if !w.searching || !due {
		return
	}
	name := w.store.misplaced()
	if name != "" && name != w.told && (last || name == w.suspect) {
		w.searching = false
		w.warn("misplaced", w.store.unmatchedWarning(name))
	}
	w.suspect = name
}

func (w *Watcher) warnOfRecord(err error) {
	if err != nil {
		w.warn("record", fmt.Sprintf("cannot keep records in %s; saves will be checked when they are needed: %v", w.store.config.Root, err))
	}
}

func (w *Watcher) warn(kind, text string) {
	if !w.warned[kind] {
		w.warned[kind] = true
		w.warnings = append(w.warnings, text)
	}
}
