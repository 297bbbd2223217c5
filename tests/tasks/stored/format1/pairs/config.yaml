out: runs/pairs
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
  evaluate_every: 200
  monitor: loss
  monitor_mode: min
  patience: null
  min_delta: 0.0
  checkpoint_every: 200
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
  name: pairs
  recordings: null
  root: null
  tfds: null
  rooms:
    train: 1
    val: 1
    steps: 6
    sensor_noise: true
    fovs_deg: []
    seed: 0
  online: null
  held_out: 0.2
  gaps:
  - 1
  splits:
    train:
      folder: null
      skip_forward: false
      skip_left: false
      skip_right: false
      swap_turns: false
      swap_collided: false
      limit: null
    val:
      folder: null
      skip_forward: false
      skip_left: false
      skip_right: false
      swap_turns: false
      swap_collided: false
      limit: null
    train_val: null
  balanced: false
  cache_megabytes: 512
  robot:
    camera_height: 0.88
    camera_pitch_deg: 20.0
    fov_deg: 70.0
    forward_step: 0.25
    turn_deg: 30.0
  depth_range:
  - 0.1
  - 10.0
  width: 32
  height: 16
  motion: planar
  depth: true
  actions: true
  inputs:
    colour: rgb
    colour_scale: 1.0
    crop: false
    bins: null
  model:
    network: matcher
    width: 4
    warps: 1
    intrinsics: false
    groups: 16
    compression: 35
    hidden:
    - 512
    - 512
    dropout: 0.2
    action_embedding: 16
    collision_embedding: 0
    embed_into: all
    pretrained: null
  loss:
    penalty: absolute
    location_weight: 1.0
    orientation_weight: 1.0
    flow_weight: 0.02
    photometric_weight: 0.0
    depth_weight: 0.0
  augment:
    swap: 0.5
    flip: 0.5
    zoom: 1.0
    tint: 0.0
    colour_noise: 0.0
    depth_noise: 0.0
    synthetic: 0.0
    synthetic_translation: 0.03
    synthetic_rotation_deg: 2.5
  refine: false
  depth_offset: null
  average_swap: false
  average_flip: false
  metrics_per_action: false
  navigation_episodes: 0
