package progress

import (
	"hash/crc32"
	"slices"
)

// news counts the lines in which a process does not merely repeat itself.
type news struct {
	count int64
	// recent holds sums of the latest lines that had no count in them.
	recent [16]uint32
	next   int
}

// takeText notes a line that has no count by which to tell.
func (n *news) takeText(line []byte) {
	if sum := crc32.ChecksumIEEE(line); !slices.Contains(n.recent[:], sum) {
		n.recent[n.next], n.next = sum, (n.next+1)%len(n.recent)
		n.count++
	}
}

// parse reads the line that an inlet holds.
func (in *inlet) parse() Reading {
	reading := in.reader.parser.Parse(string(in.partial))
	if reading.Counter == NoCounter {
		in.reader.tracker.news.takeText(in.partial)
	}
	return reading
}

// noteGrowth counts a line that is longer than at the last look, as a row of dots is.
func (in *inlet) noteGrowth() {
	if in.seen > 0 && len(in.partial) > in.seen {
		in.reader.tracker.news.count++
	}
	in.seen = len(in.partial)
}
