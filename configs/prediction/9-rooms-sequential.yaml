# The left-to-right model in a maze of 3x3 rooms.
base: 9-rooms.yaml
out: runs/9-rooms-sequential
task:
  model: {predictor: sequential}
