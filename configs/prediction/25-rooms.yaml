# The tree in a maze of 5x5 rooms, with eight levels that share no weights.
base: 9-rooms.yaml
out: runs/25-rooms
task:
  maze: {rooms: 5}
  length: 200
  model: {untied_layers: true}
