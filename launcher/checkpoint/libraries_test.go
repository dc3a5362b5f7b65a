package checkpoint

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"dispatch-slurm/launcher/launchfile"
	"dispatch-slurm/launcher/link"
)

// The lists that stood in for these frameworks before they had rules. Job files still have them.
var (
	deepSpeedList = launchfile.Checkpoint{Framework: "generic", Pattern: "global_step{step}", Complete: []string{"*_model_states.pt"},
		Latest: "latest", ResumeArgs: []string{"--load_dir", "{root}", "--tag", "{name}"}}
	megatronList = launchfile.Checkpoint{Framework: "generic", Pattern: "iter_{step}", Latest: megatronTracker,
		ResumeArgs: []string{"--load", "{root}", "--ckpt-step", "{step}"}}
	orbaxList      = launchfile.Checkpoint{Framework: "generic", Pattern: "{step}", Complete: []string{orbaxMetadata}}
	accelerateList = launchfile.Checkpoint{Framework: "generic", Pattern: "*_{step}", Complete: []string{"optimizer.bin", "random_states_*.pkl"}}
)

func accelerateSave(ranks int) tree {
	files := tree{"model.safetensors": safetensors, "optimizer.bin": tensors, "scheduler.bin": tensors}
	for rank := range ranks {
		files[fmt.Sprintf("random_states_%d.pkl", rank)] = tensors
	}
	return files
}

func zeroSave(ranks int) tree {
	files := tree{"mp_rank_00_model_states.pt": tensors}
	for rank := range ranks {
		files[fmt.Sprintf("bf16_zero_pp_rank_%d_mp_rank_00_optim_states.pt", rank)] = tensors
	}
	return files
}

func orbaxSave() tree {
	return tree{
		orbaxMetadata:          `{"item_handlers": {"state": "orbax.checkpoint.StandardCheckpointHandler"}, "commit_timestamp_nsecs": 1798515035748408102}`,
		"state/_METADATA":      "{}",
		"state/d/a":            "node",
		"state/manifest.ocdbt": "m", "state/ocdbt.process_0/manifest.ocdbt": "m", "state/ocdbt.process_0/d/b": "data",
	}
}

// publishes requires the steps within the two polls that a save may need to settle.
func publishes(t *testing.T, w *Watcher, steps ...int64) {
	t.Helper()
	polls(t, w.Poll)
	polls(t, w.Poll, steps...)
}

func TestAccelerateRule(t *testing.T) {
	bare := tree{"model.safetensors": gone, "optimizer.bin": gone}
	testRule(t, launchfile.Checkpoint{Framework: "accelerate"}, "checkpoints/checkpoint_3", accelerateSave(2), []ruleCase{
		{"no weights", tree{"model.safetensors": gone}, "weights are missing"},
		{"a hook's weights", tree{"model.safetensors": gone, "unet/diffusion_pytorch_model.safetensors": safetensors}, ""},
		{"no optimizer", tree{"optimizer.bin": gone}, "optimizer.bin is missing"},
		{"empty optimizer", tree{"optimizer.bin": ""}, "optimizer.bin is empty"},
		{"no first RNG", tree{"random_states_0.pkl": gone}, "random_states_0.pkl is missing"},
		{"no last RNG", tree{"random_states_1.pkl": gone}, "random_states_1.pkl is missing"},
		{"empty RNG", tree{"random_states_1.pkl": ""}, "random_states_1.pkl is empty"},
		{"torn RNG", tree{"random_states_1.pkl": tensors[:100]}, "random_states_1.pkl is truncated"},
		{"torn object", tree{"custom_checkpoint_0.pkl": tensors[:100]}, "custom_checkpoint_0.pkl is truncated"},
		{"a plain pickle", tree{"notes.pkl": pickled("x")}, ""},
		{"FSDP", bare.with(dcpSave().under("pytorch_model_fsdp_0"), dcpSave().under("optimizer_0"), tree{"optimizer.bin": gone}), ""},
		{"FSDP torn", bare.with(dcpSave().under("pytorch_model_fsdp_0"), tree{"optimizer_0/__0_0.distcp": "a"}), "optimizer_0/.metadata is missing"},
		{"DeepSpeed", bare.with(zeroSave(2).under("pytorch_model")), ""},
		{"DeepSpeed without a rank", bare.with(zeroSave(1).under("pytorch_model")), "of 1 ranks"},
	})
}

func TestASaveWithoutARanksRandomStateIsSkipped(t *testing.T) {
	perRank := accelerateList
	perRank.Complete = []string{"optimizer.bin", "random_states_{rank}.pkl"}
	for name, config := range map[string]launchfile.Checkpoint{"accelerate": {Framework: "accelerate"}, "{rank}": perRank, "*": accelerateList} {
		for _, worldSize := range []int{0, 2} {
			t.Run(fmt.Sprint(name, worldSize), func(t *testing.T) {
				r, request := newRoot(t, config), Request{WorldSize: worldSize}
				w := r.Watch(r.resolves(request, ""))
				r.write("step_10", accelerateSave(2))
				publishes(t, w, 10)
				r.write("step_20", accelerateSave(1))
				for range 3 * restTime {
					polls(t, w.Poll)
				}
				r.resolves(request, "step_10", "step_20: random_states_1.pkl is missing")
				r.write("step_20", tree{"random_states_1.pkl": tensors})
				r.resolves(Request{WorldSize: 8}, "step_20")
			})
		}
	}
}

func TestAccelerateOnTheMainProcessAlone(t *testing.T) {
	r, request := newRoot(t, launchfile.Checkpoint{Framework: "accelerate"}), Request{WorldSize: 4}
	w := r.Watch(r.resolves(request, ""))
	r.write("checkpoint-10", accelerateSave(1))
	var published []link.Checkpoint
	for i := 0; len(published) == 0 && i < 3*restTime; i++ {
		update, err := w.Poll()
		must(t, err)
		if published = update.Published; len(published) > 0 && i < restTime {
			t.Fatalf("the other ranks were given %d polls", i)
		}
	}
	r.resolves(request, "checkpoint-10")
	r.write("checkpoint-20", accelerateSave(1))
	publishes(t, w, 20)
}

func TestAcceleratesCountMayStartAgain(t *testing.T) {
	r := newRoot(t, launchfile.Checkpoint{Framework: "accelerate"})
	for _, name := range []string{"checkpoint_7", "checkpoint_8", "checkpoint_0"} {
		r.write(name, accelerateSave(1).with(tree{"custom_checkpoint_0.pkl": tensors}))
	}
	r.write("samples_9", tree{"a.png": "x"})
	if got := r.resolves(Request{}, "checkpoint_0"); got.Checkpoint.Step != UnknownStep {
		t.Errorf("a count was taken for a step: %+v", got.Checkpoint)
	}
	r.write("checkpoint_1", accelerateSave(1))
	r.resolves(Request{}, "checkpoint_0", "checkpoint_1: custom_checkpoint_0.pkl is missing, though checkpoint_0 has it")
}

func TestAFolderOfWholeFilesFromTwoSaves(t *testing.T) {
	for name, c := range map[string]struct {
		config launchfile.Checkpoint
		files  tree
	}{
		"accelerate": {launchfile.Checkpoint{Framework: "accelerate"}, accelerateSave(2)},
		"deepspeed":  {launchfile.Checkpoint{Framework: "deepspeed"}, zeroSave(2)},
		"{rank}":     {launchfile.Checkpoint{Framework: "generic", Complete: []string{"{rank}.pt"}}, tree{"0.pt": tensors, "1.pt": tensors}},
	} {
		for old := range c.files {
			if old == "scheduler.bin" {
				continue // it lies between files that are checked
			}
			t.Run(name+"/"+old, func(t *testing.T) {
				c.config.Pattern = "last"
				r, request := newRoot(t, c.config), Request{WorldSize: 2}
				r.write("last", c.files)
				r.resolves(request, "last")
				others := c.files.with()
				delete(others, old)
				r.write("last", others)
				r.stops(request, "it was being saved again")
				r.write("last", c.files)
				r.resolves(request, "last")
			})
		}
	}
}

func TestRankInComplete(t *testing.T) {
	config := launchfile.Checkpoint{Framework: "generic", Complete: []string{"shard_{rank}_of_*.pt", "rank{rank}"}}
	whole := tree{"shard_000_of_2.pt": tensors, "shard_001_of_2.pt": tensors, "rank0/rng": "a", "rank1/rng": "b"}
	testRule(t, config, "checkpoint-1", whole, []ruleCase{
		{"none", tree{"rank0/rng": gone, "rank1/rng": gone}, "rank0 is missing"},
		{"a gap", tree{"shard_000_of_2.pt": gone}, "shard_0_of_*.pt is missing"},
		{"one set is short", tree{"rank1/rng": gone}, "rank1 is missing"},
		{"both are short", tree{"rank1/rng": gone, "shard_001_of_2.pt": gone}, "the job has 2 ranks"},
		{"torn", tree{"shard_001_of_2.pt": tensors[:50]}, "truncated"},
		{"no rank", tree{"ranks/99": "a", "shard_x_of_2.pt": tensors}, ""},
	})
}

// The saves in testdata/deepspeed are DeepSpeed 0.19.6's own: see testdata/deepspeed_saves.py.
func TestDeepSpeedsOwnSaves(t *testing.T) {
	for name, config := range map[string]launchfile.Checkpoint{"deepspeed": {Framework: "deepspeed"}, "list": deepSpeedList} {
		open := func(t *testing.T, stage string) *root {
			r := newRoot(t, config)
			must(t, os.CopyFS(r.Root(), os.DirFS(filepath.Join("testdata/deepspeed", stage))))
			return r
		}
		t.Run(name, func(t *testing.T) {
			open(t, "zero0").resolves(Request{WorldSize: 16}, "global_step2")
			for stage, torn := range map[string]string{"zero1": "optim", "zero3": "model"} {
				open(t, stage).resolves(Request{}, "global_step1", "global_step2: zero_pp_rank_1_mp_rank_00_"+torn+"_states.pt is truncated")
				entries, err := os.ReadDir(filepath.Join("testdata/deepspeed", stage, "global_step1"))
				must(t, err)
				// Nothing but the save itself says how many ranks there were.
				alone := func(missing ...string) *root {
					r := open(t, stage)
					r.write(".", tree{"global_step2": gone})
					for _, name := range missing {
						r.write("global_step1", tree{name: gone})
					}
					return r
				}
				alone().resolves(Request{WorldSize: 16}, "global_step1")
				for _, entry := range entries {
					alone(entry.Name()).stops(Request{}, "no usable checkpoint")
				}
				alone("zero_pp_rank_0_mp_rank_00_optim_states.pt", "zero_pp_rank_1_mp_rank_00_optim_states.pt").stops(Request{}, "lacks DeepSpeed's optimizer states")
				alone("zero_pp_rank_1_mp_rank_00_model_states.pt", "zero_pp_rank_1_mp_rank_00_optim_states.pt").stops(Request{}, "zero_pp_rank_1")
			}
		})
	}
}

func TestDeepSpeedRule(t *testing.T) {
	sized := func(data, model int) tree {
		return tree{"mp_rank_00_model_states.pt": torchZip(2, "param_shapes", []byte("]"), "dp_world_size", data, "mp_world_size", model)}
	}
	partitions := func(count int) tree {
		return tree{"bf16_zero_pp_rank_0_mp_rank_00_optim_states.pt": torchZip(2, "partition_count", count)}
	}
	testRule(t, launchfile.Checkpoint{Framework: "deepspeed"}, "global_step5", zeroSave(2), []ruleCase{
		{"no model", tree{"mp_rank_00_model_states.pt": gone}, "model states are missing"},
		{"a gap", tree{"bf16_zero_pp_rank_0_mp_rank_00_optim_states.pt": gone}, "optimizer states of zero_pp_rank_0"},
		{"no last rank", tree{"bf16_zero_pp_rank_1_mp_rank_00_optim_states.pt": gone}, "the job has 2 ranks"},
		{"half a model-parallel rank", tree{"mp_rank_01_model_states.pt": tensors}, "optimizer states of zero_pp_rank_0_mp_rank_01"},
		{"no model-parallel rank", sized(2, 2).with(partitions(2)), "it has 2, for 4 ranks"},
		{"only the first replica saves", sized(8, 1).with(partitions(2)), ""},
		{"torn layer", tree{"layer_01-model_00-model_states.pt": tensors[:90]}, "truncated"},
	})
}

func TestTrainerWhereOnlyTheFirstReplicaSaves(t *testing.T) {
	r := hfRoot(t)
	w := r.Watch(r.resolves(Request{WorldSize: 4}, ""))
	zero := zeroSave(2).with(tree{
		"mp_rank_00_model_states.pt":                     torchZip(2, "dp_world_size", 4, "mp_world_size", 1),
		"bf16_zero_pp_rank_0_mp_rank_00_optim_states.pt": torchZip(2, "partition_count", 2),
	})
	r.write("checkpoint-10", hfSave(10, 4).with(zero.under("global_step10"), tree{"latest": "global_step10"}))
	polls(t, w.Poll, 10)
}

func TestDeepSpeedsLatestDoesNotVouchForOtherRanks(t *testing.T) {
	for _, config := range []launchfile.Checkpoint{{Framework: "deepspeed"}, deepSpeedList} {
		r := newRoot(t, config)
		r.write("global_step1", zeroSave(4))
		r.write("global_step2", zeroSave(3).with(tree{"../latest": "global_step2"}))
		r.resolves(Request{}, "global_step1", "global_step2: it has DeepSpeed's states of 3 ranks, and an earlier save has 4")
		r.config.ResumeArgs = []string{"--load_dir", "{root}"}
		r.stops(Request{}, "the program will load what latest names")
	}
}

func TestOrbaxRule(t *testing.T) {
	uncommitted := tree{orbaxMetadata: `{"commit_timestamp_nsecs": null}`}
	testRule(t, launchfile.Checkpoint{Framework: "orbax"}, "checkpoint_00000100", orbaxSave(), []ruleCase{
		{"not committed", uncommitted, "never committed"},
		{"a commit file", uncommitted.with(tree{orbaxCommit: "ok"}), ""},
		{"no metadata", tree{orbaxMetadata: gone}, "_CHECKPOINT_METADATA is missing"},
		{"torn metadata", tree{orbaxMetadata: `{"commit_time`}, "truncated"},
		{"no manifest", tree{"state/manifest.ocdbt": gone}, "state/manifest.ocdbt is missing"},
		{"half a process", tree{"state/ocdbt.process_1/d/c": "data"}, "process_1/manifest.ocdbt is missing"},
		{"no tree", tree{"state/_METADATA": gone}, "state/_METADATA is missing"},
	})
}

func TestOrbaxAfterAFallback(t *testing.T) {
	for _, config := range []launchfile.Checkpoint{{Framework: "orbax"}, orbaxList} {
		r := newRoot(t, config)
		r.write("10", orbaxSave())
		r.write("20", orbaxSave())
		r.write("30.orbax-checkpoint-tmp-3", orbaxSave())
		r.write("eval_40", tree{"scores": "1"})
		first := r.resolves(Request{}, "20")
		second := r.resolves(Request{Avoid: []link.Checkpoint{*first.Checkpoint}}, "10", "20: earlier attempts")
		if len(first.Warnings) > 0 || len(second.Warnings) != 1 || !strings.Contains(second.Warnings[0], "saves nothing until training has passed step 20") {
			t.Errorf("the warnings are %q, and then %q", first.Warnings, second.Warnings)
		}
	}
}

func megatronTorchSave() tree {
	return tree{"mp_rank_00/model_optim_rng.pt": tensors, "mp_rank_00/distrib_optim.pt": tensors,
		"mp_rank_01/model_optim_rng.pt": tensors, "mp_rank_01/distrib_optim.pt": tensors}
}

func TestMegatronRule(t *testing.T) {
	config, tracker := launchfile.Checkpoint{Framework: "megatron"}, "../"+megatronTracker
	testRule(t, config, "iter_0000020", dcpSave().with(tree{megatronMetadata: "{}", tracker: "10"}), []ruleCase{
		{"not finalised", tree{".metadata": gone, megatronMetadata: gone}, ".metadata is missing"},
		{"no last file", tree{megatronMetadata: gone}, "metadata.json is missing"},
		{"plain DCP", tree{megatronMetadata: gone, tracker: "20"}, ""},
		{"torn shard", tree{"__1_0.distcp": "b"}, "truncated"},
	})
	testRule(t, config, "iter_0000020", megatronTorchSave().with(tree{tracker: "20\n"}), []ruleCase{
		{"not reached", tree{tracker: "10"}, `still says "10"`},
		{"no model", tree{"mp_rank_01/model_optim_rng.pt": gone}, "mp_rank_01/model_optim_rng.pt is missing"},
		{"torn", tree{"mp_rank_01/distrib_optim.pt": tensors[:80]}, "truncated"},
	})
}

func TestMegatronIsNotStartedOnATrackerThatMisleadsIt(t *testing.T) {
	for _, config := range []launchfile.Checkpoint{{Framework: "megatron", ResumeArgs: megatronList.ResumeArgs}, megatronList} {
		r := newRoot(t, config)
		r.write(".", tree{megatronTracker: ""})
		r.stops(Request{}, "would exit with code 0")
		r.write(".", tree{megatronTracker: "release", "release/mp_rank_00/model_optim_rng.pt": tensors})
		r.resolves(Request{}, "")

		r.write("iter_0000010", dcpSave().with(tree{megatronMetadata: "{}", "../" + megatronTracker: "10"}))
		if got := r.resolves(Request{}, "iter_0000010"); !slices.Equal(got.Args, []string{"--load", r.Root(), "--ckpt-step", "10"}) {
			t.Errorf("the arguments are %q", got.Args)
		}
		for _, text := range []string{"", "\x00\x00", "iter_10", "release"} {
			r.write(".", tree{megatronTracker: text})
			r.stops(Request{}, "to go on from iter_0000010, write 10 into it")
		}

		// Only in the torch format does a fallback mix two steps.
		r.write("iter_0000020", megatronTorchSave().with(tree{"../" + megatronTracker: "20"}))
		avoid := Request{Avoid: []link.Checkpoint{*r.resolves(Request{}, "iter_0000020").Checkpoint}}
		r.resolves(avoid, "iter_0000010", "iter_0000020")
		r.write("iter_0000030", megatronTorchSave().with(tree{"../" + megatronTracker: "30"}))
		r.stops(Request{Avoid: []link.Checkpoint{{Path: r.at("iter_0000030")}}}, "does not name step 20")
	}
}

func TestALastSaveOfTheModelAlone(t *testing.T) {
	index := func(key string) tree {
		return dcpSave().with(tree{".metadata": pickled(key, "relative_path", "__0_0.distcp", "offset", 0, "length", 4)})
	}
	r := newRoot(t, launchfile.Checkpoint{Framework: "dcp"})
	r.write("step-0", index("layers.0.weight"))
	r.resolves(Request{}, "step-0")
	r.write("step-500", index("optimizer.state.layers.0.weight.exp_avg"))
	r.write("step-1000", index("layers.0.weight"))
	r.resolves(Request{}, "step-500", "step-1000: it has only the model")
}

func TestNeMosSaves(t *testing.T) {
	const first, second = "gpt--val_loss=2.10-step=99-consumed_samples=800.0", "gpt--val_loss=1.90-step=199-consumed_samples=1600.0-last"
	files := dcpSave().with(tree{megatronMetadata: "{}"}).under("weights").with(tree{"context/io.json": "{}"})
	r := newRoot(t, launchfile.Checkpoint{Framework: "lightning"})
	w := r.Watch(r.resolves(Request{}, ""))
	r.write("checkpoints/"+first, files)
	r.write(".", tree{"sample-step=500.png": "x", "images-step=500/a.png": "x", "checkpoints/" + second + "-unfinished": ""})
	r.write("checkpoints/"+second, files)
	polls(t, w.Poll, 99)
	r.resolves(Request{}, "checkpoints/"+first, "checkpoints/"+second+": "+second+"-unfinished is beside it")
	r.write("checkpoints", tree{second + "-unfinished": gone})
	polls(t, w.Poll, 199)
}

func TestResolveAmongAThousandLooksAtFew(t *testing.T) {
	for framework, prefix := range map[string]string{"hf": "checkpoint-", "accelerate": "checkpoint_", "deepspeed": "global_step", "orbax": ""} {
		r := newRoot(t, launchfile.Checkpoint{Framework: framework})
		for step := range 999 {
			r.write(fmt.Sprint(prefix, step), tree{accelerateLast: ""})
		}
		r.write(prefix+"999", map[string]tree{"hf": hfSave(999, 1), "accelerate": accelerateSave(1), "deepspeed": zeroSave(1), "orbax": orbaxSave()}[framework])
		got := r.resolves(Request{ReadOnly: true}, prefix+"999")
		if loaded := slices.DeleteFunc(got.saves, func(s *save) bool { return !s.loaded }); len(loaded) > 10 {
			t.Errorf("%s: %d saves were opened", framework, len(loaded))
		}
	}
}

func BenchmarkResolveAmongAThousandCounted(b *testing.B) {
	r := newRoot(b, launchfile.Checkpoint{Framework: "accelerate"})
	r.clock = time.Now()
	for count := range 1000 {
		r.write(fmt.Sprint("checkpoint_", count), accelerateSave(8))
	}
	for b.Loop() {
		r.resolves(Request{WorldSize: 8, ReadOnly: true}, "checkpoint_999")
	}
}
