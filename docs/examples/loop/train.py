"""A plain PyTorch loop that dispatch can carry through any fault. It trains on GPUs where there are any, and else on CPUs."""

import argparse
import os
import signal
import threading
from pathlib import Path

import torch
import torch.distributed as dist

parser = argparse.ArgumentParser()
parser.add_argument("--out", type=Path, required=True)
parser.add_argument("--steps", type=int, default=20_000)
parser.add_argument("--save-every", type=int, default=1000)
parser.add_argument("--resume", type=Path)
args = parser.parse_args()

asked_to_stop = threading.Event()
signal.signal(signal.SIGTERM, lambda *_: asked_to_stop.set())

device = torch.device("cpu")
if torch.cuda.is_available():
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    torch.cuda.set_device(device)
dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
rank = dist.get_rank()

torch.manual_seed(0)
network = torch.nn.Sequential(torch.nn.Linear(8, 32), torch.nn.Tanh(), torch.nn.Linear(32, 1))
model = torch.nn.parallel.DistributedDataParallel(network.to(device))
optimizer = torch.optim.AdamW(model.parameters())

done = 0
if args.resume:
    saved = torch.load(args.resume, map_location="cpu")
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    done = saved["step"]

for step in range(done + 1, args.steps + 1):
    # The batch depends on the step and the rank alone, so a resumed run sees the same data.
    batches = torch.Generator().manual_seed(step * dist.get_world_size() + rank)
    x = torch.randn(16, 8, generator=batches).to(device)
    loss = torch.nn.functional.mse_loss(model(x), x.sum(1, keepdim=True).sin())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if rank == 0 and step % 100 == 0:
        print(f"step {step}/{args.steps} loss {loss.item():.6f}")

    # The signal can reach two ranks in different steps, so they agree on where to stop.
    stop = torch.tensor(int(asked_to_stop.is_set()), device=device)
    dist.all_reduce(stop)
    if rank == 0 and (stop or step % args.save_every == 0 or step == args.steps):
        args.out.mkdir(parents=True, exist_ok=True)
        state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step}
        torch.save(state, args.out / f"step-{step}.pt")
    if stop:
        break

dist.destroy_process_group()
