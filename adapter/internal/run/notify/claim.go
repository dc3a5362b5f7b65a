package notify

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"dispatch-slurm/adapter/internal/run/record"
)

const failedSuffix = ".failed.json"

// Claim is the right to send one message. Whoever dies with it takes the message along, so none comes twice.
type Claim struct{ dir string }

// ClaimOnce claims the message with this name and number. It returns nil if someone else has.
func ClaimOnce(runDir, name string, number int) (*Claim, error) {
	dir := filepath.Join(runDir, Folder, name+"-"+strconv.Itoa(number))
	err := os.MkdirAll(filepath.Dir(dir), 0o700)
	if err == nil {
		err = os.Mkdir(dir, 0o700)
	}
	if errors.Is(err, fs.ErrExist) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("cannot record the notification: %w", err)
	}
	return &Claim{dir}, nil
}

// ClaimNext claims one more message of an event that can come again. It returns nil if the last is younger than gap.
func ClaimNext(runDir string, event Event, gap time.Duration) (*Claim, error) {
	names, err := record.Names(filepath.Join(runDir, Folder))
	if err != nil {
		return nil, err
	}
	last := 0
	for _, name := range names {
		if number, err := strconv.Atoi(strings.TrimPrefix(name, string(event)+"-")); err == nil {
			last = max(last, number)
		}
	}
	info, err := os.Stat(filepath.Join(runDir, Folder, fmt.Sprintf("%s-%d", event, last)))
	if err == nil && gap > 0 && time.Since(info.ModTime()) < gap {
		return nil, nil
	}
	return ClaimOnce(runDir, string(event), last+1)
}

type failure struct {
	record.Versioned
	Time     time.Time `json:"time"`
	Warnings []string  `json:"warnings"`
}

// Fail records why the message did not arrive, for Warnings.
func (c *Claim) Fail(warnings ...string) error {
	return record.Write(c.dir+failedSuffix, &failure{Time: time.Now(), Warnings: warnings})
}

// mostWarnings bounds what a hook that always fails adds to a run's status.
const mostWarnings = 3

// Warnings returns why the latest messages did not arrive.
func Warnings(runDir string) []string {
	entries, _ := os.ReadDir(filepath.Join(runDir, Folder)) // most runs have no such folder
	var failures []failure
	for _, entry := range entries {
		var f failure
		if strings.HasSuffix(entry.Name(), failedSuffix) && record.Read(filepath.Join(runDir, Folder, entry.Name()), &f) == nil {
			failures = append(failures, f)
		}
	}
	slices.SortFunc(failures, func(a, b failure) int { return b.Time.Compare(a.Time) })
	var warnings []string
	for _, f := range failures {
		for _, warning := range f.Warnings {
			if len(warnings) < mostWarnings && !slices.Contains(warnings, warning) {
				warnings = append(warnings, warning)
			}
		}
	}
	return warnings
}
