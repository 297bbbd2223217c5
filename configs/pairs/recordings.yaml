# 6-DoF odometry from your own recordings with ground truth, or from output folders of `jvo track`.
# The last fifth of each is held out.
#   jvo --config configs/pairs/recordings.yaml "task.recordings=[PATH, ...]"
base: rooms.yaml
out: runs/recordings
task:
  recordings: []
  gaps: [1, 2]
  width: 128
  height: 96
  motion: 6dof
  augment: {tint: 0.3, synthetic: 0.5}
train:
  steps: 1000
  batch_size: 8
  evaluate_every: 250
  checkpoint_every: 250
