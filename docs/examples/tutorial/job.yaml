name: tutorial
resources: {nodes: 1, time: 20m}
vars: {delay: 1}
launch:
  train:
    command: [python3, train.py, --out, out, --delay, "{{delay}}"]
  checkpoint:
    root: out
    framework: generic
    pattern: "checkpoint-{step}"
    complete: [state.json, done]
    resumeFlag: --resume
