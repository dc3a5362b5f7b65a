package stacks

import (
	"embed"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

//go:embed python/_dispatch_stacks.py python/sitecustomize.py
var hook embed.FS

// Path returns the PYTHONPATH that loads the hook from dir, given the one that the job has. It spells dir in
// another way if that is empty; python/sitecustomize.py says why.
func Path(dir, own string) string {
	if own == "" {
		return dir + "/."
	}
	return dir + ":" + own
}

// Install fills dir so that a Python which has it at the front of PYTHONPATH can give its stacks. It leaves alone the
// files that are there, since on NFS to replace one can fail a reader on another node.
func Install(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	for _, name := range []string{"_dispatch_stacks.py", "sitecustomize.py"} {
		if _, err := os.Stat(filepath.Join(dir, name)); err == nil {
			continue
		}
		text, _ := hook.ReadFile("python/" + name) // it is embedded above
		if err := renameio.WriteFile(filepath.Join(dir, name), text, 0o600, renameio.WithTempDir(dir)); err != nil {
			return err
		}
	}
	return nil
}
