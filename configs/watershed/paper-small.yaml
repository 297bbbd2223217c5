# RefineNet on all four stages of a ResNet-50 at an eighth of its width, from scratch on generated pages, for
# a CPU. As in deepscores-2019.yaml, the three heads are trained together.
#   jvo --config configs/watershed/paper-small.yaml
base: scores.yaml
out: runs/watershed-paper-small
task:
  model: {depth: 50, backbone_width: 8, stages: 4}
train:
  phases: [{steps: 1000, terms: {energy: 2, classes: 1, boxes: 1}, running_mean: 5}]
  log_every: 100
  preview_every: null
  evaluate_every: 1000
  checkpoint_every: 1000
