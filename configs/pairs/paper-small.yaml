# The GroupNorm ResNet-18 of paper-06-both.yaml at a quarter of its width, on the depth of small rendered rooms,
# for a CPU:
#   jvo --config configs/pairs/paper-small.yaml
out: runs/pairs-paper-small
task:
  name: pairs
  width: 32
  height: 24
  rooms: {sensor_noise: false}
  inputs: {colour: none}  # A step changes depth by a few percent, which the colours' texture would hide.
  depth_range: [0.1, 5]
  model: {network: resnet18, width: 8, groups: 2, hidden: [64, 64], dropout: 0}
  metrics_per_action: true
train:
  steps: 6000
  batch_size: 32
  log_every: 200
  evaluate_every: 6000
  checkpoint_every: 2000
  optimizer: {learning_rate: 1e-3, warmup: 50, schedule: cosine}
