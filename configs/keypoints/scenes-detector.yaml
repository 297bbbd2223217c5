# The detector for scenes.yaml, in a few minutes on two cores. Its anchors are 24 to 64 pixels.
base: scenes.yaml
task:
  size: 128
  augment: {shift: 6}
  model: {network: detector, anchor_scales: [[3, 4, 5.5], [3, 4]], anchor_ratios: [1, 1.5]}
  loss: {anchors: [64, 32]}
train:
  steps: 1000
  evaluate_every: 1000
  monitor: mean_iou
  monitor_mode: max
