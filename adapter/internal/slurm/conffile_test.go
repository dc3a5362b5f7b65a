package slurm

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// siteWith writes configuration files, and returns the path of slurm.conf.
func siteWith(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return filepath.Join(dir, "slurm.conf")
}

func TestTracker(t *testing.T) {
	for _, tt := range []struct{ proctrack, cgroupConf, want string }{
		{"cgroup", "ConstrainCores=yes\nSignalChildrenProcesses=Yes # since May", CgroupAndChildren},
		{"cgroup", "Include more*", CgroupAndChildren},
		{"cgroup", "#SignalChildrenProcesses=yes", "cgroup"},
		{"cgroup", "SignalChildrenProcesses=no\nInclude cgroup.conf", "cgroup"},
		{"pgid", "SignalChildrenProcesses=yes", "pgid"},
	} {
		t.Setenv("SLURM_CONF", siteWith(t, map[string]string{"cgroup.conf": tt.cgroupConf, "more.conf": "signalchildrenprocesses=true"}))
		if got := (Config{Proctrack: tt.proctrack, Version: "24.11.5"}).Tracker(); got != tt.want {
			t.Errorf("%+v: got %s", tt, got)
		}
	}
}

func TestWhatASitesSettingsAddToAStep(t *testing.T) {
	const recent = "SLURM_JOB_START_TIME=1"
	for _, tt := range []struct{ conf, variable, want string }{
		{"SwitchType=switch/hpe_slingshot\nTaskPlugin=task/affinity", recent, "--network=no_vni SLURM_CPU_BIND=none"},
		{"SwitchType=switch/hpe_slingshot\nTaskPlugin=task/none", "", ""},
		{"SwitchType=switch/none", recent, "SLURM_CPU_BIND=none"},
	} {
		env := []string{"SLURM_CONF=" + siteWith(t, map[string]string{"slurm.conf": tt.conf}), tt.variable}
		if got := strings.Join(append(WithoutFabric(env), Unbound(env)...), " "); got != tt.want {
			t.Errorf("%+v: got %q", tt, got)
		}
	}
}

func TestPassingFaultsAreNoRefusals(t *testing.T) {
	for _, words := range []string{
		"Rate limit exceeded, please retry later", "Controller is in standby mode, try a different controller",
		"Slurm backup controller in standby mode", "Connection forced closed by quiesce timeout",
	} {
		_, _, err := execute(t.Context(), nil, "sh", "-c", `echo "sbatch: error: $0" >&2; exit 1`, words)
		if err == nil || !strings.HasPrefix(err.Error(), ErrUnreachable.Error()) {
			t.Errorf("%s: got %v", words, err)
		}
	}
}
