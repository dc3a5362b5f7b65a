package checkpoint

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/sys/unix"
)

// Unlisted reports whether an absolute path on NFS does not exist, without looking it up. False says nothing.
//
// An NFS client remembers for up to a minute that a name was missing. If a rank on another node makes the
// folder meanwhile, os.makedirs(path, exist_ok=True) on this node fails: the server says that it exists,
// and the client that it is no folder. A listing of the folder above leaves no such memory.
func Unlisted(path string) bool { return unlisted(filepath.Clean(path), onNFS) }

func unlisted(path string, remembers func(folder string) bool) bool {
	above, name := filepath.Dir(path), filepath.Base(path)
	if above == path {
		return false
	}
	if unlisted(above, remembers) {
		return true
	}
	// Servers hide folders such as .snapshot, and may spell letters outside ASCII in their own way.
	mayBeHidden := strings.HasPrefix(name, ".") || strings.ContainsFunc(name, func(r rune) bool { return r > unicode.MaxASCII })
	// Where the job cannot make a folder, a lookup does no harm, and finds what a listing may not show.
	if mayBeHidden || !remembers(above) || unix.Access(above, unix.W_OK) != nil {
		return false
	}
	folder, err := os.Open(above)
	if err != nil {
		return false
	}
	defer folder.Close()
	names, err := folder.Readdirnames(-1)
	return err == nil && !slices.ContainsFunc(names, func(listed string) bool { return strings.EqualFold(listed, name) })
}

func onNFS(folder string) bool {
	const nfsMagic = 0x6969 // Linux's
	var stat unix.Statfs_t
	return unix.Statfs(folder, &stat) == nil && stat.Type == nfsMagic
}
