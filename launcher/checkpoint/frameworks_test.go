package checkpoint

import (
	"strings"
	"testing"
	"time"

	"dispatch-slurm/launcher/launchfile"
	"dispatch-slurm/launcher/link"
)

type ruleCase struct {
	name   string
	change tree
	reason string // "" for a complete save
}

func testRule(t *testing.T, config launchfile.Checkpoint, folder string, whole tree, cases []ruleCase) {
	for _, tt := range append(cases, ruleCase{name: "whole"}) {
		t.Run(tt.name, func(t *testing.T) {
			r := newRoot(t, config)
			r.write(folder, whole.with(tt.change))
			entries, err := r.List(Request{WorldSize: 2})
			must(t, err)
			if len(entries) != 1 || !strings.Contains(entries[0].Reason, tt.reason) || (entries[0].Reason == "") != (tt.reason == "") {
				t.Errorf("got %+v, want the reason %q", entries, tt.reason)
			}
		})
	}
}

func TestHFRule(t *testing.T) {
	sharded := tree{"model.safetensors": gone, "model-1.safetensors": safetensors, "model-2.safetensors": safetensors,
		"model.safetensors.index.json": `{"weight_map": {"a": "model-1.safetensors", "b": "model-2.safetensors"}}`}
	bare := tree{"model.safetensors": gone, "optimizer.pt": gone}
	fsdp := bare.with(dcpSave().under("pytorch_model_fsdp_0"), dcpSave().under("optimizer_0"))
	zero := bare.with(tree{"scheduler.pt": gone, "latest": "global_step9", "zero_to_fp32.py": "#"}, tree{
		"mp_rank_00_model_states.pt":                     tensors,
		"bf16_zero_pp_rank_0_mp_rank_00_optim_states.pt": tensors, "bf16_zero_pp_rank_1_mp_rank_00_optim_states.pt": tensors,
	}.under("global_step9"))
	testRule(t, launchfile.Checkpoint{Framework: "hf"}, "checkpoint-10", hfSave(10, 2), []ruleCase{
		{"no state", tree{"trainer_state.json": gone}, "trainer_state.json is missing"},
		{"half a state", tree{"trainer_state.json": `{"global_step": 10, "log`}, "trainer_state.json is truncated"},
		{"another step's state", tree{"trainer_state.json": `{"global_step": 5}`}, "of step 5, not 10"},
		{"sentinel", tree{hfSentinel: "x"}, hfSentinel},
		{"half deleted", tree{"model.safetensors": gone}, "weights are missing"},
		{"torn weights", tree{"model.safetensors": safetensors[:len(safetensors)-1]}, "model.safetensors is truncated"},
		{"empty old weights", tree{"model.safetensors": gone, "pytorch_model.bin": ""}, "pytorch_model.bin is empty"},
		{"no optimizer", tree{"optimizer.pt": gone}, "optimizer.pt is missing"},
		{"torn optimizer", tree{"optimizer.pt": tensors[:100]}, "optimizer.pt is truncated"},
		{"interrupted optimizer", tree{"optimizer.pt": torchZip(1)}, "torch.save was interrupted"},
		{"zeroed optimizer", tree{"optimizer.pt": strings.Repeat("\x00", 100)}, "starts with zeros"},
		{"torch's old format", tree{"optimizer.pt": pickled("x")}, ""},
		{"no scheduler", tree{"scheduler.pt": gone}, "scheduler.pt is missing"},
		{"no first RNG", tree{"rng_state_0.pth": gone}, "rng_state_0.pth is missing"},
		{"no last RNG", tree{"rng_state_1.pth": gone}, "rng_state_1.pth is missing"},
		{"no RNG", tree{"rng_state_0.pth": gone, "rng_state_1.pth": gone}, "RNG state is missing"},
		{"empty RNG", tree{"rng_state_1.pth": ""}, "rng_state_1.pth is empty"},
		{"saved by three", tree{hfArgs: torchZip(2, "num_processes", 3)}, "rng_state_2.pth is missing"},
		{"left from a larger job", tree{hfArgs: torchZip(2, "num_processes", 2), "rng_state_3.pth": "PK"}, ""},
		{"shards", sharded, ""},
		{"a shard missing", sharded.with(tree{"model-2.safetensors": gone}), "model-2.safetensors is missing"},
		{"shards with no index", sharded.with(tree{"model.safetensors.index.json": gone}), "weights are missing"},
		{"adapter", tree{"model.safetensors": gone, "adapter_model.safetensors": safetensors}, ""},
		{"FSDP in full", bare.with(tree{"pytorch_model_fsdp.bin": tensors, "optimizer.bin": tensors}), ""},
		{"FSDP in shards", fsdp, ""},
		{"FSDP without an index", fsdp.with(tree{"optimizer_0/.metadata": gone}), "optimizer_0/.metadata is missing"},
		{"FSDP torn", fsdp.with(tree{"pytorch_model_fsdp_0/__1_0.distcp": "b"}), "pytorch_model_fsdp_0/__1_0.distcp is truncated"},
		{"DeepSpeed", zero, ""},
		{"DeepSpeed without latest", zero.with(tree{"latest": gone}), "latest is missing"},
		{"DeepSpeed without a rank", zero.with(tree{"global_step9/bf16_zero_pp_rank_1_mp_rank_00_optim_states.pt": gone}), "it has 1, for 2 ranks"},
		{"DeepSpeed without the model", zero.with(tree{"global_step9/mp_rank_00_model_states.pt": gone}), "model states are missing"},
	})
}

func TestDoubtRanks(t *testing.T) {
	for _, tt := range []struct {
		name                  string
		ranks, present, least int
		siblings              []int
		doubt                 bool
	}{
		{"as many as now", 4, 4, 0, nil, false},
		{"shrunk before this save", 4, 4, 0, []int{8}, false},
		{"shrunk since", 8, 4, 0, []int{8}, false},
		{"grown since", 4, 8, 0, []int{4, 4}, false},
		{"grown since, or torn", 4, 8, 0, nil, true},
		{"two torn alike", 3, 4, 0, []int{3, 4}, true},
		{"torn, and shrunk since", 7, 4, 0, []int{8}, true},
		{"nothing known", 3, 0, 0, nil, false},
		{"fewer than one node has", 3, 0, 4, nil, true},
		{"fewer than a sibling", 3, 0, 0, []int{4}, true},
	} {
		if why := doubtRanks(tt.ranks, tt.present, tt.least, tt.siblings); (why != "") != tt.doubt {
			t.Errorf("%s: got %q", tt.name, why)
		}
	}
}

func TestDCPRule(t *testing.T) {
	own := tree{".metadata": gone, "__0.metadata": dcpIndex, "__1.metadata": dcpIndex}
	testRule(t, launchfile.Checkpoint{Framework: "dcp"}, "step_10", dcpSave(), []ruleCase{
		{"no index", tree{".metadata": gone, ".metadata.tmp": dcpIndex}, ".metadata is missing"},
		{"torn index", tree{".metadata": dcpIndex[:30]}, ".metadata is truncated"},
		{"no shard", tree{"__1_0.distcp": gone}, "__1_0.distcp is missing"},
		{"torn shard", tree{"__1_0.distcp": "bbb"}, "__1_0.distcp is truncated"},
		{"an index for each rank", own, ""},
		{"but for one", own.with(tree{"__1.metadata": gone}), "__1.metadata is missing"},
	})
}

func TestDCPOverwritten(t *testing.T) {
	r := newRoot(t, launchfile.Checkpoint{Framework: "dcp"})
	r.write("step-1", dcpSave())
	r.write("step-2", dcpSave())
	r.write("tensorboard7", tree{"events": "x"})
	r.resolves(Request{}, "step-2")
	r.write("step-2", tree{"__0_0.distcp": "cccc"})
	r.resolves(Request{}, "step-1", "step-2: __0_0.distcp is newer than .metadata")
	_, err := r.Commit(r.at("step-2"), 0)
	must(t, err)
	r.resolves(Request{}, "step-2")
}

func lightningSave(step int) string {
	return torchZip(2, "global_step", step, "pytorch-lightning_version", "2", "optimizer_states")
}

func TestLightningRule(t *testing.T) {
	config := launchfile.Checkpoint{Framework: "lightning"}
	testRule(t, config, "lightning_logs/version_3/checkpoints", tree{"last.ckpt": lightningSave(5)}, []ruleCase{
		{"being copied", tree{"last.ckpt": lightningSave(5)[:200]}, "the file is truncated"},
		{"just created", tree{"last.ckpt": ""}, "the file is empty"},
		{"weights only", tree{"last.ckpt": torchZip(2, "pytorch-lightning_version")}, "save_weights_only"},
	})
	testRule(t, config, "last.ckpt", dcpSave().with(tree{"meta.pt": lightningSave(5)}), []ruleCase{
		{"FSDP unfinished", tree{"meta.pt": gone}, "meta.pt is missing"},
	})
}

func TestLightningOrder(t *testing.T) {
	r := newRoot(t, launchfile.Checkpoint{Framework: "lightning"})
	r.write(".", tree{"last.ckpt": lightningSave(30)})
	r.write(".", tree{"epoch=1-step=9.ckpt": lightningSave(9), "epoch=0-step=20.ckpt": lightningSave(20), ".lr_find.ckpt": ""})
	if got := r.resolves(Request{}, "last.ckpt"); got.Checkpoint.Step != 30 {
		t.Errorf("got %+v", got.Checkpoint)
	}
	r.write(".", tree{"last.ckpt": "PK"})
	r.resolves(Request{}, "epoch=0-step=20.ckpt", "last.ckpt: the file is truncated")
}

func TestLightningPassesOverBareWeights(t *testing.T) {
	const bare = "ema.ckpt: the file has only weights"
	for _, full := range []string{lightningSave(200), torchZip(2, "adam", "param_groups")} {
		r := newRoot(t, launchfile.Checkpoint{Framework: "lightning"})
		r.write(".", tree{"ema.ckpt": tensors})
		r.resolves(Request{}, "ema.ckpt") // there is nothing better, and now it is published
		r.clock = r.clock.Add(-time.Hour)
		r.write(".", tree{"full.ckpt": full})
		w := r.Watch(r.resolves(Request{}, "full.ckpt", bare))
		r.write(".", tree{"ema.ckpt": tensors})
		polls(t, w.Finish)
		_, err := r.Commit(r.at("ema.ckpt"), 0)
		must(t, err)
		r.resolves(Request{}, "ema.ckpt")
	}
}

func TestGenericRule(t *testing.T) {
	config := launchfile.Checkpoint{Framework: "generic", Complete: []string{"rank*.pt", "state-{step}.json", "DONE"}}
	testRule(t, config, "checkpoint-007", tree{"rank0.pt": tensors, "state-7.json": "{}", "DONE": "", "data.bin": ""}, []ruleCase{
		{"no marker", tree{"DONE": gone}, "DONE is missing"},
		{"no match", tree{"rank0.pt": gone}, "rank*.pt is missing"},
		{"torn JSON", tree{"state-7.json": "{"}, "state-7.json is truncated"},
		{"a torn file that is not listed", tree{"more/ema.pt": tensors[:50]}, "more/ema.pt is truncated"},
		{"DCP inside", dcpSave().under("dcp").with(tree{"dcp/__0_0.distcp": ""}), "dcp/__0_0.distcp is truncated"},
	})
	testRule(t, launchfile.Checkpoint{Framework: "generic", Pattern: "model_*_{step}.pt"}, ".", tree{"model_a_10.pt": tensors}, []ruleCase{
		{"torn", tree{"model_a_10.pt": tensors[:50]}, "truncated"},
	})
}

func TestGenericLatest(t *testing.T) {
	for _, latest := range []string{"20\n", "iter_0000020"} {
		config := launchfile.Checkpoint{Framework: "generic", Pattern: "iter_{step}", Latest: "latest.txt", ResumeArgs: []string{"--load", "{root}"}}
		r := newRoot(t, config)
		for _, name := range []string{"iter_0000010", "iter_0000020", "iter_0000030"} {
			r.write(name, tree{"model.pt": tensors})
		}
		r.stops(Request{}, "latest.txt is missing")
		r.write(".", tree{"latest.txt": latest})
		if got := r.resolves(Request{}, "iter_0000020", "iter_0000030: latest.txt still says"); strings.Join(got.Args, "|") != "--load|"+r.Root() {
			t.Errorf("got %q", got.Args)
		}
		r.write("iter_0000020", tree{"model.pt": "PK"})
		r.stops(Request{}, "the program will load what latest.txt names")
		r.config.ResumeArgs = []string{"--step={step}", "{name}"}
		if got := r.resolves(Request{}, "iter_0000010", "iter_0000030", "iter_0000020"); strings.Join(got.Args, "|") != "--step=10|iter_0000010" {
			t.Errorf("got %q", got.Args)
		}
	}
}

func TestASaveThatLatestNeverNamedStaysIncomplete(t *testing.T) {
	for _, watch := range []bool{false, true} {
		r := newRoot(t, launchfile.Checkpoint{Framework: "generic", Pattern: "iter_{step}", Latest: "latest"})
		r.write(".", tree{"iter_20/0.pt": tensors, "iter_20/1.pt": tensors, "latest": "20"})
		r.write(".", tree{"iter_23/0.pt": tensors, "iter_25/0.pt": tensors, "iter_27/0.pt": tensors})
		got := r.resolves(Request{ReadOnly: watch}, "iter_20", "iter_27", "iter_25", "iter_23: latest still says")
		if watch {
			r.Watch(got)
		}
		r.write(".", tree{"iter_30/0.pt": "PK", "latest": "30"})
		r.resolves(Request{}, "iter_20", "iter_30", "iter_27", "iter_25", "iter_23: it was left unfinished")
		r.write("iter_25", tree{"0.pt": tensors, "1.pt": tensors})
		r.resolves(Request{}, "iter_25", "iter_30", "iter_27")
		r.write(".", tree{"latest": "27"})
		r.resolves(Request{}, "iter_27", "iter_30")
	}
}

func TestASaveThatIsFinishedAfterALookIsUsable(t *testing.T) {
	for _, latest := range []string{"200", "300"} {
		r := newRoot(t, launchfile.Checkpoint{Framework: "generic", Complete: []string{"config.json"}, Latest: "latest"})
		r.write(".", tree{"checkpoint-100/config.json": "{}", "latest": "100"})
		r.write(".", tree{"checkpoint-150/config.json": "{}", "checkpoint-200/config.json": "{}"})
		r.resolves(Request{}, "checkpoint-100", "checkpoint-200: latest still says", "checkpoint-150")
		r.write(".", tree{"checkpoint-200/model.pt": tensors, "latest": latest})
		got := r.resolves(Request{}, "checkpoint-200")
		r.resolves(Request{Avoid: []link.Checkpoint{*got.Checkpoint}}, "checkpoint-100", "checkpoint-200", "checkpoint-150: it was left unfinished")
	}
}

func TestManual(t *testing.T) {
	r := newRoot(t, launchfile.Checkpoint{Framework: "manual"})
	commit := func(name, refusal string) {
		t.Helper()
		_, err := r.Commit(r.at(name), 0)
		if (err == nil) != (refusal == "") || err != nil && !strings.Contains(err.Error(), refusal) {
			t.Fatalf("commit %s: got %v, want %q", name, err, refusal)
		}
	}
	r.write("checkpoint-1", tree{"state": "a"})
	r.stops(Request{}, "never committed")
	commit("checkpoint-1", "")
	r.write("deep/it's 100%", tree{"state": "b"})
	r.resolves(Request{}, "checkpoint-1")
	commit("deep/it's 100%", "")
	r.write("deep/it's 100%", tree{"eval.json": "{}"})
	r.resolves(Request{}, "deep/it's 100%")
	r.write("deep/it's 100%", tree{"state": "c"})
	r.resolves(Request{}, "checkpoint-1", "deep/it's 100%: state has changed since it was committed")
	r.write(".", tree{"deep": gone, "torn/model.pt": tensors[:9]})
	r.resolves(Request{}, "checkpoint-1")
	commit("torn", "model.pt is truncated")
	commit("nothing", "does not exist")
	for _, outside := range []string{".", "..", ".dispatch"} {
		commit(outside, "not a save inside")
	}
	r.write(".dispatch/published", tree{"save=checkpoint-1.json": `{"version": 2}`})
	if _, err := r.Resolve(Request{}); err == nil || !strings.Contains(err.Error(), "newer dispatch") {
		t.Error(err)
	}
}

func TestBadConfiguration(t *testing.T) {
	for want, config := range map[string]launchfile.Checkpoint{
		"unknown checkpoint.framework": {Framework: "keras"},
		"inside checkpoint.root":       {Framework: "hf", Pattern: "../x"},
		"other than {step}":            {Framework: "hf", Pattern: "{epoch}-{step}"},
		"more than once":               {Framework: "hf", Pattern: "{step}/{step}"},
		"cannot tell":                  {Framework: "generic"},
		"names no file of a save":      {Framework: "generic", Complete: []string{"../latest"}},
		"is for framework generic":     {Framework: "hf", Latest: "latest"},
		"remove one":                   {Framework: "hf", ResumeFlag: "-r", ResumeArgs: []string{"{path}"}},
	} {
		config.Root = "run"
		if _, err := Open(config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", config, err, want)
		}
	}
}

func TestLightningWithDeepSpeedOverwrittenInPlace(t *testing.T) {
	const model, optimizer = "checkpoint/mp_rank_00_model_states.pt", "checkpoint/zero_pp_rank_1_mp_rank_00_optim_states.pt"
	r := newRoot(t, launchfile.Checkpoint{Framework: "lightning"})
	r.write("last.ckpt", tree{model: tensors, "checkpoint/zero_pp_rank_0_mp_rank_00_optim_states.pt": tensors, "latest": "checkpoint"})
	r.write("last.ckpt", tree{optimizer: tensors}) // a slow rank
	w := r.Watch(r.resolves(Request{}, "last.ckpt"))
	r.write("last.ckpt", tree{model: tensors})
	polls(t, w.Finish)
	r.stops(Request{}, "is newer than latest")
	_, err := r.Commit(r.at("last.ckpt"), 0)
	must(t, err)
	r.resolves(Request{}, "last.ckpt")
}
