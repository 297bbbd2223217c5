# ResNet-18 on 1.5 million pairs, with no augmentation.
base: paper-03-2fc.yaml
task.splits.train.limit: 1_500_000
