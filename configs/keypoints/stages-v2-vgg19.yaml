# The multi-stage net on VGG-19.
base: stages-v2.yaml
task.model: {backbone: vgg19, pretrained: timm/vgg19.tv_in1k}
