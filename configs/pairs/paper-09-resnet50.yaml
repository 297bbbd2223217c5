# ResNet-50 on 1.5 million pairs, with swapped turns and flips.
base: paper-08-more-data-both.yaml
task.model.network: resnet50
