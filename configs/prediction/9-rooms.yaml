# The tree of Pertsch et al. (NeurIPS 2020) at full size, in a maze of 3x3 rooms. It needs a GPU.
#   jvo --config configs/prediction/9-rooms.yaml
# Add task.root=DATA/nav_9rooms for the authors' data, and task.model.cloning=true for their baseline.
out: runs/9-rooms
task:
  name: prediction
  maze: {rooms: 3, view: around, train_sequences: 10000, val_sequences: 60}
  image_size: 32
  length: 100
  model:
    conv_width: 16
    encoding_size: 128
    latent_size: 256
    mlp_width: 128
    lstm_width: 512
    lstm_layers: 3
    output: logistic_mixture
    init: original
train:
  steps: 400 epochs  # The original's 200, of two passes each.
  batch_size: 16
  log_every: 10
  preview_every: 0.5 epochs
  evaluate_every: 2 epochs
  checkpoint_every: 2 epochs
  optimizer: {name: radam, learning_rate: 2e-4}
