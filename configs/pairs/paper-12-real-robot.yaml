# ResNet-50 for the real LoCoBot's level camera. Set task.robot.fov_deg and task.depth_range to the data's.
base: paper.yaml
task.root: data/locobot
task.robot: {camera_height: 0.61, camera_pitch_deg: 0}
