# ResNet-18 on 0.5 million pairs, with swapped turns.
base: paper-03-2fc.yaml
task.splits.train.swap_turns: true
