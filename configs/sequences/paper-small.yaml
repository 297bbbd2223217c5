# SelfAttentionVO with its FlowNetS encoder at an eighth of their width, from scratch on rendered streets, for
# a CPU:
#   jvo --config configs/sequences/paper-small.yaml
base: streets.yaml
out: runs/sequences-paper-small
task:
  width: 64
  height: 20
  segments: {lengths: [4, 4]}
  window: {size: 4, overlap: 1}
  model: {preset: SelfAttentionVO, encoder: flownet, hidden: 32, init: he}
train:
  steps: 2400
  batch_size: 16
  log_every: 100
  evaluate_every: 1200
  checkpoint_every: 1200
  optimizer: {learning_rate: 2e-3, warmup: 100}
