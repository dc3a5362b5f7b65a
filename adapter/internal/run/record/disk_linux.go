package record

import "golang.org/x/sys/unix"

// Cached reports whether what other machines write to the home can take a while to be seen.
func (h Home) Cached() bool {
	var stat unix.Statfs_t
	if unix.Statfs(string(h), &stat) != nil {
		return true
	}
	switch uint32(stat.Type) {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.TMPFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC:
		return false
	}
	return true
}
