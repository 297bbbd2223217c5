# People in COCO's layout, on a frozen ImageNet backbone. It is sized to fit a few dozen images on a laptop:
#   jvo --config configs/keypoints/coco.yaml task.root=DATA/coco
# For the whole data set, use coco-full.yaml.
task:
  name: keypoints
  root: data/coco
  size: 96
  box_margin: 0.1
  augment: {rotation_deg: 10, scale: [0.95, 1.1], shift: 3, box_jitter: 0.03, contrast: 0}
  model:
    backbone: resnet18
    pretrained: timm/resnet18.a1_in1k
    width: 32
    contexts: 1
    context_widths: [32, 32, 16]
    limbs: none
    head_norm: true
  loss: {sigma: 3.5, occluded: true}
  predict: {threshold: 0}
train:
  steps: 1200
  batch_size: 8
  frozen: [backbone]
  evaluate_every: 1200
  checkpoint_every: 600
  optimizer: {learning_rate: 3e-3, warmup: 30, schedule: cosine}
