# The GroupNorm ResNet-18 of paper-06-both.yaml at half its width, on small rendered rooms, for a CPU:
#   jvo --config configs/pairs/paper-small.yaml
out: runs/pairs-paper-small
task:
  name: pairs
  width: 48
  height: 32
  rooms: {sensor_noise: false}
  model: {network: resnet18, width: 16, groups: 8, hidden: [256, 256], dropout: 0}
  metrics_per_action: true
train:
  steps: 1500
  batch_size: 64
  log_every: 100
  evaluate_every: 1500
  checkpoint_every: 1500
  optimizer: {learning_rate: 1e-3, warmup: 50, schedule: cosine}
