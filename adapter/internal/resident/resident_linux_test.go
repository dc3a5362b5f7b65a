package resident

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

const childVariable = "RESIDENT_TEST_CHILD"

// A child calls Keep where nothing may be locked in memory, says how that went, and waits for its input to end.
func TestMain(m *testing.M) {
	if os.Getenv(childVariable) == "" {
		os.Exit(m.Run())
	}
	_ = unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{})
	fmt.Println(Keep())
	_, _ = io.Copy(io.Discard, os.Stdin)
}

// startChild returns the mappings of a child that has called Keep.
func startChild(t *testing.T, self string) (smaps string) {
	cmd := exec.Command(self)
	cmd.Env = append(os.Environ(), childVariable+"=1")
	input, _ := cmd.StdinPipe()
	output, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		input.Close()
		if err := cmd.Wait(); err != nil {
			t.Errorf("the child did not live to its end: %v", err)
		}
	})
	if line, _ := bufio.NewReader(output).ReadString('\n'); line != "<nil>\n" {
		t.Fatalf("Keep gave %q", line)
	}
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/smaps", cmd.Process.Pid))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestNoPageIsLeftInTheFileAndProcessesShareOneCopy(t *testing.T) {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	images := map[string]bool{}
	for range 2 {
		var mapping, size string
		for line := range strings.Lines(startChild(t, self)) {
			switch fields := strings.Fields(line); {
			case !strings.HasSuffix(fields[0], ":"):
				mapping = line
				if strings.Contains(line, "/memfd:dispatch-") {
					images[fields[4]] = true
				}
			case fields[0] == "Size:":
				size = fields[1]
			case fields[0] == "Anonymous:" && strings.Contains(mapping, self) && fields[1] != size:
				t.Errorf("only %s of %s kB are the process's own in %s", fields[1], size, mapping)
			}
		}
	}
	if len(images) != 1 {
		t.Errorf("two processes have the images %v", images)
	}
}
