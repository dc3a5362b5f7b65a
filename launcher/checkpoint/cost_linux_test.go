package checkpoint

import (
	"encoding/binary"
	"fmt"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"dispatch-slurm/launcher/launchfile"
)

// countOpens returns a function that tells how often the folder, or a file in it, has been opened since its last call.
func countOpens(t *testing.T, folder string) func() int {
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	must(t, err)
	t.Cleanup(func() { unix.Close(fd) })
	_, err = unix.InotifyAddWatch(fd, folder, unix.IN_OPEN)
	must(t, err)
	events := make([]byte, 1<<20)
	return func() (opens int) {
		for n, _ := unix.Read(fd, events); n > 0; n, _ = unix.Read(fd, events) {
			for at := 0; at < n; at += unix.SizeofInotifyEvent + int(binary.NativeEndian.Uint32(events[at+12:])) {
				opens++
			}
		}
		return opens
	}
}

func TestWatchingThousandsOfShards(t *testing.T) {
	const shards, seconds = 4096, 32
	for name, c := range map[string]struct {
		config      launchfile.Checkpoint
		save, shard string
		// most bounds the opens of an average poll.
		most int
		last tree
	}{
		"a marker to wait for": {launchfile.Checkpoint{Framework: "dcp"}, "step1", "__%d_0.distcp", 2, dcpSave()},
		// Each look lists the files, and then opens each again to check it.
		"no marker": {launchfile.Checkpoint{Framework: "generic", Complete: []string{"{rank}.pt"}}, "checkpoint-1", "%d.pt", 4 * filesPerPoll, nil},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRoot(t, c.config)
			w := r.Watch(r.resolves(Request{}, ""))
			shard := func(rank int) string { return r.at(c.save + "/" + fmt.Sprintf(c.shard, rank)) }
			r.write(c.save, tree{fmt.Sprintf(c.shard, 0): "PK"})
			for rank := 1; rank < shards; rank++ {
				must(t, os.Link(shard(0), shard(rank)))
			}
			opens, total := countOpens(t, r.at(c.save)), 0
			for second := range seconds {
				r.write(c.save, tree{fmt.Sprintf(c.shard, shards+second): "PK"})
				opens()
				polls(t, w.Poll)
				total += opens()
			}
			if total == 0 || total > c.most*seconds {
				t.Errorf("%d polls opened %d files", seconds, total)
			}
			if c.last != nil {
				r.write(c.save, c.last)
				polls(t, w.Poll, 1)
			}
		})
	}
}
