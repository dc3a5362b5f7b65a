# A plain PyTorch loop, which saves one file for each thousand steps.
name: loop
resources: {nodes: 2, gpusPerNode: 4, time: 10h}
launch:
  train:
    command: [python, train.py, --out, out]
  checkpoint: {root: out, framework: generic, pattern: "step-{step}.pt", resumeFlag: --resume}
