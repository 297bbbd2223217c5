# ResNet-50 on 5 million pairs, with swapped turns and flips.
base: paper.yaml
task.splits.train.limit: 5_000_000
