"""Acceptance payload: FSDP on CPU/gloo, with saves by torch.distributed.checkpoint that any number of ranks can load.

Each save holds a sum of the weights, so that a resume at another size shows that they have all arrived.
"""
import argparse
import json
import time
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

parser = argparse.ArgumentParser()
parser.add_argument("--output_dir", type=Path, required=True)
parser.add_argument("--steps", type=int, default=40)
parser.add_argument("--step_seconds", type=float, default=0.1)
parser.add_argument("--save_every", type=int, default=10)
parser.add_argument("--wait", default="0:", help="STEP:FILE: after that step, wait until the file exists")
parser.add_argument("--resume_from_checkpoint")
args = parser.parse_args()
gate_step, gate = args.wait.split(":")

torch.set_num_threads(1)
dist.init_process_group("gloo")
rank, world_size = dist.get_rank(), dist.get_world_size()
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(32, 128), nn.Tanh(), nn.Linear(128, 2))
fully_shard(model, mesh=init_device_mesh("cpu", (world_size,)))
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)


def weight_sum() -> float:
    return sum(p.full_tensor().double().abs().sum().item() for p in model.parameters())


def state(step: int) -> dict:
    weights, moments = get_state_dict(model, optimizer)
    return {"model": weights, "optimizer": moments, "step": step, "sum": weight_sum()}


start = 0
if args.resume_from_checkpoint:
    loaded = state(0)
    dcp.load(loaded, checkpoint_id=args.resume_from_checkpoint)
    set_state_dict(model, optimizer, model_state_dict=loaded["model"], optim_state_dict=loaded["optimizer"])
    assert weight_sum() == loaded["sum"], "the weights are not those that were saved"
    start = loaded["step"]

for step in range(start + 1, args.steps + 1):
    x = torch.randn(16, 32, generator=torch.Generator().manual_seed(step * world_size + rank))
    loss = nn.functional.mse_loss(model(x), x[:, :2].sin())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    time.sleep(args.step_seconds)
    if step % args.save_every == 0:
        dcp.save(state(step), checkpoint_id=args.output_dir / f"step-{step}")
    if rank == 0:
        print(f"step {step} loss {loss.item():.4f}", flush=True)
    while step == int(gate_step) and not Path(gate).exists():
        time.sleep(0.1)

if rank == 0:
    (args.output_dir / "final.json").write_text(json.dumps({"resumed_from": start, "world_size": world_size}) + "\n")
dist.destroy_process_group()
