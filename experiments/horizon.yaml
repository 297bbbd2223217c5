# From the checkout's root: python -m jvo.main --config experiments/horizon.yaml
task: {name: "experiments.horizon:make_task", channels: 8}
train:
  steps: 600
  optimizer: {learning_rate: 3e-3, schedule: cosine}
