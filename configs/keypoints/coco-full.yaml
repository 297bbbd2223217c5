# The FashionAI recipe, for all of COCO. It needs GPUs.
base: pyramid-v3.yaml
task:
  root: data/coco
  loss: {occluded: true}
  predict: {threshold: 0}
train: {monitor: ap, monitor_mode: max}
