# The pyramid with one context block before each head.
base: pyramid-v3.yaml
task.model: {contexts: 1, global_contexts: 1}
