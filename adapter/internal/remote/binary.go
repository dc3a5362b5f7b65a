package remote

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"dispatch-slurm/adapter/internal/exit"
)

// A binary is a dispatch that can be sent to a cluster.
type binary struct {
	path, sum string
	size      int64
}

// platformOf turns the words of uname -sm into those of the archives' names.
func platformOf(uname string) string {
	return strings.NewReplacer(" ", "-", "x86_64", "amd64", "aarch64", "arm64").Replace(strings.ToLower(uname))
}

// carriedPath is where an archive has the binary for another platform.
func carriedPath(self, platform string) string {
	return filepath.Join(filepath.Dir(self), "..", "libexec", "dispatch", "dispatch-"+filepath.Base(platform))
}

// binaryFor returns the one that came with self for the platform, or else self if that fits, or else nil.
func binaryFor(self, platform string) (*binary, error) {
	path := carriedPath(self, platform)
	if _, err := os.Stat(path); err != nil {
		if path = self; platform != runtime.GOOS+"-"+runtime.GOARCH {
			return nil, nil
		}
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	hash := sha256.New()
	size, err := io.Copy(hash, file)
	return &binary{path: path, sum: fmt.Sprintf("%x", hash.Sum(nil)), size: size}, err
}

// namesOneBuild reports a version that is the same program wherever it is found.
func namesOneBuild(version string) bool {
	return version != "" && version != "devel" && !strings.HasSuffix(version, "-dirty") && !strings.ContainsAny(version, " \t\n")
}

func noBinary(host, platform, version, self string) error {
	system, arch, _ := strings.Cut(platform, "-")
	advice := fmt.Sprintf("build one from the same source with 'CGO_ENABLED=0 GOOS=%s GOARCH=%s go build -o %s ./adapter/cmd/dispatch'", system, arch, carriedPath(self, platform))
	if namesOneBuild(version) {
		advice = fmt.Sprintf("install dispatch %s there, on the PATH of a login shell, or copy bin/dispatch from its %s archive to %s", version, platform, carriedPath(self, platform))
	}
	return exit.With(exit.Unavailable, fmt.Errorf("%s runs %s, and there is no dispatch here to send to it; %s", host, platform, advice))
}
