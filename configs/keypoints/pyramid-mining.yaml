# Fine-tunes a run of pyramid-v3.yaml on the five hardest keypoints of each image.
base: pyramid-v3.yaml
task.loss.hard_keypoints: 5
train:
  init_from: runs/pyramid-v3
  steps: 10 epochs
  optimizer: {learning_rate: 1e-5, milestones: []}
