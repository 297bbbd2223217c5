# ResNet-18 on 0.5 million pairs, with the embedding in the first linear layer.
base: paper-03-2fc.yaml
task.model.embed_into: first
