"""Writes real saves of Orbax's CheckpointManager under a folder: steps 1 to 3, and then it is killed in step 4's."""
import os
import resource
import signal
import sys
from types import SimpleNamespace

os.environ["JAX_PLATFORMS"] = "cpu"
import jax
import orbax.checkpoint as ocp

# Orbax 0.9 reads an option that JAX has since dropped.
vars(jax._src.config).setdefault("enable_memories", SimpleNamespace(value=False))

state = {"w": jax.random.normal(jax.random.key(0), (4096,))}
manager = ocp.CheckpointManager(sys.argv[1])
for step in range(1, 5):
    if step == 4:
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
    manager.save(step, args=ocp.args.Composite(state=ocp.args.StandardSave(state), data=ocp.args.JsonSave({"step": step})))
    manager.wait_until_finished()
