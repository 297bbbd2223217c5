out: runs/keypoints
seed: 0
train:
  steps: 2
  phases: []
  batch_size: 4
  accumulate: 1
  precision: float32
  optimizer:
    name: adam
    learning_rate: 0.003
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
  evaluate_every: 500
  monitor: normalised_error
  monitor_mode: min
  patience: null
  min_delta: 0.0
  checkpoint_every: 500
  keep_last: 2
  keep_best: true
  keep_every: null
  stall_seconds: 900.0
  preview_every: null
  preview_batches: 2
  validate: true
  pictures_every: null
  random_data: false
  time_passes: false
  jit: true
  dump_weights: false
task:
  name: keypoints
  root: null
  val: null
  val_share: 0.05
  images: null
  skeleton: null
  garments:
    train: 8
    val: 4
    canvas: 64
    scale:
    - 0.6
    - 1.0
    seed: 0
  cache_megabytes: 1024
  size: 32
  box_margin: 0.2
  augment:
    mirror: 0.5
    rotation_deg: 0.0
    scale:
    - 0.9
    - 1.1
    shift: 3.0
    box_crops: 0.0
    box_jitter: 0.1
    blur: 0.2
    grey: 0.2
    noise: 0.2
    hue: 0.5
    contrast: 0.0
  model:
    network: pyramid
    backbone: small
    backbone_width: null
    pretrained: null
    width: 4
    context_widths:
    - 4
    - 4
    - 4
    contexts: 1
    global_contexts: 0
    stages: 3
    gate: 0.0
    limbs: scalar
    head_norm: true
    patch: 40
    patch_jitter: 12.0
    anchor_scales:
    - - 8
      - 16
    - - 16
      - 20
    anchor_ratios:
    - 1
    - 2
    - 3
  loss:
    sigma: 3.0
    occluded: false
    limb_weight: 0.1
    mask_weight: 5.0
    hard_keypoints: 0
    anchors:
    - 256
    - 128
  predict:
    mirror: null
    sizes: []
    ensemble: []
    decoder: peak
    threshold: 0.1
    detector: null
    min_box_score: 0.6
    max_boxes: 1
    refiner: null
    category: null
    images: null
    overlays: 200
