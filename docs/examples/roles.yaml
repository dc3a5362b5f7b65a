# Training on two nodes calls a server on a third in every step.
# Either can fail and come back while the other goes on.
resources:
  nodes: 3
  gpusPerNode: a100:4
  time: 24h
recovery: {spareNodes: 1}
steps:
  - name: serve
    nodes: 1
    command: [python, serve.py, --port, "8000"]
    background: true
    onFailure: restart
    ready: {http: "http://localhost:8000/health"}
  - name: train
    nodes: 2
    launch:
      train:
        command: [python, train.py, --output_dir, out, --server, "http://{{env.DISPATCH_STEP_NODES_SERVE}}:8000"]
      checkpoint: {root: out, framework: generic, pattern: "checkpoint-{step}", complete: [trainer_state.json], resumeFlag: --resume_from_checkpoint}
