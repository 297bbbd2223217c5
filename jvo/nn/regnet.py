"""RegNetY-1.6GF (Radosavovic et al., 2020). Layers have timm's names, with _ for its dots."""

import flax.linen as nn

from jvo.nn.layers import Features, batch_norm, conv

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
        squeezed = conv(x.shape[-1] // 4, 1, use_bias=True, name="se_fc1")(y.mean((1, 2), keepdims=True))
        y *= nn.sigmoid(conv(self.width, 1, use_bias=True, name="se_fc2")(nn.relu(squeezed)))
        y = _normalised(y, training, "conv3", self.width, 1)
        return nn.relu(
            y + (_normalised(x, training, "downsample", self.width, 1, 2) if self.stride > 1 else x)
        )


def _normalised(
    x: Features, training: bool, name: str, width: int, size: int, stride: int = 1, groups: int = 1
) -> Features:
    return batch_norm(training, name=f"{name}_bn")(
        conv(width, size, stride, groups=groups, name=f"{name}_conv")(x)
    )
