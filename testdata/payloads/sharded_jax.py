"""Trains with JAX on CPUs, with the weights sharded over the processes, and saves out/N with Orbax's CheckpointManager.

The digest goes to fromN/final.json, for the step N that the run began at. In a run from step 0, process 1 is then killed
in the last save.
"""
import argparse
import hashlib
import json
import os
import resource
import signal
from pathlib import Path
from types import SimpleNamespace

os.environ["JAX_PLATFORMS"] = "cpu"
import jax
import numpy as np
import orbax.checkpoint as ocp
from jax.experimental import multihost_utils

STEPS, SAVE_EVERY = 12, 4

parser = argparse.ArgumentParser()
parser.add_argument("--restore_step", type=int, default=0)
start = parser.parse_args().restore_step

# Orbax 0.9 reads an option that JAX has since dropped.
vars(jax._src.config).setdefault("enable_memories", SimpleNamespace(value=False))
# JAX's own detection of the cluster may ask a cloud's metadata server.
jax.distributed.initialize(
    f"{os.environ['MASTER_ADDR']}:{os.environ['MASTER_PORT']}",
    int(os.environ["WORLD_SIZE"]),
    int(os.environ["RANK"]),
    cluster_detection_method="deactivate",
)
sharding = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), ("x",)), jax.P("x"))
initial = np.random.default_rng(0).normal(size=8192).astype("float32")
weights = jax.make_array_from_callback(initial.shape, sharding, initial.__getitem__)
manager = ocp.CheckpointManager(Path("out").absolute())
if start:
    weights = manager.restore(start, args=ocp.args.StandardRestore({"weights": weights}))["weights"]


@jax.jit
def train(weights: jax.Array, step: int) -> jax.Array:
    return weights - 0.1 * jax.grad(lambda w: ((w - w.mean() - jax.numpy.sin(step)) ** 2).sum())(weights)


def finish() -> None:
    digest = hashlib.sha256(multihost_utils.process_allgather(weights, tiled=True).tobytes()).hexdigest()
    if jax.process_index() == 0:
        Path(f"from{start}").mkdir(exist_ok=True)
        Path(f"from{start}/final.json").write_text(json.dumps({"sha256": digest, "resumed_from": start, "world_size": jax.process_count()}))
    elif start == 0:
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))


for step in range(start + 1, STEPS + 1):
    weights = train(weights, step)
    if step == STEPS:
        finish()
    if step % SAVE_EVERY == 0:
        manager.save(step, args=ocp.args.StandardSave({"weights": weights}))
        manager.wait_until_finished()
manager.close()
