//go:build cgo && linux

package gpu

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"dispatch-slurm/launcher/usage"
)

func compile(t *testing.T, flags ...string) {
	dir := t.TempDir()
	args := append(flags, "-Wall", "-shared", "-fPIC", "-o", filepath.Join(dir, "libnvidia-ml.so.1"), standIns+"/libnvidia-ml.c")
	if output, err := exec.Command("cc", args...).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	t.Setenv("LD_LIBRARY_PATH", dir)
}

// TestStandIn runs the real probe, through go-nvml and cgo, against a library compiled from C.
func TestStandIn(t *testing.T) {
	compile(t)
	for _, tt := range []struct {
		name, ids      string
		before, during string
		early, late    string // the fault at the start, and after the change
	}{
		{name: "healthy", ids: "0,1", before: "0 ecc 7,0 xid 79,1 remap-pending 1", during: "0 xid 31"},
		{name: "fewer than allocated", ids: "0,1,2", early: "GPU 2 is missing: the driver shows 2 of the 3"},
		{name: "lost at the start", ids: "0,1", before: "1 lost 1", early: "GPU 1 cannot be opened (NVML: GPU is lost)"},
		{name: "failed remap", ids: "GPU-n1-1", before: "1 remap-failed 1", early: "GPU GPU-n1-1 has a failed row remap"},
		{name: "lost later", ids: "0,1", during: "1 lost 1", late: "GPU 1 (GPU-n1-1) is lost"},
		{name: "ECC", ids: "0", before: "0 ecc 1", during: "0 ecc 2", late: "uncorrected ECC"},
		{name: "recovery action", ids: "0", during: "0 recovery 2", late: "reboot the node"},
		{name: "Xid", ids: "0,1", during: "0 xid 13,1 xid 79", late: "GPU 1 (GPU-n1-1) reported Xid 79"},
		{name: "another job's GPU", ids: "1", before: "0 lost 1", during: "0 xid 79"},
		{name: "cgroup", ids: "0", before: "0 denied 1", during: "1 ecc 1", late: "GPU 0 (GPU-n1-1)"},
		{name: "MIG", ids: "MIG-n1-1-0,MIG-n1-1-1", before: "1 mig 2", during: "1 xid 48", late: "GPU GPU-n1-1 (the parent of MIG-n1-1-0) reported Xid 48"},
		{name: "MIG beside a lost GPU", ids: "MIG-n1-1-1", before: "0 lost 1,1 mig 2"},
		{name: "MIG device gone", ids: "MIG-n1-1-2", before: "1 mig 2", early: "is missing"},
		{name: "crash at the start", ids: "0", before: "crash nvmlInit_v2", early: "keeps crashing in NVML (SIGSEGV"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			add := control(t, strings.Split(tt.before, ",")...)
			m := start(t, Options{Devices: cuda(tt.ids), Health: "required"})
			wantFault(t, m.Fault(), tt.early)
			add(strings.Split(tt.during, ",")...)
			wantFault(t, m.Check(t.Context()), tt.early+tt.late)
			if want := map[bool]string{true: OK, false: Faulty}[tt.early+tt.late == ""]; m.Health() != want {
				t.Errorf("health is %s, want %s", m.Health(), want)
			}
		})
	}

	t.Run("samples", func(t *testing.T) {
		control(t, "1 mig 1")
		got := start(t, Options{Devices: cuda("GPU-n1-0,MIG-n1-1-0")}).Samples()
		whole := usage.GPUSample{UUID: "GPU-n1-0", Name: "Stand-in GPU", MemoryTotal: 80 << 30,
			Utilization: new(90.0), Memory: new(512.0 * (1 << 20)), Power: new(250.5), Temperature: new(61.0)}
		mig := whole
		mig.UUID, mig.MemoryTotal, mig.Utilization = "MIG-n1-1-0", 20<<30, nil
		if diff := cmp.Diff([]usage.GPUSample{whole, mig}, got); diff != "" {
			t.Error(diff)
		}
	})

	t.Run("the watch finds a fault by itself", func(t *testing.T) {
		add := control(t)
		m := start(t, Options{Devices: cuda("0"), interval: time.Millisecond})
		pid := m.PID()
		add("0 xid 43")
		if finding := nextFinding(t, m); finding.Fault || !strings.Contains(finding.Message, "Xid 43") {
			t.Fatalf("got %+v", finding)
		}
		add("0 xid 119")
		if finding := nextFinding(t, m); !finding.Fault {
			t.Fatalf("got %+v", finding)
		}
		waitGone(t, pid)
	})

	t.Run("hang at the start", func(t *testing.T) {
		add := control(t, "hang nvmlInit_v2")
		t.Setenv("DISPATCH_GPU_TIMEOUT", "50ms")
		wantFault(t, start(t, Options{Devices: cuda("0"), Health: "required"}).Fault(), "hangs: NVML gave no answer in 100ms")

		m := start(t, Options{Devices: cuda("0"), interval: time.Millisecond})
		if wantFault(t, m.Fault(), ""); m.Health() != Absent || m.Suspicion() == "" {
			t.Errorf("health is %s, with the suspicion %q", m.Health(), m.Suspicion())
		}
		add("hang nvmlInit_v2 0")
		eventually(t, "the first reading", func() bool { return m.Health() == OK })
	})

	t.Run("a slow answer is waited for", func(t *testing.T) {
		add := control(t)
		m := start(t, Options{Devices: cuda("0"), Health: "required", interval: time.Hour})
		pid := m.PID()
		add("hang nvmlDeviceGetMemoryInfo")
		m.options.timeout = 50 * time.Millisecond
		for range 2 {
			wantFault(t, m.Check(t.Context()), "")
		}
		if !strings.Contains(m.Suspicion(), "no answer in 50ms") || len(m.Findings()) != 1 {
			t.Errorf("the suspicion is %q, with %d findings", m.Suspicion(), len(m.Findings()))
		}
		m.options.timeout = time.Minute
		add("hang nvmlDeviceGetMemoryInfo 0")
		if wantFault(t, m.Check(t.Context()), ""); m.Suspicion() != "" || m.PID() != pid {
			t.Errorf("the suspicion is %q, and probe %d has become %d", m.Suspicion(), pid, m.PID())
		}
		add("0 xid 79")
		wantFault(t, m.Check(t.Context()), "Xid 79")
	})

	t.Run("Close ends a probe that hangs", func(t *testing.T) {
		control(t, "hang nvmlInit_v2")
		m := start(t, Options{Devices: cuda("0"), timeout: 50 * time.Millisecond})
		pid := m.PID()
		m.Close()
		waitGone(t, pid)
	})

	t.Run("crashes under running workers", func(t *testing.T) {
		add := control(t)
		m := start(t, Options{Devices: cuda("0"), Health: "required"})
		add("crash nvmlDeviceGetPowerUsage")
		if wantFault(t, m.Check(t.Context()), ""); !strings.Contains(m.Suspicion(), "keeps crashing") {
			t.Errorf("the suspicion is %q", m.Suspicion())
		}
		add("crash nvmlDeviceGetPowerUsage 0", "0 ecc 1")
		wantFault(t, m.Check(t.Context()), "ECC")
	})

	t.Run("signals are not the driver's fault", func(t *testing.T) {
		add := control(t)
		m := start(t, Options{Devices: cuda("0")})
		pid := m.PID()
		must(t, syscall.Kill(pid, syscall.SIGTERM))
		if wantFault(t, m.Check(t.Context()), ""); m.PID() != pid {
			t.Error("the save signal ended the probe")
		}
		must(t, syscall.Kill(pid, syscall.SIGKILL))
		waitGone(t, pid)
		if wantFault(t, m.Check(t.Context()), ""); m.Health() != OK || len(m.Findings()) > 0 {
			t.Errorf("health is %s, with %d findings", m.Health(), len(m.Findings()))
		}
		add("0 ecc 1")
		wantFault(t, m.Check(t.Context()), "ECC")
	})

	t.Run("Close ends the probe", func(t *testing.T) {
		control(t)
		m := start(t, Options{Devices: cuda("0")})
		pid := m.PID()
		m.Close()
		waitGone(t, pid)
	})

	t.Run("a restart waits for memory to drain", func(t *testing.T) {
		add := control(t, "0 used 70000")
		time.AfterFunc(300*time.Millisecond, func() { add("0 used 600") })
		m := start(t, Options{Devices: cuda("0"), Restart: true})
		if used := *m.Samples()[0].Memory; used != 600<<20 || len(m.Findings()) > 0 {
			t.Errorf("started with %v bytes in use, and %d findings", used, len(m.Findings()))
		}
	})

	t.Run("but not for memory that stays", func(t *testing.T) {
		control(t, "0 used 70000")
		m := start(t, Options{Devices: cuda("0"), Restart: true, drain: time.Hour})
		if finding := nextFinding(t, m); m.Health() != OK || !strings.Contains(finding.Message, "68.4 GiB in use") {
			t.Errorf("health is %s, with %+v", m.Health(), finding)
		}
	})

	t.Run("no driver", func(t *testing.T) {
		control(t, "init 9")
		if _, err := os.Stat(controlDevice); err == nil {
			wantFault(t, start(t, Options{Devices: cuda("0")}).Fault(), "cannot start")
			return
		}
		if m := start(t, Options{Devices: cuda("0"), Health: "optional"}); m.Health() != Absent {
			t.Errorf("health is %s", m.Health())
		}
		if _, err := Start(t.Context(), Options{Devices: cuda("0"), Health: "required"}); !errors.Is(err, ErrRequired) || !strings.Contains(err.Error(), "NVML") {
			t.Error(err)
		}
	})

	t.Run("required with no variable checks every GPU", func(t *testing.T) {
		control(t, "gpus 3")
		if m := start(t, Options{Devices: Visible(environment(), false), Health: "required"}); len(m.Samples()) != 3 {
			t.Errorf("got %+v", m.Samples())
		}
	})
}

func TestOldDriverLacksFunctions(t *testing.T) {
	compile(t, "-DOLD_DRIVER")
	control(t)
	if m := start(t, Options{Devices: cuda("0")}); m.Health() != OK || len(m.Findings()) > 0 {
		t.Errorf("health is %s, with %d findings", m.Health(), len(m.Findings()))
	}
}

func TestBinaryLoadsWithEagerBinding(t *testing.T) {
	cmd := exec.Command(os.Args[0], "-test.run=^$")
	cmd.Env = append(os.Environ(), "LD_BIND_NOW=1")
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v; after changing go-nvml's version, run go generate\n%s", err, output)
	}
}
