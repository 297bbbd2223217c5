# Fine-tunes the model of paper-10-most-data.yaml on Matterport3D.
base: paper.yaml
task.root: data/mp3d
train.init_from: runs/paper-10-most-data
