# SelfAttentionVO on KITTI, as published (arXiv:2404.17745), with frame-to-frame labels. It needs a GPU.
#   jvo --config configs/sequences/kitti.yaml task.root=KITTI task.pretrained=flownets_EPE1.951.pth.tar
out: runs/kitti
task:
  name: sequences
  root: []
  cache: ~/.cache/jvo/frames
train:
  steps: 250 epochs
  batch_size: 7
  evaluate_every: 1 epoch
  checkpoint_every: 1 epoch
  patience: 15
  optimizer: {name: adagrad, learning_rate: 5e-4, eps: 1e-10}
