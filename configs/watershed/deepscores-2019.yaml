# The original's defaults of 2019: a narrow decoder, Adam, and the combined phase alone.
base: deepscores.yaml
task:
  view: {max_edge: 1024, centre_on: whole}
  model: {width: 32}
train:
  phases: [{steps: 100000, terms: {energy: 2, classes: 1, boxes: 1}, running_mean: 5}]
  batch_size: 3
  optimizer: {name: adam, betas: [0.9, 0.999], eps: 1e-8, decay_factors: [[backbone, 1]]}
