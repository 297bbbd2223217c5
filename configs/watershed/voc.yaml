# A folder in Pascal VOC's layout, on half of an ImageNet ResNet-18. It is sized for a few hundred images of
# 640x480 on a laptop, such as BCCD's blood cells:
#   jvo --config configs/watershed/voc.yaml task.root=DATA/bccd
# For Pascal VOC itself, use pascal.yaml.
task:
  name: watershed
  root: data/bccd
  colour: true
  levels: 8
  view: {scales: [0.27, 0.3, 0.33], max_edge: 128, pad_to: 16, top_left: 0, mirror: 0.5, upside_down: 0.5}
  assigns:
    energy: {balance: by_class}
    classes: {balance: by_class_no_bg}
    boxes: {balance: by_class_no_bg}
  model: {depth: 18, stages: 2, width: 24, pretrained: timm/resnet18.a1_in1k}
  predict: {box_size: mean, margin: 224}
train:
  steps: 1600
  batch_size: 4
  preview_every: 100
  evaluate_every: 400
  checkpoint_every: 400
  monitor: ap50
  monitor_mode: max
  optimizer: {learning_rate: 2e-3, warmup: 30, schedule: cosine}
