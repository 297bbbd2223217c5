# The cascaded pyramid on drawn garments, in a few minutes on two cores:
#   jvo --config configs/keypoints/garments.yaml
task:
  name: keypoints
  size: 64
  augment: {rotation_deg: 0, scale: [0.9, 1.1], shift: 3, contrast: 0}
  model: {backbone: small, width: 32, contexts: 1, context_widths: [16, 16, 16], head_norm: true}
  loss: {sigma: 3, limb_weight: 0.1}
train:
  steps: 2000
  batch_size: 16
  evaluate_every: 500
  checkpoint_every: 500
  monitor: normalised_error
  optimizer: {learning_rate: 3e-3, warmup: 30, schedule: cosine}
