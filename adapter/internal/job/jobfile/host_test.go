package jobfile

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"dispatch-slurm/adapter/internal/job/plan"
)

// onMachine moves the test to a folder with these files, given as names and contents. Its profiles are dispatch/config.yaml.
func onMachine(t *testing.T, files ...string) string {
	t.Helper()
	dir := t.TempDir()
	for i := 0; i < len(files); i += 2 {
		path := filepath.Join(dir, files[i])
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			t.Fatal(err)
		} else if err := os.WriteFile(path, []byte(files[i+1]), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	t.Chdir(dir)
	t.Setenv("XDG_CONFIG_HOME", dir)
	return dir
}

func TestFindTarget(t *testing.T) {
	const several = "default: a\nprofiles:\n  a: {host: alpha, remoteDir: '/s/{{project}}', vars: {secret: A}}\n  b: {host: beta}\n  here: {}\n"
	for _, c := range []struct {
		config  string
		host    *string
		profile string
		want    string
	}{
		{several, nil, "", "alpha with a in /s/{{project}}"},
		{several, nil, "b", "beta with b in "},
		{several, nil, "here", ""},
		{several, new("beta"), "", "beta with b in "},
		{several, new("gamma"), "", "gamma"},
		{several, new("beta"), "a", "beta"},
		{several, new("alpha"), "theirs", "alpha"},
		{"host: alpha\nremoteDir: w\n", nil, "theirs", "alpha with  in w"},
		{"\ufeffhost: alpha\r\n", nil, "", "alpha with  in "},
		{"vars: [\n", nil, "", ""}, // status and cancel need no profile
		{"host: alpha\nvars: [\n", nil, "", "error"},
	} {
		onMachine(t, "dispatch/config.yaml", c.config)
		target, err := FindTarget(c.host, c.profile)
		got := target.Host
		if err != nil {
			got = "error"
		} else if p := target.Profile; p != nil {
			got += fmt.Sprintf(" with %s in %s", p.Name, target.RemoteDir)
			if strings.Contains(p.Text, "secret") != (p.Name == "a") {
				t.Errorf("%s is sent %q", target.Host, p.Text)
			}
		}
		if got != c.want {
			t.Errorf("%q with the profile %q: got %q, want %q", c.config, c.profile, got, c.want)
		}
	}
}

// viaLaptop reads jobs/job.yaml on a laptop, and then on a cluster that has data/1.txt in the project's folder.
func viaLaptop(t *testing.T, text string) (outline *Outline, job *plan.Job, folder string, err error) {
	t.Helper()
	laptop := onMachine(t, "jobs/job.yaml", text, "jobs/launch.yaml", "train: {command: [python, from-laptop.py]}\n",
		"dispatch/config.yaml", "default: d\nprofiles:\n  d: {host: delta, resources: {account: mine}, container: {runtime: pyxis}}\n")
	target, err := FindTarget(nil, "")
	if err != nil {
		t.Fatal(err)
	}
	sent := plan.Sent{Profile: target.Profile}
	if outline, err = LoadOutline("jobs/job.yaml", Options{Sent: sent}); err != nil {
		t.Fatal(err)
	}
	folder = onMachine(t, "data/1.txt", "", "dispatch/config.yaml", "resources: {account: site, partition: gpu}\nvars: {tmp: /tmp, near: data}\n")
	if sent.Job = (&plan.SentJob{Workdir: outline.Written}); outline.Workdir != "" {
		sent.Job.Project, sent.Job.Folder = "p-1", folder
	}
	outline.Workdir = strings.Replace(outline.Workdir, laptop, "LAPTOP", 1)
	job, err = Load("jobs/job.yaml", Options{Profile: "d", Sent: sent, Files: outline.Files})
	return outline, job, folder, err
}

func TestALaptopsJobIsReadOnTheCluster(t *testing.T) {
	outline, job, folder, err := viaLaptop(t, "workdir: ..\nsweep: {f: {files: 'data/*.txt'}}\nenv: {F: '{{f}}'}\n")
	if err != nil {
		t.Fatal(err)
	}
	stage := job.Stages[0]
	account, _ := stage.Options.Get("account")
	partition, _ := stage.Options.Get("partition")
	got := fmt.Sprintln(outline.Workdir, outline.MaxBytes, stage.Work.Workdir == folder, job.Snapshot != nil, account, partition,
		stage.Work.Sweep[0].Chunks, strings.Contains(stage.Work.Launch, "from-laptop"))
	if want := "LAPTOP 1073741824 true true mine gpu [[data/1.txt]] true\n"; got != want {
		t.Errorf("got %swant %s", got, want)
	}
}

func TestWhichWorkdirIsSent(t *testing.T) {
	for text, want := range map[string]string{
		"":                    "sends LAPTOP/jobs, snapshot true",
		"workdir: /tmp":       "sends , snapshot false",
		"workdir: '{{tmp}}'":  "sends , snapshot false",
		"workdir: '{{near}}'": "no var of the cluster's profile",
		"workdir: ../data":    "is no folder on the machine that you submit from",
		"stages: [{name: a}, {name: b, workdir: ..}]": "set it at the top only",
	} {
		outline, job, _, err := viaLaptop(t, "command: 'true'\n"+text)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprintf("sends %s, snapshot %t", outline.Workdir, job.Snapshot != nil)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}
