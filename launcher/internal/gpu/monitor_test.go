package gpu

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == ProbeCommand {
		fmt.Fprintln(os.Stderr, Serve(os.Args[2:]))
		os.Exit(1)
	}
	if len(os.Args) > 1 && os.Args[1] == "smi-probe" {
		fmt.Fprintln(os.Stderr, serve(smiDriver(os.Args[2:]), time.Second))
		os.Exit(1)
	}
	os.Exit(m.Run())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

const standIns = "../../../testdata/nvml"

// control makes a folder for the stand-ins' control file, and returns a function that adds to it.
func control(t *testing.T, lines ...string) (add func(...string)) {
	dir := t.TempDir()
	t.Setenv("NVML_STANDIN", dir)
	t.Setenv("SLURMD_NODENAME", "n1")
	text := ""
	add = func(lines ...string) {
		text += strings.Join(lines, "\n") + "\n"
		must(t, os.WriteFile(filepath.Join(dir, "next"), []byte(text), 0o600))
		must(t, os.Rename(filepath.Join(dir, "next"), filepath.Join(dir, "n1")))
	}
	add(lines...)
	return add
}

func cuda(ids string) Devices { return Visible(environment("CUDA_VISIBLE_DEVICES="+ids), false) }

func start(t *testing.T, options Options) *Monitor {
	t.Helper()
	m, err := Start(t.Context(), options)
	must(t, err)
	t.Cleanup(m.Close)
	return m
}

func wantFault(t *testing.T, fault *Finding, text string) {
	t.Helper()
	if (fault == nil) != (text == "") || fault != nil && !strings.Contains(fault.Message, text) {
		t.Fatalf("the fault is %+v, want %q", fault, text)
	}
}

func nextFinding(t *testing.T, m *Monitor) Finding {
	t.Helper()
	select {
	case finding := <-m.Findings():
		return finding
	case <-time.After(time.Minute):
		t.Fatal("no finding came")
		return Finding{}
	}
}

func eventually(t *testing.T, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !happened(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("still waiting for " + what)
		}
	}
}

func waitGone(t *testing.T, pid any) {
	t.Helper()
	eventually(t, fmt.Sprint("process ", pid, " to end"), func() bool {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%v/stat", pid))
		return err != nil || strings.Contains(string(stat), ") Z ")
	})
}

func TestNothingToCheck(t *testing.T) {
	amd := Visible(environment("ROCR_VISIBLE_DEVICES=0"), false)
	for _, tt := range []struct {
		devices      Devices
		health, want string // no want: an error
	}{
		{cuda("0"), "off", Off},
		{cuda(""), "optional", Absent},
		{Visible(environment(), false), "optional", Absent},
		{amd, "optional", Absent},
		{amd, "required", ""},
		{cuda(""), "required", ""},
	} {
		ran := filepath.Join(t.TempDir(), "ran")
		m, err := Start(t.Context(), Options{Devices: tt.devices, Health: tt.health, Restart: true, Probe: []string{"sh", "-c", "touch " + ran}})
		if tt.want == "" {
			if !errors.Is(err, ErrRequired) || !strings.Contains(err.Error(), "NVML") {
				t.Errorf("%+v: the error is %v", tt, err)
			}
			continue
		}
		must(t, err)
		wantFault(t, m.Check(t.Context()), "")
		m.Close()
		if _, err := os.Stat(ran); err == nil || m.Health() != tt.want || len(m.Findings()) > 0 {
			t.Errorf("%+v: health is %s, with %d findings; probe's trace: %v", tt, m.Health(), len(m.Findings()), err)
		}
	}
}

func TestAProbeThatCannotRunIsNotTheNodesFault(t *testing.T) {
	for _, probe := range [][]string{{"/no/such/program"}, {"sh", "-c", "echo unknown command >&2; exit 64"}} {
		m := start(t, Options{Devices: cuda("0"), Probe: probe})
		if finding := nextFinding(t, m); finding.Fault || m.Health() != Absent {
			t.Errorf("%q: health is %s, with %+v", probe, m.Health(), finding)
		}
	}
}

func TestStartGivesUpWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Start(ctx, Options{Devices: cuda("0"), Probe: []string{"sh", "-c", "cat"}}); !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
}

func TestRealGPU(t *testing.T) {
	devices := Visible(os.LookupEnv, true)
	if _, err := os.Stat("/dev/nvidiactl"); err != nil || devices.AMD || len(devices.IDs) == 0 {
		t.Skip("this machine has no NVIDIA GPU")
	}
	for name, probe := range map[string][]string{"this build": nil, "nvidia-smi": {self, "smi-probe"}} {
		t.Run(name, func(t *testing.T) {
			m := start(t, Options{Devices: devices, Health: "required", Probe: probe})
			wantFault(t, m.Check(t.Context()), "")
			if m.Health() != OK || len(m.Samples()) != len(devices.IDs) {
				t.Fatalf("health is %s, with samples %+v for %v", m.Health(), m.Samples(), devices.IDs)
			}
			for _, s := range m.Samples() {
				if s.Name == "" || s.Temperature == nil || *s.Temperature < 1 || *s.Temperature > 120 {
					t.Errorf("implausible sample: %+v", s)
				}
			}
		})
	}
}

func TestABadTimeoutIsNamed(t *testing.T) {
	t.Setenv("DISPATCH_GPU_TIMEOUT", "60")
	if finding := nextFinding(t, start(t, Options{})); finding.Fault || !strings.Contains(finding.Message, "using 30s") {
		t.Errorf("got %+v", finding)
	}
}
