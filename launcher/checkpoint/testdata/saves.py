"""Writes real saves of Trainer, Lightning, DCP and accelerate under a folder, on two CPU ranks."""
import os
import resource
import signal
import sys
from pathlib import Path

import lightning
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from accelerate import Accelerator
from accelerate.utils import ProjectConfiguration
from lightning.pytorch.callbacks import ModelCheckpoint
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

out = Path(sys.argv[1])
# Forking after the imports pays for them once.
child = os.fork()
rank = 0 if child else 1
torch.set_num_threads(1)
ranks = {"RANK": str(rank), "LOCAL_RANK": str(rank), "WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"}
os.environ.update(ranks, MASTER_ADDR="127.0.0.1", MASTER_PORT="0", GLOO_SOCKET_IFNAME="lo")
dist.init_process_group("gloo", init_method=f"file://{out}/rendezvous", rank=rank, world_size=2)

model = GPT2LMHeadModel(GPT2Config(vocab_size=8, n_positions=4, n_embd=4, n_layer=1, n_head=1, bos_token_id=0, eos_token_id=0))
rows = [{"input_ids": row, "labels": row} for row in torch.randint(8, (64, 4))]
arguments = TrainingArguments(output_dir=str(out / "hf"), max_steps=3, save_steps=1, use_cpu=True, disable_tqdm=True, report_to="none")
Trainer(model=model, train_dataset=rows, args=arguments).train()

state = {f"w{i}": torch.ones(100) for i in range(6)}
dcp.save(state, checkpoint_id=out / "dcp/step-1")
dcp.save(state, checkpoint_id=out / "dcp/step-2")
dcp.save(state, checkpoint_id=out / "dcp-own/step-1", use_collectives=False)

accelerator = Accelerator(cpu=True, project_config=ProjectConfiguration(str(out / "accelerate"), automatic_checkpoint_naming=True))
layer = torch.nn.Linear(2, 1)
adam = torch.optim.Adam(layer.parameters())
accelerator.prepare(layer, adam, torch.optim.lr_scheduler.StepLR(adam, 1))
accelerator.register_for_checkpointing(torch.nn.Linear(1, 1))
for count in range(3):
    # Rank 1 is killed in the third save, which rank 0 finishes.
    if count == 2 and not child:
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
    accelerator.save_state()
assert os.waitpid(child, 0)[1] == signal.SIGXFSZ
dist.destroy_process_group()
for name in ranks:
    del os.environ[name]


class Module(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(2, 1)

    def training_step(self, batch, _):
        return self.layer(batch).sum()

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


saver = ModelCheckpoint(every_n_train_steps=2, save_top_k=-1, save_last=True)
trainer = lightning.Trainer(default_root_dir=out / "lightning", max_steps=4, accelerator="cpu", callbacks=[saver], enable_progress_bar=False)
trainer.fit(Module(), torch.utils.data.DataLoader(torch.ones(8, 2)))
trainer.save_checkpoint(out / "lightning/step=9.ckpt", weights_only=True)

(out / "fabric").mkdir()
module = Module()
lightning.Fabric(accelerator="cpu").save(out / "fabric/last.ckpt", {"model": module, "adam": module.configure_optimizers(), "step": 3})
torch.save(module.state_dict(), out / "fabric/ema.ckpt")

(out / "generic").mkdir()
torch.save({"a": state, "view": state["w0"][:2], "7": "8"}, out / "generic/1.pt", pickle_protocol=4)
torch.jit.script(torch.nn.Linear(2, 1)).save(out / "generic/2.pt")
torch.save(state, out / "generic/3.pt", _use_new_zipfile_serialization=False)


# What a signal handler that exits does to a save in progress.
def interrupt(frame, event, arg):
    if frame.f_code.co_name == "_save" and frame.f_locals.get("name") == "data/1":
        raise KeyboardInterrupt
    return interrupt


try:
    sys.settrace(interrupt)
    torch.save(state, out / "generic/4.pt")
except KeyboardInterrupt:
    pass
