"""Writes the saves in testdata/deepspeed under a folder: ZeRO stages 0, 1 and 3, on two CPU ranks.

Each root gets global_step1, which is whole, and global_step2, in which rank 1 is killed if it writes anything.
The saves are kept in the repository, since DeepSpeed is not among the tests' packages. Leave zero_to_fp32.py out.
"""
import os
import resource
import signal
import sys
from pathlib import Path

os.environ["DS_ACCELERATOR"] = "cpu"
import deepspeed
import torch

out = Path(sys.argv[1])
out.mkdir(exist_ok=True)
# Its collectives over shared memory would have to be compiled.
deepspeed.ops.__compatible_ops__.clear()


def train(stage: int, rank: int) -> None:
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE="2", MASTER_ADDR="127.0.0.1", MASTER_PORT="0", GLOO_SOCKET_IFNAME="lo")
    torch.distributed.init_process_group("gloo", init_method=f"file://{out}/rendezvous{stage}", rank=rank, world_size=2)
    model = torch.nn.Linear(2, 2)
    config = {"train_micro_batch_size_per_gpu": 1, "zero_optimization": {"stage": stage, "reduce_bucket_size": 64}}
    engine, *_ = deepspeed.initialize(model=model, optimizer=torch.optim.Adam(model.parameters()), config=config)
    for step in (1, 2):
        engine.backward(engine(torch.ones(1, 2)).sum())
        engine.step()
        if step == 2 and rank == 1:
            signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))
        engine.save_checkpoint(out / f"zero{stage}")


for stage in (0, 1, 3):
    for rank in (0, 1):
        if not os.fork():
            train(stage, rank)
            sys.exit()
    print("stage", stage, "ended with", os.wait()[1], os.wait()[1], flush=True)
