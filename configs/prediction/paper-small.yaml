# The tree of 9-rooms.yaml, with its convolutions and its mixture, narrowed for a CPU and a maze of 2x2 rooms.
# The paper's baseline, behavioural cloning, is trained beside it.
#   jvo --config configs/prediction/paper-small.yaml
base: maze.yaml
out: runs/prediction-paper-small
task:
  image_size: 8
  length: 7
  samples: 20
  model:
    codec: conv
    conv_width: 8
    mlp_width: 64
    mlp_layers: 3
    output: logistic_mixture
    untied_layers: false
    init: original
    cloning: true
  loss: {kl_warmup: 300}
train:
  steps: 2000
  evaluate_every: 2000
  checkpoint_every: 2000
  optimizer: {name: radam, learning_rate: 3e-3}
