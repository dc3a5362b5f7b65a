"""A stand-in for training, which needs only Python. It adds up its steps, so the total shows that each one counted once."""

import argparse
import json
import os
import signal
import sys
import time
from pathlib import Path

STEPS, SAVE_EVERY = 600, 5

parser = argparse.ArgumentParser()
parser.add_argument("--out", type=Path, required=True)
parser.add_argument("--delay", type=float, default=1, help="seconds for each step")
parser.add_argument("--resume", type=Path, help="the save to go on from")
args = parser.parse_args()

state = {"step": 0, "total": 0}
if args.resume:
    state = json.loads((args.resume / "state.json").read_text())

stopping = False


def stop(*_: object) -> None:
    global stopping
    stopping = True


def save() -> None:
    folder = args.out / f"checkpoint-{state['step']}"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "state.json").write_text(json.dumps(state))
    (folder / "done").write_text("")  # last, so that it proves the rest


signal.signal(signal.SIGTERM, stop)
Path("pid").write_text(str(os.getpid()))  # for the tutorial's kill

for step in range(state["step"] + 1, STEPS + 1):
    time.sleep(args.delay)
    state = {"step": step, "total": state["total"] + step}
    print(f"step {step}/{STEPS} loss {1 / step:.4f}")
    if stopping or step % SAVE_EVERY == 0:
        save()
    if stopping:
        sys.exit()

print("the total is", state["total"])
