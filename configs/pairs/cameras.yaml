# One small regressor for several cameras. It trains on four fields of view, and is scored on a fifth.
#   jvo --config configs/pairs/cameras.yaml
base: rooms.yaml
out: runs/cameras
task:
  width: 56
  height: 32
  robot: {fov_deg: 55}
  rooms: {fovs_deg: [45, 70, 95, 120]}
  model: {network: cnn, intrinsics: true, warps: 1, width: 16, compression: 16, hidden: [128], dropout: 0}
  loss: {penalty: square}
train:
  steps: 2400
  batch_size: 32
  evaluate_every: 1200
  checkpoint_every: 1200
  optimizer: {learning_rate: 2e-3, warmup: 100}
