package record

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestModesDependOnNeitherTheUmaskNorTheOldFile(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "file")
	defer syscall.Umask(syscall.Umask(0))
	for _, umask := range []int{0, 0o777} {
		syscall.Umask(umask)
		for _, mode := range []fs.FileMode{0o700, 0o600} {
			if err := replaceFile(path, strings.NewReader("text"), mode); err != nil {
				t.Fatal(err)
			}
			if info, err := os.Stat(path); err != nil || info.Mode() != mode {
				t.Errorf("under umask %o got %v, %v; want mode %v", umask, info, err, mode)
			}
		}
	}
	if names, _ := Names(dir); len(names) != 1 {
		t.Errorf("drafts are left: %v", names)
	}
}
