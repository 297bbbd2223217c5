# Corrections and uncertainties for the tracker's matches, learned through its bundle adjustment:
#   jvo --config configs/matches/rendered.yaml out=runs/matches
#   jvo track RECORDING --weights runs/matches --out result/
task: {name: matches}
train:
  steps: 1000
  batch_size: 8
  log_every: 100
  evaluate_every: 250
  optimizer: {learning_rate: 5e-3, warmup: 30, schedule: cosine, clip_norm: 1, weight_decay: 0.05}
