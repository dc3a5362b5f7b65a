package gpu

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func startSMI(t *testing.T, ids string) *Monitor {
	dir, err := filepath.Abs(standIns)
	must(t, err)
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	return start(t, Options{Devices: cuda(ids), Health: "required", Probe: []string{self, "smi-probe"}, interval: time.Hour})
}

func TestSMI(t *testing.T) {
	for _, tt := range []struct{ ids, before, during, fault string }{
		{ids: "0,1", before: "0 ecc 2"},
		{ids: "1", before: "0 lost 1"},
		{ids: "0,1,2", fault: "GPU 2 is missing"},
		{ids: "0,1", before: "0 lost 1", fault: "GPU 0 is lost"},
		{ids: "GPU-n1-1", during: "1 lost 1", fault: "a GPU is lost (nvidia-smi: Unable to determine"},
		{ids: "0,1", during: "1 ecc 1", fault: "GPU 1 (GPU-n1-1) has new uncorrected ECC"},
		{ids: "0", during: "0 remap-failed 1", fault: "failed row remap"},
	} {
		t.Run(tt.ids+" "+tt.before+tt.during, func(t *testing.T) {
			add := control(t, tt.before)
			m := startSMI(t, tt.ids)
			add(tt.during)
			wantFault(t, m.Check(t.Context()), tt.fault)
		})
	}
}

func TestHangingSMIIsEnded(t *testing.T) {
	add := control(t)
	m := startSMI(t, "0")
	if s := m.Samples()[0]; s.MemoryTotal != 80<<30 || *s.Memory != 512<<20 || *s.Utilization != 90 || *s.Power != 250.5 || *s.Temperature != 61 {
		t.Errorf("got %+v", s)
	}
	add("hang nvidia-smi")
	go m.Check(t.Context())
	var pid []byte
	eventually(t, "nvidia-smi to hang", func() bool {
		pid, _ = os.ReadFile(filepath.Join(os.Getenv("NVML_STANDIN"), "hanging"))
		return len(pid) > 0
	})
	m.Close()
	waitGone(t, strings.TrimSpace(string(pid)))
}

func TestEachRunOfSMIIsTimedByItself(t *testing.T) {
	// The first reading has two seconds for each run, and its four runs take more than that together.
	t.Setenv("DISPATCH_GPU_TIMEOUT", "1s")
	control(t, "slow 0.55")
	m := startSMI(t, "0")
	if m.Health() != OK || len(m.Findings()) > 0 {
		t.Errorf("health is %s, with the fault %+v", m.Health(), m.Fault())
	}
}

func TestRequiredWithoutSMI(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	_, err := Start(t.Context(), Options{Devices: cuda("0"), Health: "required", Probe: []string{self, "smi-probe"}})
	if !errors.Is(err, ErrRequired) || !strings.Contains(err.Error(), "NVML") {
		t.Error(err)
	}
}

const migListing = "GPU 0: NVIDIA A100 (UUID: GPU-a)\n  MIG 2g.10gb     Device  0: (UUID: MIG-b)\n"

func TestSMIReadsMIGFromTheParent(t *testing.T) {
	for action, want := range map[string]string{"None": "", "[N/A]": "", "Reset": "reset"} {
		r := (&smi{ids: []string{"MIG-b"}, run: func(args ...string) (string, int, error) {
			switch {
			case args[0] == "-L":
				return migListing, 0, nil
			case strings.Contains(args[0], "ecc"):
				return "GPU-a, 4, [Insufficient Permissions], [Insufficient Permissions], [N/A], 55.1, 40\n", 0, nil
			case strings.Contains(args[0], "remapped"):
				return "GPU-a, [N/A], [N/A]\n", 0, nil
			}
			return "GPU-a, " + action + "\n", 0, nil
		}}).read()
		d := device{ID: "MIG-b", Parent: "GPU-a", ECC: new(uint64(4)), Recovery: want}
		d.Sample.UUID, d.Sample.Name, d.Sample.Power, d.Sample.Temperature = "MIG-b", "NVIDIA A100 MIG 2g.10gb", new(55.1), new(40.0)
		if diff := cmp.Diff(reading{Devices: []device{d}}, r); diff != "" {
			t.Error(diff)
		}
	}
}

func FuzzSMI(f *testing.F) {
	f.Add(migListing, "GPU-a, 4, 1, 1, 1, NaN, 40\n", 0)
	f.Fuzz(func(t *testing.T, listing, answer string, code int) {
		r := (&smi{ids: []string{"0", "MIG-b"}, run: func(args ...string) (string, int, error) {
			if args[0] == "-L" {
				return listing, code, nil
			}
			return answer, code, nil
		}}).read()
		if !r.troubled() && len(r.Devices) != 2 {
			t.Errorf("got %+v", r)
		}
	})
}
