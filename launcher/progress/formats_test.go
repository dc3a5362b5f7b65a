package progress

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
)

func describePosition(p Position) string {
	text := fmt.Sprint(p.Step)
	if p.Total > 0 {
		text += fmt.Sprintf("/%d", p.Total)
	}
	if p.Epoch != nil {
		text += fmt.Sprintf(" of epoch %d", *p.Epoch)
	}
	return text
}

func describeMetrics(metrics map[string]Value) (text string) {
	for _, name := range slices.Sorted(maps.Keys(metrics)) {
		text += fmt.Sprintf(" %s=%v", name, metrics[name])
	}
	return text
}

func describe(r Reading) string {
	text := ""
	if r.Counter != NoCounter {
		text = []string{"", "side", "epoch", "bar", "batch", "step"}[r.Counter] + " " + describePosition(r.Position)
	}
	return strings.TrimSpace(text + describeMetrics(r.Metrics))
}

func TestFormats(t *testing.T) {
	const megatron = " [2026-01-05 10:00:01] iteration      201/  250000 | consumed samples:       205824 | elapsed time per iteration (ms): 1391.4 | " +
		"learning rate: 1.507E-05 | global batch size:  1024 | %sloss scale: 1.0 | grad norm: 0.811 | number of skipped iterations:   0 | number of nan iterations:   %d |"
	for _, c := range [][2]string{
		{"step 12 loss 0.3", "step 12 loss=0.3"},
		{"step 12", "step 12"},
		{"[3] Step: 1,200/10,000 | Loss: 1.5e-3 | lr 0.1", "step 1200/10000 loss=0.0015"},
		{"INFO:__main__:step=7 loss=-2.", "step 7 loss=-2"},
		{"rank 0 step 5 of 9, loss tensor(0.25, grad_fn=<MseLossBackward0>)", "step 5/9 loss=0.25"},
		{"step 12 loss nan", "step 12 loss=NaN"},
		{"step 12 loss: -inf", "step 12 loss=-Inf"},
		{"iter 10: loss 3.2, time 10.5ms, mfu 30%", "step 10 loss=3.2"},
		{"step 250: train loss 1.9, val loss 2.0", "step 250 loss=1.9 val_loss=2"},
		{"Epoch [2/10], Step [100/600], Loss: 0.3", "step 100/600 of epoch 2 loss=0.3"},
		{"Epoch: [3][ 100/5005]\tTime  0.3 ( 0.4)\tLoss 1.2e+00 (1.3e+00)", "batch 100/5005 of epoch 3 loss=1.2"},
		{"epoch 3 loss 0.5", "epoch 3 loss=0.5"},
		{"[eval] step 5 loss 0.4", "side 5 eval_loss=0.4"},
		{"Test set: Average loss: 0.05, Accuracy: 9800/10000", "test_loss=0.05"},
		{`{"loss": 0.5, "step": 3, "total_steps": 10, "time": 1.5}`, "step 3/10 loss=0.5"},
		{`{"step":3,"train/loss":NaN,"val/loss":Infinity}`, "step 3 loss=NaN val_loss=+Inf"},
		{`{"step": 3, "loss": null}`, "step 3"},
		{"{'loss': 4.1, 'grad_norm': 1.2, 'learning_rate': 0.001, 'epoch': 0.01}", "loss=4.1"},
		{"{'loss': '4.1', 'grad_norm': 'inf', 'learning_rate': '0.001', 'epoch': '1'}", "loss=4.1"},
		{"{'loss': 0.0, 'grad_norm': nan, 'learning_rate': 0.001, 'epoch': 0.5}", "loss=NaN"},
		{"{'loss': 0.0, 'grad_norm': 0.0, 'learning_rate': 0.001, 'epoch': 0.5}", "loss=0"},
		{"{'eval_loss': 3.9, 'eval_runtime': 0.1, 'eval_steps_per_second': 9.1, 'epoch': 1}", "eval_loss=3.9"},
		{"{'train_runtime': 4.5, 'train_steps_per_second': 8.8, 'train_loss': 4.15, 'epoch': 1}", ""},
		{" 25%|██▌       | 10/40 [00:01<00:03,  9.50it/s]", "bar 10/40"},
		{"0:  25%|##5       | 10/40 [00:01<00:03,  9.50it/s, loss=0.3]", "bar 10/40 loss=0.3"},
		{" 25%|██▌       | 10/40 [00:01<00:03,  9.50it/s]\x1b[A", "side 10/40"},
		{" 25%|██▌       | 10/40 [00:01<00:03,  9.50it/s]step 11 loss 2", "step 11 loss=2"},
		{"12it [00:01,  9.50it/s, loss=0.3]", "bar 12 loss=0.3"},
		{"Epoch 3:  45%|████▌     | 9/20 [00:01<00:01,  8.50it/s, v_num=0, train_loss=0.300]", "bar 9/20 of epoch 3 loss=0.3"},
		{"Epoch 0: |          | 12/? [00:01<00:00,  9.00it/s, v_num=0]", "bar 12 of epoch 0"},
		{"Validation DataLoader 0:  50%|█████     | 1/2 [00:00<00:00, 99.00it/s]", "side 1/2"},
		{"Loading checkpoint shards:  50%|█████     | 1/2 [00:03<00:03,  3.00s/it]", "side 1/2"},
		{"Generating train split: 100%|██████████| 50/50 [00:00<00:00, 900.00 examples/s]", "side 50/50"},
		{fmt.Sprintf(megatron, "lm loss: 2.373574E+00 | load_balancing_loss: 1.0E+00 | ", 0), "step 201/250000 loss=2.3736"},
		{fmt.Sprintf(megatron, "", 1), "step 201/250000 loss=NaN"},
		{fmt.Sprintf(megatron, "", 0), "step 201/250000"},
		{" validation loss at iteration 200 | lm loss value: 2.4E+00 | lm loss PPL: 1.1E+01 | ", "val_loss=2.4"},
		{"[rank0]:[titan] 2026-01-05 10:00:01,338 - root - INFO - \x1b[31mstep: 14  \x1b[32mloss:  3.25  \x1b[38;2;180;60;0mgrad_norm:  0.83  " +
			"\x1b[34mtps: 7,282  \x1b[35mmfu: 0.17%\x1b[39m", "step 14 loss=3.25"},

		{"Saving a checkpoint at step 200", ""},
		{"max_step=1000 save-step 500 warmup_steps: 10 batch: 32", ""},
		{"time per step: 12ms; step 0.5", ""},
		{"loss scale: 65536, loss info follows, best loss 0.1", ""},
		{"    loss = 0.0", ""},
		{"step 99999999999999999999", ""},
	} {
		if got := describe(Parser{}.Parse(c[0])); got != c[1] {
			t.Errorf("%q\n gives %q\n want  %q", c[0], got, c[1])
		}
	}
}

func TestUsersPatterns(t *testing.T) {
	for _, c := range []struct{ name, pattern, line, want string }{
		{"acc", `Acc (\S+)`, "step 3 loss 1 Acc 91.5%, done", "step 3 acc=91.5 loss=1"},
		{"acc", `'acc': (\S+)`, "{'acc': '0.5', 'x': 1}", "acc=0.5"},
		{"acc", `acc (\S+)`, "acc \x1b[1mNaN\x1b[0m", "acc=NaN"},
		{"acc", `acc (\S+)`, "acc unknown", ""},
		{"tps", `tps: (\S+)`, "tps: 7,282", "tps=7282"},
		{"loss", `nll (\S+)`, "step 3 loss 1 nll 2", "step 3 loss=2"},
		{"loss", `nll (\S+)`, "step 3 loss 1", "step 3"},
		{"step", `update (\S+)`, "update 4/8 loss 1", "step 4/8 loss=1"},
		{"step", `update (\S+)`, "step 3", "side 3"},
	} {
		if got := describe(NewParser(map[string]string{c.name: c.pattern}).Parse(c.line)); got != c.want {
			t.Errorf("%s: %q on %q gives %q, want %q", c.name, c.pattern, c.line, got, c.want)
		}
	}
	for _, pattern := range []string{`acc \S+`, `(a) (b)`, `(`} {
		if CheckPattern(pattern) == nil {
			t.Errorf("%q is accepted", pattern)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("Epoch 3:  45%|█| 9/20 [00:01<00:01,  8.50it/s, loss=0.3]step 1,000 of 2 loss .5e-")
	f.Add("epoch: [3][ 1/5] {'loss': -inf ━ 1/2 ")
	parser := NewParser(map[string]string{"step": `s(.*)`, "x": `x(.*)`})
	f.Fuzz(func(t *testing.T, line string) {
		if reading := parser.Parse(line); reading.Step < 0 || reading.Total < 0 {
			t.Errorf("%q gives %s", line, describe(reading))
		}
	})
}
