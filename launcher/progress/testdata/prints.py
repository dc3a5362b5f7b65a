"""Trains a tiny model with a library's own logging, for the samples in launcher/progress/testdata.

Usage: python -u prints.py KIND > KIND.txt 2>&1
"""
import sys
import tempfile
import time

import torch

kind = sys.argv[1]
torch.set_num_threads(1)
torch.manual_seed(0)


def trainer(folder: str) -> None:
    from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainerCallback, TrainingArguments

    model = GPT2LMHeadModel(GPT2Config(vocab_size=64, n_positions=16, n_embd=8, n_layer=1, n_head=1, bos_token_id=0, eos_token_id=0))

    class Poison(TrainerCallback):
        def on_step_end(self, args: TrainingArguments, state, control, **kwargs) -> None:
            if kind == "trainer-nan" and state.global_step == 10:
                model.lm_head.weight.data.fill_(float("nan"))

    rows = [{"input_ids": row, "labels": row} for row in torch.randint(64, (40, 16))]
    arguments = TrainingArguments(
        folder, max_steps=30, logging_steps=5, eval_strategy="steps", eval_steps=10, save_steps=20, per_device_train_batch_size=4,
        use_cpu=True, report_to="none", disable_tqdm=kind == "trainer-quiet",
    )
    run = Trainer(model, arguments, train_dataset=rows, eval_dataset=rows, callbacks=[Poison()])
    run.train()
    run.predict(rows)


def lightning() -> None:
    import lightning as pl

    class Model(pl.LightningModule):
        def __init__(self) -> None:
            super().__init__()
            self.weight = torch.nn.Parameter(torch.ones(1))

        def training_step(self, batch: torch.Tensor, index: int) -> torch.Tensor:
            time.sleep(0.11)
            self.log("train_loss", 100.0 - self.global_step, prog_bar=True)
            return self.weight.sum()

        def validation_step(self, batch: torch.Tensor, index: int) -> None:
            self.log("val_loss", 50.0 - self.current_epoch, prog_bar=True)

        def configure_optimizers(self) -> torch.optim.Optimizer:
            return torch.optim.SGD(self.parameters(), 0.1)

    bar = pl.pytorch.callbacks.RichProgressBar() if kind == "lightning-rich" else pl.pytorch.callbacks.TQDMProgressBar()
    run = pl.Trainer(max_epochs=3, accelerator="cpu", logger=False, enable_checkpointing=False, enable_model_summary=False, callbacks=[bar])
    run.fit(Model(), torch.utils.data.DataLoader(torch.ones(4, 1)), torch.utils.data.DataLoader(torch.ones(2, 1)))


def loops() -> None:
    from tqdm import trange

    for _ in trange(500):
        pass
    for epoch in trange(2, desc="epochs", mininterval=0):
        batches = trange(3, leave=False, mininterval=0)
        for batch in batches:
            batches.set_postfix(loss=10 - 3 * epoch - batch, refresh=False)


if kind.startswith("trainer"):
    with tempfile.TemporaryDirectory() as out:
        trainer(out)
elif kind.startswith("lightning"):
    lightning()
else:
    loops()
