#!/bin/bash
#SBATCH --job-name=roles
#SBATCH --nodes=4
#SBATCH --no-kill
#SBATCH --gpus-per-node=a100:4
#SBATCH --time=1-00:00:00
#SBATCH --chdir=/home/user/project
#SBATCH --open-mode=append
#SBATCH --no-requeue

# Rendered by dispatch: edit the job file, not this script. Each section is handed
# to the supervisor on a file descriptor, and runs only when there is work to do.

# The srun steps, in order.
exec 3<<'STEPS'
step serve --nodes=1 --background --ready-http=http://localhost:8000/health --ready-timeout=10m \
  --on-failure=restart --restarts=3 -- python serve.py --port 8000
step train --nodes=2 \
  --launch='train:
  command:
    - python
    - train.py
    - --output_dir
    - out
    - --server
    - http://{{env.DISPATCH_STEP_NODES_SERVE}}:8000
  lease: 20s
checkpoint:
  root: out
  framework: generic
  pattern: checkpoint-{step}
  complete: [trainer_state.json]
  resumeFlag: --resume_from_checkpoint
signal:
  grace: 2m0s
  name: TERM
' \
  -- launch train
STEPS

# "dispatch submit" passes its own copy of the binary, and the run's identity.
exec "${1:-dispatch}" supervise \
  --name=roles --workdir=/home/user/project \
  --checkpoints --retries=3 --max-jobs=20 --spare-nodes=1 \
  --steps=fd:3 \
  "${@:2}"
