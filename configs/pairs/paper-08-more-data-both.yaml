# ResNet-18 on 1.5 million pairs, with swapped turns and flips.
base: paper-06-both.yaml
task.splits.train.limit: 1_500_000
