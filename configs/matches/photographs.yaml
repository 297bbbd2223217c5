# The same on real texture, which is put on planes at several depths:
#   jvo --config configs/matches/photographs.yaml 'task.recordings=[walk.mp4, photos]' out=runs/matches
base: rendered.yaml
task:
  recordings: [data/photos]
  val_windows: 64
  loss: {match_weight: 2}
train.steps: 750
