# Check with 'dispatch validate', see the script with 'dispatch render', run with 'dispatch submit'.
version: 1

resources:                # 'dispatch nodes' shows what the cluster has
  nodes: 1
  gpusPerNode: 1          # or a type and a count, as in a100:4
  cpusPerTask: 4
  mem: 16G
  time: 4h                # of each Slurm job; with checkpoint below, training goes on in the next one
  # partition: gpu
  # account: my-project

vars:
  lr: 2e-5                # change it with --set vars.lr=1e-5
  out: checkpoints

# setup: |                # bash, before the program
#   module load cuda
#   conda activate train

launch:
  train:
    # One worker for each GPU, with torchrun's variables. Leave torchrun itself out.
    command: [python, train.py, --learning_rate, "{{lr}}", --output_dir, "{{out}}"]
  # With this, the run resumes from its last complete save after a crash, time limit or lost node.
  # checkpoint:
  #   root: "{{out}}"
  #   framework: hf       # hf, lightning, dcp, accelerate, deepspeed, orbax, megatron, manual or generic
  #   resumeFlag: --resume_from_checkpoint
  #   onMismatch: refuse  # never go on from a save that another command wrote
