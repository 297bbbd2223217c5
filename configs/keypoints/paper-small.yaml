# The network of pyramid-v3.yaml at an eighth of its width, from scratch on drawn garments, for a CPU:
#   jvo --config configs/keypoints/paper-small.yaml
base: garments.yaml
out: runs/keypoints-paper-small
task:
  model: {backbone: resnet50, backbone_width: 8, contexts: 2, context_widths: [16, 16, 8], head_norm: false}
  predict: {threshold: 0}
train:
  steps: 700
  log_every: 100
  evaluate_every: 700
  checkpoint_every: 700
  optimizer: {learning_rate: 1e-3}
