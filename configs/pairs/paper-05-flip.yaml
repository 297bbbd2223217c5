# ResNet-18 on 0.5 million pairs, with flips.
base: paper-03-2fc.yaml
task.augment.flip: 0.5
