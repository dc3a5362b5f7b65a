package container

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestEnrootName(t *testing.T) {
	for image, want := range map[string]string{
		"docker://nvcr.io/nvidia/pytorch:25.01": "nvcr.io#nvidia/pytorch:25.01",
		"localhost:5000/mine":                   "localhost:5000#mine",
		"docker://docker.io/library/python:3":   "library/python:3",
		"nvcr.io#nvidia/pytorch":                "nvcr.io#nvidia/pytorch",
		"pytorch/pytorch:2.5":                   "pytorch/pytorch:2.5",
		"python:3.12":                           "python:3.12",
		"dockerd://mine":                        "dockerd://mine",
		"./later.sqsh":                          "./later.sqsh",
	} {
		if got := enrootName(image); got != want {
			t.Errorf("%s: got %s, want %s", image, got, want)
		}
	}
}

func TestAContainerIsNamedWhereTheSiteRemovesIt(t *testing.T) {
	for _, tt := range []struct{ settings, args, want string }{
		{"container_scope=job", "", "--container-name=dispatch-7-serve:no_exec"},
		{"container_scope=job", "--container-name=mine", "--container-name=mine"},
		{"container_scope=job use_squashfuse=1", "", ""},
		{"", "", ""},
	} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "plugstack.conf"), []byte("required spank_pyxis.so "+tt.settings), 0o600); err != nil {
			t.Fatal(err)
		}
		var r Request
		r.Image, r.Args, r.Session.Env = "ubuntu", strings.Fields(tt.args), []string{"SLURM_JOB_ID=7", "SLURM_CONF=" + dir + "/slurm.conf"}
		wrapping, err := pyxis(r, nil)
		names := slices.DeleteFunc(ForStep(wrapping.Srun, "serve"), func(option string) bool { return !strings.Contains(option, "-name=") })
		if got := strings.Join(names, " "); err != nil || got != tt.want {
			t.Errorf("%+v: got %q, %v", tt, got, err)
		}
	}
}

func TestAVariableMayHoldSeveralMounts(t *testing.T) {
	r := Request{Binary: "/bin/dispatch"}
	r.Image, r.Runtime, r.Mounts = "ubuntu", "pyxis", []string{"{{env.MOUNTS}}"}
	r.Session.Dir, r.Session.Env = "/work", []string{"MOUNTS=/a:/b:ro,/c"}
	wrapping, err := Wrap(r)
	if got := strings.Join(wrapping.Srun, " "); err != nil || !strings.Contains(got, "/a:/b:ro,") || !strings.Contains(got, ",/c:/c,") {
		t.Errorf("got %q, %v", got, err)
	}
}
