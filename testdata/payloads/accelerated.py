"""Trains with accelerate on CPUs, and saves out/step_N with save_state.

Each rank draws its own data and dropout, so the digest shows whether every rank's RNG state was restored. It goes to
fromN/final.json, for the step N that the run began at. In a run from step 0, rank 1 is then killed in the last save.
"""
import argparse
import hashlib
import json
import resource
import signal
from pathlib import Path

import torch
from accelerate import Accelerator
from accelerate.utils import set_seed

STEPS, SAVE_EVERY = 12, 4

parser = argparse.ArgumentParser()
parser.add_argument("--resume")
args = parser.parse_args()

torch.set_num_threads(1)
accelerator = Accelerator(cpu=True)
set_seed(0, device_specific=True)
model = torch.nn.Sequential(torch.nn.Linear(8, 32), torch.nn.Dropout(), torch.nn.Linear(32, 1))
model, optimizer = accelerator.prepare(model, torch.optim.AdamW(model.parameters(), lr=1e-2))
start = 0
if args.resume:
    accelerator.load_state(args.resume, map_location="cpu")
    start = int(args.resume.rpartition("_")[2])


def finish() -> None:
    if accelerator.is_main_process:
        weights = b"".join(p.detach().numpy().tobytes() for p in model.parameters())
        final = {"sha256": hashlib.sha256(weights).hexdigest(), "resumed_from": start, "world_size": accelerator.num_processes}
        Path(f"from{start}").mkdir(exist_ok=True)
        Path(f"from{start}/final.json").write_text(json.dumps(final))
    accelerator.wait_for_everyone()


def save(step: int) -> None:
    # Rank 0 goes first, so that rank 1's file is all that a killed save lacks.
    with accelerator.main_process_first():
        if step == STEPS and start == 0 and not accelerator.is_main_process:
            signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
        accelerator.save_state(f"out/step_{step}")


for step in range(start + 1, STEPS + 1):
    x = torch.randn(16, 8)
    accelerator.backward(torch.nn.functional.mse_loss(model(x), x.sum(1, keepdim=True).sin()))
    optimizer.step()
    optimizer.zero_grad()
    if step == STEPS:
        finish()
    if step % SAVE_EVERY == 0:
        save(step)
accelerator.end_training()
