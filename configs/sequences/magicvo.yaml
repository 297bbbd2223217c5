# MagicVO (Jiao et al., 2018) in the same recipe:
#   jvo --config configs/sequences/magicvo.yaml task.root=KITTI task.pretrained=flownets_EPE1.951.pth.tar
base: kitti.yaml
out: runs/magicvo
task.model.preset: MagicVO
