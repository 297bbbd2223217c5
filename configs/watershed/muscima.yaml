# Handwritten scores, from a detector that deepscores.yaml trained.
base: deepscores-scans.yaml
task.root: data/MUSICMA++_2017
