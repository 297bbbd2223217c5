# The left-to-right model in a maze of 5x5 rooms.
base: 9-rooms-sequential.yaml
out: runs/25-rooms-sequential
task:
  maze: {rooms: 5}
  length: 200
  model: {lstm_width: 1024}
  loss: {kl_warmup: 10000, free_nats: 1}
