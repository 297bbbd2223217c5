# The original's best known recipe of 2018, for a GPU:
#   jvo --config configs/watershed/deepscores.yaml task.root=DATA/DeepScores_2017
# It did best from a segmentation network: train deepscores-segmentation.yaml first, and add
#   task.model.pretrained=null task.model.start_from=runs/deepscores-segmentation task.model.take=segmentation
task:
  name: watershed
  root: data/DeepScores_2017
  model: {pretrained: timm/resnet101.a1_in1k, init: original, norm_decay: 0.997}
train:
  phases:
    - {steps: 20000, terms: {energy: 1}}
    - {steps: 20000, terms: {classes: 1}}
    - {steps: 20000, terms: {boxes: 1}}
    - {steps: 10000, terms: {energy: 1}}
    - {steps: 30000, terms: {energy: 2, classes: 1, boxes: 1}, running_mean: 5}
  batch_size: 1
  log_every: 20
  preview_every: 100
  preview_batches: 2
  checkpoint_every: 500
  evaluate_every: 10000
  monitor: ap50
  monitor_mode: max
  optimizer:
    name: rmsprop
    framework: tensorflow
    learning_rate: 1e-4
    betas: [0.9, 0.995]
    eps: 1e-5  # The root of TensorFlow's epsilon.
    weight_decay: 5e-7
    decoupled_decay: false
    no_decay: ["*/bias"]
