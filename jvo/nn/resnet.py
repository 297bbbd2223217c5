"""ResNets (He et al., 2016) at any width, with GroupNorm or BatchNorm."""

import functools
from collections.abc import Callable

import flax.linen as nn

from jvo.nn.layers import BatchNorm, Features, GroupNorm, conv
from jvo.nn.pooling import max_pool

BLOCKS = {10: (1, 1, 1, 1), 18: (2, 2, 2, 2), 50: (3, 4, 6, 3), 101: (3, 4, 23, 3), 152: (3, 8, 36, 3)}


class ResNet(nn.Module):
    """The defaults give the standard network. Layers have torchvision's names, with _ for its dots."""

    depth: int = 18
    width: int = 64
    groups: int | None = None  # Of GroupNorm. With none, it is BatchNorm.
    stages: int = 4  # The later ones are left out.
    norm_decay: float = 0.9  # Of BatchNorm's statistics.

    @nn.compact
    def __call__(self, x: Features, training: bool) -> list[Features]:
        """The output of each stage, at strides 4, 8, 16 and 32."""
        norm: Callable[..., nn.Module] = (
            functools.partial(GroupNorm, self.groups)
            if self.groups
            else functools.partial(BatchNorm, training, self.norm_decay)
        )
        x = nn.relu(max_pool(norm(name="bn1")(conv(self.width, 7, 2, name="conv1")(x))))
        stages = []
        for stage, count in enumerate(BLOCKS[self.depth][: self.stages]):
            for index in range(count):
                stride, name = 2 if stage > 0 and index == 0 else 1, f"layer{stage + 1}_{index}"
                x = Block(self.width * 2**stage, stride, self.depth >= 50, norm, name=name)(x)
            stages.append(x)
        return stages


class Block(nn.Module):
    width: int
    stride: int
    bottleneck: bool
    norm: Callable[..., nn.Module]

    @nn.compact
    def __call__(self, x: Features) -> Features:
        layers = [(self.width, 3, self.stride), (self.width, 3, 1)]
        if self.bottleneck:
            layers = [(self.width, 1, 1), (self.width, 3, self.stride), (4 * self.width, 1, 1)]
        y = x
        for number, layer in enumerate(layers, 1):
            y = conv(*layer, name=f"conv{number}")(nn.relu(y) if number > 1 else y)
            y = self.norm(name=f"bn{number}")(y)
        if self.stride > 1 or x.shape != y.shape:
            x = conv(y.shape[-1], 1, self.stride, name="downsample_0")(x)
            x = self.norm(name="downsample_1")(x)
        return nn.relu(x + y)
