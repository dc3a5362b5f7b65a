package checkpoint

import (
	"strings"
	"testing"

	"dispatch-slurm/launcher/launchfile"
	"dispatch-slurm/launcher/link"
)

func TestTheLatestSaveIsChosen(t *testing.T) {
	for _, tt := range []struct {
		framework, pattern string
		written            string // in this order
		want               string
		step               int64
		warning            string
	}{
		{"dcp", "", "step100-loss2.91 step200-loss1.40 step300-loss1.07", "step300-loss1.07", 300, ""},
		{"dcp", "", "step_900_epoch_0 step_1000_epoch_1", "step_1000_epoch_1", 1000, ""},
		{"dcp", "", "step_900_epoch_0 step_100_epoch_1", "step_100_epoch_1", 100, ""},
		{"dcp", "", "100-loss2.91 200-loss1.40", "200-loss1.40", UnknownStep, ""},
		{"dcp", "", "slot1 slot0", "slot0", UnknownStep, ""},
		{"dcp", "", "ckpt_7b_90 ckpt_7b_100", "ckpt_7b_100", 100, ""},
		{"dcp", "", "maxstep9_ckpt_1 maxstep9_ckpt_2", "maxstep9_ckpt_2", 2, ""},
		{"dcp", "", "100 90", "100", 100, "90 was written later"},
		{"dcp", "", "loss1.4-step200 loss2.9-step100", "loss1.4-step200", 200, "was written later"},
		{"dcp", "", "step_500 best_step_300", "step_500", 500, "was written later"},
		{"dcp", "", "pretrain_500 tune_100", "pretrain_500", 500, "tune_100 was written later"},
		{"dcp", "", "step_9000 step_10000 export_step_2000", "step_10000", 10000, "export_step_2000 was written later"},
		{"dcp", "", "epoch0_iter900_2000 epoch0_iter100_3000", "epoch0_iter100_3000", 3000, ""},
		{"dcp", "", "step_100 step_200_1", "step_200_1", 200, ""},
		{"dcp", "", "iter100_total3000 iter900_total2000", "iter900_total2000", 900, "iter100_total3000 ends in a higher number"},
		{"manual", "", "job12/step_9000 ema_step_500", "job12/step_9000", 9000, "ema_step_500 was written later"},
		{"manual", "", "stage1_step_500 stage2_step_100 ema_step_50", "stage2_step_100", 100, "has a higher step"},
		{"dcp", "*_{step}", "pretrain_500 tune_100", "pretrain_500", 500, "tune_100 was written later"},
		{"manual", "", "epoch_0_step_500 epoch_1_step_100 epoch_2_step_200", "epoch_2_step_200", 200, ""},
		{"manual", "", "epoch_0/step_500 epoch_1/step_100", "epoch_1/step_100", 100, ""},
		{"manual", "", "epoch_1_step_1000 epoch_0_step_500", "epoch_1_step_1000", 1000, "was written later"},
		{"manual", "", "stage1_step_500 stage2_step_100", "stage2_step_100", 100, "has a higher step"},
		{"manual", "", "checkpoint-20 checkpoint-10", "checkpoint-20", 20, "was written later"},
	} {
		t.Run(tt.written, func(t *testing.T) {
			r := newRoot(t, launchfile.Checkpoint{Framework: tt.framework, Pattern: tt.pattern})
			w := r.Watch(r.resolves(Request{}, ""))
			for name := range strings.FieldsSeq(tt.written) {
				r.write(name, dcpSave())
				_, err := r.Commit(r.at(name), 0)
				must(t, err)
			}
			got := r.resolves(Request{}, tt.want)
			warnings := strings.Join(got.Warnings, "\n")
			if got.Checkpoint.Step != tt.step || !strings.Contains(warnings, tt.warning) || (warnings == "") != (tt.warning == "") {
				t.Errorf("got step %d and the warnings %q", got.Checkpoint.Step, warnings)
			}
			update, err := w.Finish()
			if must(t, err); update.Published[len(update.Published)-1] != *got.Checkpoint {
				t.Errorf("the watcher's order is %v", update.Published)
			}
		})
	}
}

func TestAFallbackIsNoDisorder(t *testing.T) {
	r := hfRoot(t)
	r.write("checkpoint-20", hfSave(20, 1))
	r.write("checkpoint-30", hfSave(30, 1))
	request := Request{Avoid: []link.Checkpoint{*r.resolves(Request{}, "checkpoint-30").Checkpoint}}
	r.write("checkpoint-10", hfSave(10, 1))
	if warnings := r.resolves(request, "checkpoint-20", "checkpoint-30").Warnings; len(warnings) != 0 {
		t.Errorf("got %q", warnings)
	}
}

func TestAnAddedFileDoesNotMakeASaveNewer(t *testing.T) {
	for _, config := range []launchfile.Checkpoint{{Framework: "manual"}, {Framework: "generic", Pattern: "epoch_*", Complete: []string{"w"}}} {
		r := newRoot(t, config)
		for _, name := range []string{"epoch_1", "epoch_2"} {
			r.write(name, tree{"w": "a"})
			_, err := r.Commit(r.at(name), 0)
			must(t, err)
		}
		first := r.resolves(Request{}, "epoch_2")
		w := r.Watch(first)
		for range 2 {
			r.write("epoch_2", tree{"eval.json": "{}"})
			r.write("epoch_1", tree{"eval.json": "{}"})
			polls(t, w.Finish)
			if got := r.resolves(Request{}, "epoch_2"); *got.Checkpoint != *first.Checkpoint || len(got.Warnings) != 0 {
				t.Errorf("%s: got %v and %q, want %v", config.Framework, got.Checkpoint, got.Warnings, first.Checkpoint)
			}
			r.resolves(Request{Avoid: []link.Checkpoint{*first.Checkpoint}}, "epoch_1", "epoch_2: earlier attempts")
		}
	}
}
