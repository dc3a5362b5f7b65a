package link

import (
	"io/fs"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

func TestReasonForNoStart(t *testing.T) {
	for name, cmd := range map[string]*exec.Cmd{
		"not on PATH":          exec.Command("no-such-program"),
		"a missing file":       exec.Command("./no-such-program"),
		"a folder":             exec.Command(t.TempDir()),
		"too long an argument": exec.Command("true", strings.Repeat("x", 4<<20)),
		"a NUL in an argument": exec.Command("true", "\x00"),
	} {
		if err := cmd.Run(); err == nil || ReasonForNoStart(err) != BadConfig {
			t.Errorf("%s: %v is %s", name, err, ReasonForNoStart(err))
		}
	}
	for _, errno := range []syscall.Errno{syscall.EAGAIN, syscall.ENOMEM, syscall.EMFILE, syscall.EIO, syscall.ESTALE, syscall.ETXTBSY, syscall.ENOTCONN} {
		if reason := ReasonForNoStart(&fs.PathError{Op: "fork/exec", Path: "train", Err: errno}); reason != WorkerFailed {
			t.Errorf("%v is %s", errno, reason)
		}
	}
}
