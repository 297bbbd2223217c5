# Generated score pages, in a few minutes on two cores:
#   jvo --config configs/watershed/scores.yaml
task:
  name: watershed
  levels: 8
  view: {scales: [1], max_edge: 96, pad_to: 32, top_left: 0}
  assigns:
    energy: {balance: fg_bg_balanced}
  model: {depth: 10, backbone_width: 16, stages: 2, width: 16}
  predict: {box_size: mean, margin: 192}  # The network sees 179 pixels each way.
train:
  phases:
    - {steps: 600, terms: {energy: 1}}
    - {steps: 300, terms: {classes: 1}}
    - {steps: 300, terms: {boxes: 1}}
    - {steps: 200, terms: {energy: 1}}
    - {steps: 2000, terms: {energy: 2, classes: 1, boxes: 1}, running_mean: 5}
  batch_size: 4
  preview_every: 200
  evaluate_every: 1700
  checkpoint_every: 500
  monitor: ap50
  monitor_mode: max
  optimizer: {learning_rate: 2e-3, warmup: 30, schedule: cosine}
