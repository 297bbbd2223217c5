# The multi-stage net, which its author calls v2.
base: pyramid-v3.yaml
task.model: {network: stages, gate: 3}
train.batch_size: 28
