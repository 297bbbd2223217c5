# Every example gets a strip of patches in which all classes are equally likely.
base: deepscores.yaml
task.rare.up: 1
