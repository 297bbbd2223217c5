# 6-DoF odometry from RGB-D recordings alone. Ground truth, where there is any, is used only for the scores.
#   jvo --config configs/pairs/self-supervised.yaml "task.recordings=[PATH, ...]"
base: recordings.yaml
out: runs/self-supervised
task:
  loss: {location_weight: 0, orientation_weight: 0, flow_weight: 0, photometric_weight: 1, depth_weight: 1}
  augment: {synthetic: 0}
