package remote

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/run/record"
)

// This file lets a laptop find out what has become of a submit. The folder submits/SUFFIX exists while one is at work.
// Whoever asks claims that folder in turn and keeps it, so a submit whose request is still on its way can never begin.

const (
	claimRenewal = 2 * time.Second
	// settledName marks a claim that was made by asking.
	settledName = "settled"
)

func makeClaim(home record.Home, suffix string) (dir string, err error) {
	dir = home.Path("submits", suffix)
	if err = os.MkdirAll(filepath.Dir(dir), 0o700); err == nil {
		err = os.Mkdir(dir, 0o700)
	}
	return dir, err
}

// claimSubmit keeps the claim fresh until unclaim, which may be called more than once.
func claimSubmit(home record.Home, suffix string) (unclaim func(), err error) {
	dir, err := makeClaim(home, suffix)
	if err != nil {
		return nil, fmt.Errorf("cannot record the run: %w; nothing was submitted", err)
	}
	done := make(chan struct{})
	go func() {
		for {
			select {
			case <-done:
				return
			case now := <-time.After(claimRenewal):
				_ = os.Chtimes(dir, now, now) // then it is waited for less long
			}
		}
	}()
	return sync.OnceFunc(func() { close(done); os.Remove(dir) }), nil
}

// awaitSubmit returns once the submit has ended, has been silent for patience, or can no longer begin.
func awaitSubmit(home record.Home, suffix string, patience time.Duration) error {
	var renewed time.Time
	for seen := time.Now(); ; time.Sleep(100 * time.Millisecond) {
		dir, err := makeClaim(home, suffix)
		if err == nil {
			_ = os.Mkdir(filepath.Join(dir, settledName), 0o700) // without it, the next to ask only waits longer
			return nil
		} else if !errors.Is(err, fs.ErrExist) {
			return err
		}
		names, _ := record.Names(dir) // which also makes an NFS client ask for its time
		if info, err := os.Stat(dir); err == nil && !info.ModTime().Equal(renewed) {
			renewed, seen = info.ModTime(), time.Now()
		}
		if slices.Contains(names, settledName) || time.Since(seen) > patience {
			return nil
		}
	}
}

// submitted returns the run that a submit which has ended has queued, or says why there is none.
func submitted(home record.Home, suffix string) (string, error) {
	names, err := record.Names(home.Path("runs"))
	if err != nil {
		return "", err
	}
	for _, name := range names {
		if !strings.HasSuffix(name, "-"+suffix) {
			continue
		}
		run, err := record.OpenRun(home.Path("runs", name))
		if errors.Is(err, fs.ErrNotExist) {
			break // it had yet to call sbatch
		} else if err != nil {
			return "", err
		}
		switch round, err := run.Round(1); {
		case err != nil || !round.Complete:
			return "", fmt.Errorf("the submit of %s has died on the cluster; 'dispatch status %[1]s' shows what it had queued", run.ID)
		case round.Error != "":
			return "", fmt.Errorf("the submit of %s has failed, and what it had queued is cancelled: %s", run.ID, round.Error)
		}
		return run.ID, nil
	}
	return "", exit.With(exit.Unavailable, errors.New("nothing was submitted; run the command again"))
}

func (r *relay) settle(suffix string) error {
	if err := awaitSubmit(r.home, suffix, record.CachePatience); err != nil {
		return fmt.Errorf("cannot tell what has become of the submit: %w; %s", err, lookFor(suffix))
	}
	run, err := submitted(r.home, suffix)
	if err != nil {
		return err
	}
	os.RemoveAll(r.home.Path("submits", suffix)) // the run is proof enough
	return r.send(message{Kind: answer, Run: run})
}

func lookFor(suffix string) string {
	return fmt.Sprintf("if it went through, 'dispatch status' lists one run whose id ends in -%s", suffix)
}
