# The same small model on your own recordings with ground truth, or on output folders of `jvo track`.
# The last fifth of each is held out.
#   jvo --config configs/sequences/recordings.yaml "task.recordings=[PATH, ...]"
base: streets.yaml
out: runs/sequence_recordings
task:
  recordings: []
train:
  steps: 400
