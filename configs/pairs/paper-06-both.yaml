# ResNet-18 on 0.5 million pairs, with swapped turns and flips.
base: paper-04-swap.yaml
task.augment.flip: 0.5
