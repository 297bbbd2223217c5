# A small model on rendered streets, in a few minutes on two cores:
#   jvo --config configs/sequences/streets.yaml
out: runs/streets
task:
  name: sequences
  width: 128
  height: 40
  segments: {lengths: [6, 8]}
  window: {size: 8, overlap: 3}
  augment: {mirror: 0.5}
  model: {preset: MagicVO, encoder: correlation, scale: 0.125, hidden: 48, dropout: 0, init: torch, standardise: true}
  loss: {weights: {steps: 0, absolute: 1}, rotation_weight: 400}
train:
  steps: 1500
  batch_size: 8
  evaluate_every: 500
  checkpoint_every: 500
  optimizer: {learning_rate: 3e-3, warmup: 30, schedule: cosine, clip_norm: 1}
