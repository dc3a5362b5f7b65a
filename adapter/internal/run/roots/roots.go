// Package roots sees to it that a checkpoint root has one live unit. Claims are numbered folders under
// DISPATCH_HOME/roots/HASH, and the highest one holds.
package roots

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/launcher/checkpoint"
	"dispatch-slurm/launcher/launchfile"
	"dispatch-slurm/launcher/placeholder"
)

type claim struct {
	record.Versioned
	Root string     `json:"root"`
	Run  string     `json:"run"`
	Unit record.Key `json:"unit"`
	// ShellJob is the Slurm job of a dispatch shell that is training. Run is then the shell's id.
	ShellJob string `json:"shellJob,omitempty"`
	// Claimed is when the shell took the root. It tells the shell's job from a later one with the same id.
	Claimed time.Time `json:"claimed,omitzero"`
}

// TakenError says who has the root.
type TakenError struct {
	Root, Run, Unit string
	// Stopping says that the unit is cancelled, and its processes have yet to end.
	Stopping bool
	// ShellJob is set in place of Unit if a dispatch shell has it.
	ShellJob string
}

func (e *TakenError) Error() string {
	if e.ShellJob != "" {
		return fmt.Sprintf("the checkpoint root %s is in use by 'launch train' in a dispatch shell (Slurm job %s), and the two would overwrite each other's saves; "+
			"use another root, or first stop that", e.Root, e.ShellJob)
	} else if e.Stopping {
		return fmt.Sprintf("the checkpoint root %s is in use by %s, which is cancelled and has not stopped yet; 'dispatch wait %s' waits for that", e.Root, e.Unit, e.Run)
	}
	return fmt.Sprintf("the checkpoint root %s is in use by %s, and two runs would overwrite each other's saves; "+
		"use another root, or first run 'dispatch cancel %s'", e.Root, e.Unit, e.Run)
}

// Of returns a unit's checkpoint settings with an absolute root, or nil if it has none.
func Of(work *plan.Work, values placeholder.Values, dir string) (*launchfile.Checkpoint, error) {
	if !work.Recovery.Checkpoints {
		return nil, nil
	}
	config, err := section(work, values)
	if config != nil && !filepath.IsAbs(config.Root) {
		config.Root = filepath.Join(dir, config.Root)
	}
	return config, err
}

func section(work *plan.Work, values placeholder.Values) (*launchfile.Checkpoint, error) {
	if work.Checkpoint != "" {
		return launchfile.LoadCheckpoint("the job's checkpoint section", []byte(work.Checkpoint), values)
	}
	if work.Launch == "" { // only its steps have launch documents
		return nil, nil
	}
	config, err := launchfile.Load("launch.yaml", []byte(work.Launch), beforePlacement(values))
	if err != nil {
		return nil, err
	}
	return config.Checkpoint, nil
}

// canonical follows the symbolic links in as much of the path as exists.
func canonical(path string) string {
	path = filepath.Clean(path)
	// On a job's node, looking up a root that is not there yet could fail the program's own mkdir.
	if slurm.OwnJob() == "" || !checkpoint.Unlisted(path) {
		if resolved, err := filepath.EvalSymlinks(path); err == nil {
			return resolved
		}
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(canonical(parent), filepath.Base(path))
	}
	return path
}

func folder(home record.Home, root string) string {
	sum := sha256.Sum256([]byte(canonical(root)))
	return home.Path("roots", hex.EncodeToString(sum[:12]))
}

// holder returns the highest claim and its number. The claim is nil if there is none, or if its maker died.
func holder(dir string) (*claim, int, error) {
	names, err := record.Names(dir)
	highest := 0
	for _, name := range names {
		if n, err := strconv.Atoi(name); err == nil {
			highest = max(highest, n)
		}
	}
	if highest == 0 || err != nil {
		return nil, 0, err
	}
	dir = filepath.Join(dir, strconv.Itoa(highest))
	// Whoever made the folder a moment ago is about to fill it.
	for try := range 50 {
		var held claim
		if record.Read(filepath.Join(dir, "claim.json"), &held) == nil {
			// After "launch train && dispatch submit" in a shell, the shell is about to let go.
			if held.ShellJob == "" || held.ShellJob != slurm.OwnJob() || try >= 20 {
				return &held, highest, nil
			}
		} else if info, err := os.Stat(dir); err != nil || time.Since(info.ModTime()) > time.Minute {
			break
		}
		time.Sleep(100 * time.Millisecond)
	}
	return nil, highest, nil
}

// Look answers for any number of roots from one look at Slurm.
type Look struct {
	view *status.View
	// runs holds the runs that have been asked about: no unit after the first question, and all after the second.
	runs map[string]map[record.Key]*status.Unit
}

// NewLook asks Slurm nothing until it finds a root that has a holder.
func NewLook(ctx context.Context) *Look {
	return &Look{view: status.NewView(ctx), runs: map[string]map[record.Key]*status.Unit{}}
}

// unit returns a claim's unit, or nil if its run is gone. Each question costs the size of the run, so the second is about all of it.
func (l *Look) unit(home record.Home, held *claim) (*status.Unit, error) {
	units, asked := l.runs[held.Run]
	if unit := units[held.Unit]; unit != nil {
		return unit, nil
	}
	run, err := record.OpenRun(home.Path("runs", held.Run))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if units = map[record.Key]*status.Unit{}; asked {
		if state := l.view.Run(run, record.Selection{}); state.SlurmError == nil {
			for _, unit := range state.Units {
				units[unit.Key()] = unit
			}
		}
	}
	if l.runs[held.Run] = units; units[held.Unit] != nil {
		return units[held.Unit], nil
	}
	return l.view.Unit(run, held.Unit)
}

// check fails if held is the claim of a live unit that cannot be told to run before or after this one.
func (l *Look) check(home record.Home, held *claim, run string, key record.Key) error {
	if held == nil || held.Run == run && held.Unit == key {
		return nil
	}
	if held.ShellJob != "" {
		jobs, err := l.view.Jobs("")
		if err != nil {
			return fmt.Errorf("cannot tell whether a dispatch shell still uses the checkpoint root %s: %w", held.Root, err)
		}
		job, listed := jobs[held.ShellJob]
		if listed && !job.Ended() && (held.Claimed.IsZero() || job.ExistedAt(held.Claimed)) {
			return &TakenError{Root: held.Root, Run: held.Run, ShellJob: held.ShellJob}
		}
		return nil
	}
	unit, err := l.unit(home, held)
	if err == nil && unit != nil {
		err = unit.Damage
	}
	switch {
	case err != nil && !errors.Is(err, slurm.ErrUnreachable):
		return fmt.Errorf("cannot tell whether %s still uses the checkpoint root %s: %w; if none of its jobs is in the queue, move %s away",
			held.Run, held.Root, err, home.Path("runs", held.Run))
	case err != nil:
		return fmt.Errorf("cannot tell whether %s still uses the checkpoint root %s: %w", held.Run, held.Root, err)
	case unit == nil, unit.Done, held.Run == run && unit.State == status.Pending && len(unit.Attempts) == 0:
		return nil
	}
	return &TakenError{Root: held.Root, Run: held.Run, Unit: unit.ID, Stopping: unit.State == status.Cancelled}
}

// Check fails with a *TakenError if a live unit has the root. It writes no claim.
func (l *Look) Check(home record.Home, root string) error {
	held, _, err := holder(folder(home, root))
	if err != nil {
		return err
	}
	return l.check(home, held, "", record.Key{})
}

// Claim takes the root for a unit, or fails with a *TakenError.
func (l *Look) Claim(run *record.Run, key record.Key, root string) error {
	_, err := l.take(run.Home(), &claim{Root: root, Run: run.ID, Unit: key})
	return err
}

// ClaimForShell takes the root for a shell until release is called or its Slurm job ends, or fails with a *TakenError.
func (l *Look) ClaimForShell(home record.Home, shell, job, root string) (release func(), err error) {
	path, err := l.take(home, &claim{Root: root, Run: shell, ShellJob: job, Claimed: time.Now()})
	return func() {
		if path != "" {
			_ = record.Write(path, &claim{Root: root, Run: shell}) // it lasts as long as the shell otherwise
		}
	}, err
}

// take returns the path of the claim that it has made, or "" if that held already.
func (l *Look) take(home record.Home, own *claim) (string, error) {
	dir := folder(home, own.Root)
	for {
		held, number, err := holder(dir)
		if err != nil || held != nil && held.Run == own.Run && held.Unit == own.Unit && held.ShellJob == own.ShellJob {
			return "", err
		}
		if err := l.check(home, held, own.Run, own.Unit); err != nil {
			return "", err
		}
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return "", err
		}
		next := filepath.Join(dir, strconv.Itoa(number+1))
		if err := os.Mkdir(next, 0o700); errors.Is(err, fs.ErrExist) {
			continue
		} else if err != nil {
			return "", err
		}
		path := filepath.Join(next, "claim.json")
		return path, record.Write(path, own)
	}
}

// All lists every root that has ever been claimed.
func All(home record.Home) []string {
	var all []string
	names, _ := record.Names(home.Path("roots"))
	for _, name := range names {
		if held, _, _ := holder(home.Path("roots", name)); held != nil {
			all = append(all, held.Root)
		}
	}
	return all
}

// Lost returns, by unit, the roots that a run has claimed and that another has claimed since.
func Lost(run *record.Run) map[record.Key]string {
	lost := map[record.Key]string{}
	names, _ := record.Names(run.Home().Path("roots"))
	for _, name := range names {
		dir := run.Home().Path("roots", name)
		numbers, _ := record.Names(dir)
		if len(numbers) < 2 {
			continue
		}
		if held, _, _ := holder(dir); held != nil && held.Run == run.ID {
			continue
		}
		for _, number := range numbers {
			var old claim
			if record.Read(filepath.Join(dir, number, "claim.json"), &old) == nil && old.Run == run.ID {
				lost[old.Unit] = old.Root
			}
		}
	}
	return lost
}
