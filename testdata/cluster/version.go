package cluster

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
)

const (
	defaultSlurm = "24.11"
	// hostSlurm is the version in Debian 12's own packages, which needs no root.
	hostSlurm = "22.05"
)

// rootOf is where make-rootfs puts the Debian root that has a version of Slurm.
func rootOf(version string) string {
	return filepath.Join(cmp.Or(os.Getenv("DISPATCH_TEST_ROOTS"), "/opt/dispatch-test"), "slurm-"+version)
}

func (o Options) version() string {
	return cmp.Or(o.Slurm, os.Getenv("DISPATCH_TEST_SLURM"), defaultSlurm)
}

// chooseSlurm tells slurm-lab which Slurm to start. $LAB_SLURM names a build made from source.
func (c *Cluster) chooseSlurm() {
	c.t.Helper()
	if build := os.Getenv("LAB_SLURM"); build != "" && c.options.Slurm == "" {
		c.Setenv("LAB_SLURM", build)
		return
	}
	version := c.options.version()
	if version == hostSlurm {
		return
	}
	if _, err := os.Stat(rootOf(version)); err != nil {
		c.t.Fatalf("cannot find Slurm %s: %v; run testdata/cluster/make-rootfs %[1]s", version, err)
	}
	c.Setenv("LAB_ROOTFS", rootOf(version))
}

var release = regexp.MustCompile(`\d\d\.\d\d`)

// SlurmVersion is the release that the cluster runs, such as "24.11". Releases sort as text, so
// c.SlurmVersion() >= "24.05" asks for one that is new enough. The fake is "22.05".
func (c *Cluster) SlurmVersion() string {
	c.t.Helper()
	return release.FindString(c.MustRun("sinfo", "--version"))
}
