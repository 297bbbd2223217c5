# DeepVO (Wang et al., 2017) in the same recipe:
#   jvo --config configs/sequences/deepvo.yaml task.root=KITTI task.pretrained=flownets_EPE1.951.pth.tar
base: kitti.yaml
out: runs/deepvo
task.model.preset: DeepVO
