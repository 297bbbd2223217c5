"""Backbones that are plain stacks of 3x3 convolutions: VGG-19, and a small one to train from scratch."""

import flax.linen as nn

from jvo.nn.layers import BatchNorm, Features, conv

_VGG19 = ((1, 2), (2, 2), (4, 4), (8, 4), (8, 4))  # Each block's width, in units of the first, and depth.


class VGG19(nn.Module):
    """Simonyan and Zisserman (2015). Layers have torchvision's names, with _ for its dots."""

    width: int = 64
    stages: int = 3

    @nn.compact
    def __call__(self, x: Features, training: bool) -> list[Features]:
        """The output of each stage, at strides 4, 8 and 16."""
        blocks, index = [], 0
        for number, (factor, depth) in enumerate(_VGG19[: 2 + self.stages]):
            if number:
                x, index = nn.max_pool(x, (2, 2), (2, 2), "SAME"), index + 1
            for _ in range(depth):
                layer = nn.Conv(
                    factor * self.width,
                    (3, 3),
                    kernel_init=nn.initializers.he_normal(),  # With no norm, a smaller start dies out.
                    name=f"features_{index}",
                )
                x, index = nn.relu(layer(x)), index + 2
            blocks.append(x)
        return blocks[2:]


class SmallNet(nn.Module):
    """Two convolutions with BatchNorm for each stage, which are 1, 2 and 3 times `width` wide."""

    width: int = 16
    stages: int = 3

    @nn.compact
    def __call__(self, x: Features, training: bool) -> list[Features]:
        """The output of each stage, at strides 4, 8 and 16."""
        stages = []
        for stage in range(self.stages):
            for number, stride in enumerate((2, 1 if stage else 2), 2 * stage + 1):
                x = conv((stage + 1) * self.width, 3, stride, name=f"conv{number}")(x)
                x = nn.relu(BatchNorm(training, name=f"bn{number}")(x))
            stages.append(x)
        return stages
