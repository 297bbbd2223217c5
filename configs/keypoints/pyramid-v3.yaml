# The cascaded pyramid of github.com/luoyetx/FashionAI.KPS, which its author calls v3. It needs GPUs.
#   jvo --config configs/keypoints/pyramid-v3.yaml task.root=DATA/fashionai
task:
  name: keypoints
  root: data/fashionai
  model: {pretrained: timm/resnet50.a1_in1k}
train:
  steps: 70 epochs
  batch_size: 18
  log_every: 50
  evaluate_every: 1 epoch
  checkpoint_every: 1 epoch
  monitor: normalised_error
  optimizer:
    framework: tensorflow  # Whose Adam is MXNet's.
    learning_rate: 1e-4
    weight_decay: 1e-4
    decoupled_decay: false
    milestones: [30 epochs, 50 epochs]
