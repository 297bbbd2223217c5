# DeepScores version 2. A staff is wider than a crop, and shares its centre with what stands on it.
base: deepscores.yaml
task: {root: data/ds2_dense, skip_classes: [staff], clip_boxes: true}
