# In the original's own keys, with the values of its paper's configs.
experiment_name: vo
log_dir: logs
seed: 1
epochs: 100
device: cuda:0
distrib_backend: NCCL
compute_metrics_per_action: True
trainer:
  type: StaticDatasetTrainer
train:
  dataset:
    type: EgoMotionDatasetResized
    params: &params
      data_root: data
      environment_dataset: gibson
      split: train
      num_points: null
      invert_rotations: True
      invert_collisions: True
      not_use_turn_left: False
      not_use_turn_right: False
      not_use_move_forward: False
      not_use_rgb: False
    transforms: &transforms
      ConvertToTensor: {rank: 0, params: null}
      PermuteChannels: {rank: 1, params: null}
      Normalize: {rank: 2, params: null}
      Resize: {rank: 3, params: {size: [180, 320], interpolation: BILINEAR}}
    augmentations:
      VFlip:
        params:
  loader: &loader
    type: EgoDataLoader
    params: {batch_size: 16, num_workers: 20, shuffle: False, sampler: null}
  metrics: [translation_mae, rotation_mae]
val:
  dataset:
    type: EgoMotionDatasetResized
    params: {<<: *params, split: val, invert_rotations: False, invert_collisions: False}
    transforms: *transforms
    augmentations: null
  loader: *loader
  metrics: [translation_mae, rotation_mae]
model:
  type: VONetV3
  save: True
  pretrained_checkpoint: null
  params:
    action_embedding_size: 16
    collision_embedding_size: 0
    encoder:
      type: resnet18
      params:
        {in_channels: 8, in_height: 180, in_width: 320, base_planes: 32, ngroups: 16,
         num_compression_channels: 35, depth: 5, weights: null}
    fc:
      params: {hidden_size: [512, 512], output_size: 4, p_dropout: 0.2}
loss: {type: PoseLossV2, params: null}
optim: {type: Adam, params: {lr: 1e-4}}
schedulers:
  warmup: {type: UntunedLinearWarmup, params: null}
  lr: null
stopper:
  params: {patience: 15, delta: 1e-7}
