"""RegNetY-1.6GF (Radosavovic et al., 2020). It has timm's first weights, and its names with _ for dots."""

import functools

import flax.linen as nn

from jvo.nn.initialisers import TORCH_KERNEL, he_by_fan_out
from jvo.nn.layers import BatchNorm, Features, conv

_STAGES = ((48, 2), (120, 6), (336, 17), (888, 2))  # Width and blocks.
_GROUP_WIDTH = 24


class RegNetY(nn.Module):
    @nn.compact
    def __call__(self, x: Features, training: bool) -> list[Features]:
        """The output of each stage, at strides 4, 8, 16 and 32."""
        x, stages = nn.relu(_normalised(x, training, "stem", 32, 3, 2)), []
        for stage, (width, count) in enumerate(_STAGES, 1):
            for index in range(1, count + 1):
                x = Block(width, 2 if index == 1 else 1, name=f"s{stage}_b{index}")(x, training)
            stages.append(x)
        return stages


class Block(nn.Module):
    width: int
    stride: int

    @nn.compact
    def __call__(self, x: Features, training: bool) -> Features:
        y = nn.relu(_normalised(x, training, "conv1", self.width, 1))
        y = nn.relu(_normalised(y, training, "conv2", self.width, 3, self.stride, self.width // _GROUP_WIDTH))
        excite = functools.partial(conv, size=1, use_bias=True, kernel_init=he_by_fan_out())
        squeezed = excite(x.shape[-1] // 4, name="se_fc1")(y.mean((1, 2), keepdims=True))
        y *= nn.sigmoid(excite(self.width, name="se_fc2")(nn.relu(squeezed)))
        y = _normalised(y, training, "conv3", self.width, 1)
        return nn.relu(
            y + (_normalised(x, training, "downsample", self.width, 1, 2) if self.stride > 1 else x)
        )


def _normalised(
    x: Features, training: bool, name: str, width: int, size: int, stride: int = 1, groups: int = 1
) -> Features:
    # The stem is made anew for the number of input channels, and a block starts as its shortcut alone.
    kernel = TORCH_KERNEL if name == "stem" else he_by_fan_out(groups)
    scale = nn.initializers.zeros if name == "conv3" else nn.initializers.ones
    x = conv(width, size, stride, groups=groups, kernel_init=kernel, name=f"{name}_conv")(x)
    return BatchNorm(training, scale_init=scale, name=f"{name}_bn")(x)
