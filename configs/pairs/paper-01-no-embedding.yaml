# ResNet-18 on 0.5 million pairs, with no action embedding.
base: paper-03-2fc.yaml
task.model: {action_embedding: 0, embed_into: first}
