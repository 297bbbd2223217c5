# One small regressor for several colour cameras.
# It trains on four fields of view, and is scored on a fifth.
#   jvo --config configs/pairs/cameras.yaml
base: rooms.yaml
out: runs/cameras
task:
  width: 56
  height: 32
  depth: false
  robot: {fov_deg: 80}
  rooms: {fovs_deg: [50, 70, 95, 130], sensor_noise: false}
  model: {network: cnn, intrinsics: true, warps: 1, width: 16, compression: 16, hidden: [128], dropout: 0}
  loss: {penalty: square}
train:
  steps: 2400
  batch_size: 32
  evaluate_every: 1200
  checkpoint_every: 1200
  optimizer: {learning_rate: 2e-3, warmup: 100}
