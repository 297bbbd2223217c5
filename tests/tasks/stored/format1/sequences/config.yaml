out: runs/sequences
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
    clip_norm: 1.0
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
  monitor: loss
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
  name: sequences
  root: null
  recordings: null
  tfds: null
  kitti:
    train:
    - '00'
    - '01'
    - '02'
    - '05'
    - 08
    - 09
    val:
    - '04'
    - '06'
    test:
    - '07'
    - '10'
  streets:
    train: 1
    val: 1
    frames: 12
    seed: 0
  held_out: 0.2
  width: 32
  height: 16
  resize: rescale
  statistics:
    kitti: null
    midair: null
    other: null
    offset: 0.0
  cache: null
  cache_megabytes: 512
  labels: frame_to_frame
  segments:
    lengths:
    - 4
    - 4
    overlap: 1
    passes: 3
    midair_passes: 1
  window:
    size: 4
    overlap: 1
    max_path: null
  augment:
    cutout: 0.0
    colour: 0.0
    mirror: 0.5
    held_out: false
  model:
    preset: MagicVO
    core: null
    head: null
    global_output: null
    coord_conv: null
    init: torch
    encoder: correlation
    batch_norm: true
    scale: 0.03125
    hidden: 4
    heads: 8
    dropout: 0.0
    standardise: true
  loss:
    preset: BatchSegmentMSELoss
    weights:
      steps: 0.0
      absolute: 1.0
      rmse: null
      poses: null
      matrices: null
      global_output: null
      spans: null
      loop: null
      distances: null
    add_terms: true
    rotation_weight: 400.0
    loop_radius: 6.0
  pretrained: null
  refine: false
