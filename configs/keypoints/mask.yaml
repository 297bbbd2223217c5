# The mask net.
base: pyramid-v3.yaml
task.model: {network: mask, width: 128}
