// Package checkpoint finds the saves under a checkpoint root, tells the complete from the torn, and
// publishes the complete ones. Its records are in ROOT/.dispatch, and it changes no save, except to
// put a backup back.
//
// A coordinator uses it in this order:
//
//	store, err := checkpoint.Open(*config.Checkpoint)  // an error is bad configuration
//	resolution, err := store.Resolve(request)          // once, while no worker is alive
//	watcher := store.Watch(resolution)                 // before the workers start
//	// Workers get resolution.Args after their own arguments, DISPATCH_RESUME, and store.Environment().
//	update, err := watcher.Poll()                      // every second or two
//	update, err = watcher.Finish()                     // when no worker is alive
//
// All but Open block for as long as the file system does, so call them off the goroutine that keeps
// leases. An error that is not an *UnusableError or *IncompleteError means that the file system gave
// no answer. It says nothing about the saves, and the call can be made again.
package checkpoint

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"dispatch-slurm/launcher/launchfile"
)

// UnknownStep is the Step of a save whose name and content do not tell it.
const UnknownStep = -1

// Store is a checkpoint root and the rule for its saves.
type Store struct {
	config    launchfile.Checkpoint
	framework framework
	patterns  []pattern
	author    *Author
}

// Open checks config and touches no file. A relative root is taken from the working directory.
func Open(config launchfile.Checkpoint) (*Store, error) {
	if config.Root == "" {
		return nil, errors.New("checkpoint.root is empty")
	}
	for _, fault := range config.Faults() {
		return nil, errors.New(fault)
	}
	root, err := filepath.Abs(config.Root)
	if err != nil {
		return nil, fmt.Errorf("cannot locate checkpoint.root %q: %w", config.Root, err)
	}
	config.Root = root
	newFramework, known := frameworks[config.Framework]
	if !known {
		return nil, fmt.Errorf("unknown checkpoint.framework %q; use one of %s", config.Framework, strings.Join(slices.Sorted(maps.Keys(frameworks)), ", "))
	}
	store := &Store{config: config, framework: newFramework(config)}
	texts := store.framework.traits().patterns
	if config.Pattern != "" {
		texts = []string{config.Pattern}
	}
	for _, text := range texts {
		store.patterns = append(store.patterns, parsePattern(text))
	}
	return store, nil
}

// Root returns the absolute path of the root.
func (st *Store) Root() string { return st.config.Root }

const variable = "DISPATCH_CHECKPOINT"

// carried is the part of the checkpoint section that a worker's `launch publish` needs.
type carried struct {
	Root      string   `json:"root"`
	Framework string   `json:"framework"`
	Pattern   string   `json:"pattern,omitempty"`
	Complete  []string `json:"complete,omitempty"`
	Latest    string   `json:"latest,omitempty"`
	Author    *Author  `json:"author,omitempty"`
}

// Environment returns NAME=value entries that every worker must get. They let `launch publish
// commit` work where launch.yaml is inline, has been edited since, or is in another directory.
func (st *Store) Environment() []string {
	c := st.config
	text, _ := json.Marshal(carried{c.Root, c.Framework, c.Pattern, c.Complete, c.Latest, st.author})
	return []string{variable + "=" + string(text)}
}

// FromEnvironment opens the store that Environment described. It returns nil outside a worker.
func FromEnvironment(getenv func(string) string) (*Store, error) {
	text := getenv(variable)
	if text == "" {
		return nil, nil
	}
	var c carried
	if err := json.Unmarshal([]byte(text), &c); err != nil {
		return nil, fmt.Errorf("cannot read %s, which only the launcher should set: %w", variable, err)
	}
	// Whose saves the root holds was settled when the attempt began.
	store, err := Open(launchfile.Checkpoint{Root: c.Root, Framework: c.Framework, Pattern: c.Pattern, Complete: c.Complete, Latest: c.Latest, OnMismatch: "resume"})
	if err == nil {
		store.author = c.Author
	}
	return store, err
}

// resumeArguments returns what makes the payload resume from s.
func (st *Store) resumeArguments(s *save) []string {
	switch flag := st.config.ResumeFlag; {
	case strings.HasSuffix(flag, "="):
		return []string{flag + s.path}
	case flag != "":
		return []string{flag, s.path}
	}
	fill := strings.NewReplacer("{path}", s.path, "{root}", st.config.Root, "{name}", s.name, "{step}", strconv.FormatInt(s.step, 10))
	var args []string
	for _, arg := range st.config.ResumeArgs {
		args = append(args, fill.Replace(arg))
	}
	return args
}

// choosesItself reports whether the payload is told only the root, and so picks a save by its own rule.
func (st *Store) choosesItself() bool {
	args := strings.Join(st.config.ResumeArgs, " ")
	return args != "" && !cmp.Or(strings.Contains(args, "{path}"), strings.Contains(args, "{name}"), strings.Contains(args, "{step}"))
}
