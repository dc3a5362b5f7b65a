package remote

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"dispatch-slurm/adapter/internal/job/jobfile"
	"dispatch-slurm/adapter/internal/run/snapshot"
)

func TestCodeIsSentByTheRulesOfASnapshot(t *testing.T) {
	p := newPair(t)
	p.write(p.laptop, ".gitignore=data", "data/x=1", "env/pyvenv.cfg=", "__pycache__/a.pyc=", "out/deep/.gitkeep=", "a $(b).py=1", "lib/c.py=2",
		"near=>"+filepath.Join(p.laptop, "lib/c.py"), "scratch=>/scratch/me")
	p.says(p.send(uncut), "sending 4 files")
	p.has(p.cluster, ".gitignore=data", "a $(b).py=1", "lib/c.py=2", "near=>lib/c.py", "out/deep/.gitkeep=", "scratch=>/scratch/me")
	p.says(p.send(uncut), "")

	check(t, os.Chmod(filepath.Join(p.laptop, "a $(b).py"), 0o755))
	p.write(p.laptop, "near", "lib=now a file", "scratch", "scratch/d.py=3")
	p.says(p.send(uncut), "sending 3 files")
	p.has(p.cluster, ".gitignore=data", "a $(b).py=1", "lib=now a file", "out/deep/.gitkeep=", "scratch/d.py=3")
	if mode := look(p.cluster, "a $(b).py").Mode; mode&0o100 == 0 {
		t.Errorf("the program has the mode %v", mode)
	}
}

func TestSendingSparesWhatTheClusterHas(t *testing.T) {
	for name, c := range map[string]struct {
		// The laptop has sent lib/a=sent. The three lists are written in this order.
		before, cluster, after []string
		told                   string
		left                   []string
	}{
		"an output beside code that is removed": {nil, []string{"lib/out=job"}, []string{"lib"}, "", []string{"lib/out=job"}},
		"code that a job has changed":           {nil, []string{"lib/a=job"}, nil, "its own lib/a", []string{"lib/a=job"}},
		"the same, removed on the laptop":       {nil, []string{"lib/a=job"}, []string{"lib/a"}, "", []string{"lib/a=job"}},
		"the same, edited on the laptop":        {[]string{"lib/a=edit"}, []string{"lib/a=job"}, nil, "error: sending would overwrite", []string{"lib/a=job"}},
		"an older file with an output's name":   {[]string{"out=old"}, []string{"out=job"}, nil, "its own out", []string{"lib/a=sent", "out=job"}},
		"a newer file with an output's name":    {nil, []string{"out=job"}, []string{"out=new"}, "error: sending would overwrite", []string{"lib/a=sent", "out=job"}},
		"a file in the place of outputs":        {nil, []string{"lib/out=job"}, []string{"lib=new"}, "error: sending would overwrite", []string{"lib/out=job"}},
		"a link in a folder's place":            {nil, []string{"lib=>/scratch"}, []string{"lib/b=new"}, "its own lib", []string{"lib=>/scratch"}},
		"code that was purged":                  {nil, []string{"lib"}, nil, "sending 1 file", []string{"lib/a=sent"}},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPair(t)
			p.write(p.laptop, "lib/a=sent")
			p.says(p.send(uncut), "sending")
			p.write(p.laptop, c.before...)
			p.write(p.cluster, c.cluster...)
			p.write(p.laptop, c.after...)
			p.says(p.send(uncut), c.told)
			p.has(p.cluster, c.left...)
		})
	}
}

func TestATransferThatIsCutShortGoesOn(t *testing.T) {
	p := newPair(t)
	large := strings.Repeat("x", 3*chunkSize)
	p.write(p.laptop, "a=1", "b=1", "c="+large, "d=1")
	p.says(p.send(2*chunkSize), "error: "+errLost.Error())
	p.has(p.cluster, "a=1", "b=1")
	p.write(p.laptop, "a=2") // what has arrived counts as sent, and not as the cluster's own
	p.says(p.send(uncut), "sending 3 files")
	p.has(p.cluster, "a=2", "b=1", "c="+large, "d=1")
}

func TestASnapshotCopiesOnlyWhatWasSent(t *testing.T) {
	p := newPair(t)
	p.write(p.laptop, "train.py=1")
	p.write(p.cluster, "model.pt="+strings.Repeat("x", 1000))
	p.says(p.send(uncut), "sending")
	listing, err := snapshot.List(t.Context(), p.cluster, 100, nil)
	check(t, err)
	copied, err := listing.Take(t.Context(), t.TempDir(), func(int64) {})
	check(t, err)
	p.write(p.laptop, "train.py=2")
	p.says(p.send(uncut), "sending")
	p.has(copied.Dir(), "model.pt=>"+p.cluster+"/model.pt", "train.py=1")
}

// The laptop can list no glob of the cluster's, and knows none of its vars.
func TestCheckpointsAndImagesAreNotSent(t *testing.T) {
	const rest = "container: {image: a.sif}\nsweep: {f: {files: /data/*.txt}}\n"
	for _, text := range []string{
		"command: [train, '{{f}}', '{{site}}']\ncheckpoint: {root: saves, framework: hf}\n",
		"launch: {train: {command: [train, '{{f}}', '{{site}}']}, checkpoint: {root: saves, framework: hf}}\n",
	} {
		p := newPair(t)
		p.write(p.laptop, "job.yaml="+text+rest, "saves/checkpoint-1/w=1", "a.sif=1")
		outline, err := jobfile.LoadOutline(p.laptop+"/job.yaml", jobfile.Options{})
		check(t, err)
		if got := outline.Unsent; !slices.Equal(got, []string{p.laptop + "/saves", p.laptop + "/a.sif"}) {
			t.Errorf("%s leaves out %q", text, got)
		}
	}
}

func TestAHomeIsNotSent(t *testing.T) {
	p := newPair(t)
	t.Setenv("HOME", p.laptop)
	p.says(p.send(uncut), "error: workdir is")
}

func TestProjectFolder(t *testing.T) {
	t.Setenv("HOME", "/home/me")
	t.Setenv("SCRATCH", "/scratch/me")
	for remoteDir, want := range map[string]string{
		"": "/home/me/dispatch-projects/p-1", "work": "/home/me/work", "~/a b/": "/home/me/a b", "{{env.SCRATCH}}/{{project}}": "/scratch/me/p-1",
		"$SCRATCH/x": "", "{{projet}}": "", "{{env.DISPATCH_UNSET}}/x": "",
	} {
		if got, err := projectFolder(remoteDir, "p-1"); got != want || (err != nil) != (want == "") {
			t.Errorf("%q gives %q, %v; want %q", remoteDir, got, err, want)
		}
	}
	if projectName("/a/train") == projectName("/b/train") {
		t.Error("two projects share a folder")
	}
}

func TestStoredRecordsOpen(t *testing.T) {
	const stored = "../../../testdata/records/remote"
	sent, err := snapshot.ReadSent(stored + "/cluster")
	check(t, err)
	if len(sent.Files) != 3 || !sent.Files[0].Mode.IsDir() || sent.Files[1].Size != 12 || sent.Files[2].Link != "lib/a.py" || len(sent.Arriving) != 1 || !sent.Dirty {
		t.Errorf("the cluster's record opens as %+v", sent)
	}
	t.Setenv("DISPATCH_HOME", stored+"/laptop")
	p, err := holdProject("train-9612cd", t.Logf)
	check(t, err)
	defer p.release()
	if p.Workdir != "/Users/me/train" || p.MaxBytes != 1<<30 || len(p.Unsent) != 1 || p.Pulled["out/loss.csv"].Size != 40 {
		t.Errorf("the laptop's record opens as %+v", p)
	}
	// Under another name, the project would lose its checkpoints.
	if name := projectName(p.Workdir); name != "train-9612cd" {
		t.Errorf("the project is now called %s", name)
	}
}
