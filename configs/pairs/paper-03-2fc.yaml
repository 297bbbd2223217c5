# ResNet-18 on 0.5 million pairs, with the embedding in every linear layer and no augmentation.
base: paper.yaml
task.model.network: resnet18
task.splits.train: {limit: 500_000, swap_turns: false}
task.augment.flip: 0
train.steps: 50 epochs
