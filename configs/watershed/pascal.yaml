# The original's recipe for Pascal VOC, for a GPU. The help fades, and the last phases have none.
base: deepscores.yaml
task:
  root: data/VOCdevkit/VOC2012
  colour: true
  classes: [aeroplane, bicycle, bird, boat, bottle, bus, car, cat, chair, cow, diningtable, dog, horse,
            motorbike, person, pottedplant, sheep, sofa, train, tvmonitor]
  view: {scales: [0.9, 1, 1.1], oversize: shrink, mirror: 0.5}
  model: {help: true}
train.phases:
  - {steps: 5000, terms: {energy: 1}, options: {help: 0.75}}
  - {steps: 5000, terms: {energy: 1}, options: {help: 0.5}}
  - {steps: 5000, terms: {energy: 1}, options: {help: 0.25}}
  - {steps: 5000, terms: {energy: 1}}
  - {steps: 20000, terms: {classes: 1}}
  - {steps: 20000, terms: {boxes: 1}}
  - {steps: 10000, terms: {energy: 1}}
  - {steps: 30000, terms: {energy: 2, classes: 1, boxes: 1}, running_mean: 5}
