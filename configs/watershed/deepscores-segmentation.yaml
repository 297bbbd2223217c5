# A segmentation network, trained on the pixel labels, for deepscores.yaml to start from.
base: deepscores.yaml
task.assigns:
  classes: {marker: null, share: 1, shape: mask, balance: none}
  boxes: null
train:
  phases: [{steps: 50000, terms: {classes: 1}}]
  monitor: classes
  monitor_mode: min
