out: runs/watershed
seed: 0
train:
  steps: 2
  phases:
  - steps: 1
    terms:
      energy: 1.0
    running_mean: null
    options: {}
  - steps: 1
    terms:
      energy: 2.0
      classes: 1.0
      boxes: 1.0
    running_mean: 5
    options: {}
  batch_size: 4
  accumulate: 1
  precision: float32
  optimizer:
    name: adam
    learning_rate: 0.002
    betas:
    - 0.9
    - 0.999
    eps: 1.0e-08
    momentum: 0.0
    clip_norm: null
    weight_decay: 0.0
    decoupled_decay: true
    no_decay: []
    decay_factors: []
    warmup: null
    schedule: constant
    final_share: 0.0
    milestones: []
    milestone_factor: 0.1
    epoch_factors: []
  frozen: []
  init_from: null
  log_every: 20
  evaluate_every: 1700
  monitor: ap50
  monitor_mode: max
  patience: null
  min_delta: 0.0
  checkpoint_every: 500
  keep_last: 2
  keep_best: true
  keep_every: null
  stall_seconds: 900.0
  preview_every: 200
  preview_batches: 2
  validate: true
  pictures_every: null
  random_data: false
  time_passes: false
  jit: true
  dump_weights: false
task:
  name: watershed
  root: null
  tfds: null
  paired: []
  classes: null
  skip_classes: []
  clip_boxes: false
  annotation_set: deepscores
  val_share: 0.1
  scores:
    train: 8
    val: 4
    test: 1
    side: 32
    seed: 0
  colour: false
  cache_megabytes: 1024
  levels: 8
  view:
    scales:
    - 1.0
    max_edge: 32
    oversize: crop
    top_left: 0.0
    centre_on: clipped
    pad_to: 32
    mirror: 0.0
    upside_down: 0.0
  rare:
    up: 0.0
    full: 0.0
    patch:
    - 80
    - 130
    grid:
    - 12
    - 8
  assigns:
    energy:
      marker:
      - 9
      - 9
      share: 0.8
      shape: oval
      overlap: max
      strides:
      - 1
      coarse: resize
      aggregate: avg
      balance: fg_bg_balanced
      loss: softmax
      profile: linear
    classes:
      marker:
      - 9
      - 9
      share: 0.8
      shape: oval
      overlap: 'no'
      strides:
      - 1
      coarse: resize
      aggregate: avg
      balance: mask_bg
      resolution: class
    boxes:
      marker:
      - 9
      - 9
      share: 0.8
      shape: oval
      overlap: nearest
      strides:
      - 1
      coarse: resize
      aggregate: avg
      balance: mask_bg
  model:
    depth: 10
    backbone_width: 2
    stages: 1
    width: 2
    decoders:
    - - energy
      - classes
      - boxes
    help: false
    size_unit: 16.0
    pretrained: null
    start_from: null
    take: detector
  predict:
    scale: null
    cutoff: 1
    min_pixels: 4
    box_size: mean
    core_cutoff: 7
    min_core_pixels: 10
    tile: 32
    margin: 0
    overlays: 200
  eleven_point_ap: false
