# Prediction and planning in a maze of 2x2 rooms, in a few minutes on two cores:
#   jvo --config configs/prediction/maze.yaml
out: runs/maze
task:
  name: prediction
  maze: {rooms: 2, train_sequences: 20000}
  image_size: 16
  length: 15
  model:
    codec: mlp
    encoding_size: 32
    latent_size: 4
    mlp_width: 96
    mlp_layers: 1
    lstm_width: 64
    untied_layers: true
  loss: {kl_warmup: 500, head_samples: 4}
  planning:
    episode_steps: 15  # Enough for the longest walk in the data.
    # The 25 rollouts that hierarchical planning has.
    flat: {iterations: 5, candidates: 5, elite_share: 0.4, std: 1}
train:
  steps: 6000
  batch_size: 32
  log_every: 100
  evaluate_every: 6000
  checkpoint_every: 2000
  optimizer: {learning_rate: 2e-3, betas: [0.9, 0.99], warmup: 100, schedule: cosine, clip_norm: 1}
