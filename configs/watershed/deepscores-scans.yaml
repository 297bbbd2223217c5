# Scans or photographs of DeepScores, from a detector that deepscores.yaml trained.
base: deepscores.yaml
task:
  root: data/DeepScores_300dpi_2017
  model: {pretrained: null, start_from: runs/deepscores, take: detector}
