"""ResNets (He et al., 2016) with GroupNorm, at any width."""

import flax.linen as nn

from jvo.nn.layers import Features, GroupNorm, conv, max_pool


class ResNet(nn.Module):
    """The defaults give the half-width ResNet-18. Its output is 32 times smaller than its input."""

    blocks: tuple[int, ...] = (2, 2, 2, 2)
    width: int = 32
    groups: int = 16

    @nn.compact
    def __call__(self, x: Features) -> Features:
        x = conv(self.width, 7, 2, name="stem_conv")(x)
        x = max_pool(nn.relu(GroupNorm(self.groups, name="stem_norm")(x)))
        for stage, count in enumerate(self.blocks):
            for index in range(count):
                stride = 2 if stage > 0 and index == 0 else 1
                x = Block(self.width * 2**stage, stride, self.groups, name=f"stage{stage + 1}_{index}")(x)
        return x


class Block(nn.Module):
    width: int
    stride: int
    groups: int

    @nn.compact
    def __call__(self, x: Features) -> Features:
        def normalised(x: Features, size: int, stride: int, name: str) -> Features:
            x = conv(self.width, size, stride, name=f"{name}_conv")(x)
            return GroupNorm(self.groups, name=f"{name}_norm")(x)

        y = normalised(nn.relu(normalised(x, 3, self.stride, "first")), 3, 1, "second")
        return nn.relu(y + (x if x.shape == y.shape else normalised(x, 1, self.stride, "shortcut")))
