package launcher

import (
	"slices"
	"testing"
)

func TestComplaintsNameTheNodeThatWasLost(t *testing.T) {
	const stderr = "launch failed on node b: timed out\naborted\ncancelled on a\na: killed\n"
	if got := complaints(stderr, []string{"node b"}); !slices.Equal(got, []string{"launch failed on node b: timed out"}) {
		t.Errorf("got %q", got)
	}
	if got := complaints(stderr, nil); !slices.Equal(got, []string{"aborted", "cancelled on a", "a: killed"}) {
		t.Errorf("got %q", got)
	}
}
