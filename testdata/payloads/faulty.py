"""Runs ddp.py or hf.py unchanged, with standin's flags for faults and standin's notes on who was alive when.

Usage: faulty.py PAYLOAD --dir DIR [flag ...]

It learns the step from the payloads' calls of time.sleep, whose lengths it chooses. --wait only slows
ddp.py down, since it acts on a signal between steps. Trainer saves at its first hook after a timer that the
signal starts. In mid-step that save holds a random state that is a step ahead of the weights, and ranks
can differ on the hook. So with --save-on every rank stays between two steps until its timers have fired.
There is one for each TERM, which Slurm's linuxproc may repeat, and a later one would save again in mid-step.
"""
import argparse
import atexit
import gc
import json
import os
import runpy
import signal
import sys
import threading
import time
from datetime import datetime, timezone
from pathlib import Path

STEP_SECONDS, SAVE_SECONDS = 0.011, 0.026

parser = argparse.ArgumentParser(allow_abbrev=False)
parser.add_argument("payload")
for flag in ("--dir", "--resume", "--wait", "--crash", "--exit", "--hang", "--crash-in-save", "--save-on"):
    parser.add_argument(flag, default="")
for flag, default in (("--steps", 20), ("--save-every", 5), ("--exit-code", 1), ("--unloadable", -1)):
    parser.add_argument(flag, type=int, default=default)
parser.add_argument("--always", action="store_true")
args = parser.parse_args()

rank = int(os.environ["RANK"])
notes = Path(args.dir + ".standin")
notes.mkdir(exist_ok=True)
step = int(args.resume.rpartition("-")[2] or 0)
finished = 0
sleep = time.sleep
training = threading.Event()
timers: list[threading.Timer] = []


class NotedTimer(threading.Timer):
    def start(self) -> None:
        timers.append(self)
        super().start()


def timers_fired() -> bool:
    return bool(timers) and all(timer.finished.is_set() for timer in timers)


def now() -> str:
    return datetime.now(timezone.utc).isoformat()


def note_alive() -> None:
    note = {"Attempt": os.environ.get("DISPATCH_ATTEMPT"), "Node": os.environ.get("SLURMD_NODENAME"),
            "Job": os.environ.get("SLURM_JOB_ID"), "Rank": rank, "PID": os.getpid(), "Start": now()}
    with open(notes / f"alive-{time.time_ns()}-{rank}", "w", buffering=1) as file:
        while True:
            file.write(json.dumps(note | {"Step": finished, "LastSeen": now()}) + "\n")
            sleep(0.1)


def talk_until_training() -> None:
    """Keeps slow imports on a busy machine from looking like a hang."""
    while not training.wait(2):
        print("starting", flush=True)


def strikes(kind: str, planned: str) -> bool:
    if planned != f"{rank}@{step}" or (notes / kind).exists() and not args.always:
        return False
    (notes / kind).touch()
    print(f"rank {rank}: planned {kind} at step {step}", file=sys.stderr, flush=True)
    return True


def paced_sleep(seconds: float) -> None:
    global step, finished
    if seconds == SAVE_SECONDS / 2 and strikes("crash-in-save", args.crash_in_save):
        os.kill(os.getpid(), signal.SIGKILL)
    if seconds == STEP_SECONDS:
        training.set()
        finished, step = step, step + 1
        if strikes("crash", args.crash):
            os.kill(os.getpid(), signal.SIGKILL)
        if strikes("exit", args.exit):
            os._exit(args.exit_code)
        while strikes("hang", args.hang):
            sleep(3600)
        after, _, gate = args.wait.partition(":")
        until = time.monotonic() + (3600 if args.save_on else 2)
        while gate and finished >= int(after) and time.monotonic() < until and not (timers_fired() or os.path.exists(gate)):
            sleep(0.1)
    sleep(seconds)


if step == args.unloadable:
    sys.exit(f"cannot load {args.resume}")
threading.Thread(target=note_alive, daemon=True).start()
if args.hang:
    threading.Thread(target=talk_until_training, daemon=True).start()
# Collecting garbage would take a fifth of the time, in the imports and at the exit.
gc.disable()
atexit.register(gc.freeze)
time.sleep, threading.Timer = paced_sleep, NotedTimer
sys.argv = [args.payload, "--output_dir", args.dir, "--steps", str(args.steps), "--step_seconds", str(STEP_SECONDS),
            "--save_every", str(args.save_every or 10**6)]
if args.resume:
    sys.argv += ["--resume_from_checkpoint", args.resume]
if args.payload.endswith("ddp.py"):
    sys.argv += ["--save_seconds", str(SAVE_SECONDS)]
elif args.save_on:
    sys.argv += ["--enable_jit_checkpoint"]
runpy.run_path(args.payload, run_name="__main__")
