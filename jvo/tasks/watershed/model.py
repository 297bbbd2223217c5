"""RefineNet (Lin et al., 2017) on a ResNet, with linear heads at each supervised stride."""

import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jvo.nn.layers import Features, conv
from jvo.nn.plugins import make_backbone, maps_at_strides
from jvo.nn.resnet import ResNet
from jvo.tasks.watershed.config import STRIDES, ModelConfig

Maps = Mapping[str, Mapping[int, Float[Array, "batch height width members channels"]]]  # By head and stride.
_MEAN, _DEVIATION = 0.45, 0.226  # ImageNet's, over all three colours.


class Head(NamedTuple):
    name: str
    stamp: str
    channels: int
    strides: tuple[int, ...]


class WatershedNet(nn.Module):
    config: ModelConfig
    heads: tuple[Head, ...]
    members: int = 1

    @nn.compact
    def __call__(self, images: Features, hint: Features | None, training: bool) -> Maps:
        """`images` run from 0 to 1, and their sides are multiples of the backbone's stride."""
        config, maps = self.config, {}
        if config.help:
            hint = jnp.zeros_like(images[..., :1]) if hint is None else hint
            mix = nn.Conv(images.shape[-1], (3, 3), kernel_init=_passing_the_image, name="help")
            images = nn.relu(mix(jnp.concatenate([images, hint], -1)))
        taps = self.taps((images - _MEAN) / _DEVIATION, training)
        groups = [[head for head in self.heads if head.stamp in stamps] for stamps in config.decoders]
        for number, heads in enumerate(filter(None, groups), 1):
            blocks = Decoder(config.width, name="decoder" if number == 1 else f"decoder_{number}")(taps)
            for head in heads:
                maps[head.name] = {
                    stride: self.head(head, stride, blocks[STRIDES.index(stride)]) for stride in head.strides
                }
        return maps

    @nn.nowrap
    def taps(self, images: Features, training: bool) -> list[Features]:
        config = self.config
        if config.backbone:
            strides = (4, 8, 16, 32)[: config.stages]
            return maps_at_strides(make_backbone(config.backbone), images, training, strides)
        backbone = ResNet(
            config.depth,
            config.backbone_width,
            stages=config.stages,
            norm_decay=config.norm_decay,
            name="backbone",
        )
        return backbone(images, training)

    @nn.nowrap
    def head(self, head: Head, stride: int, x: Features) -> Array:
        x = _conv(self.members * head.channels, 1, name=f"head_{head.name}_{stride}")(x)
        # A linear head commutes with the enlargement, and has far fewer pixels to do before it.
        x = _enlarge(x, 4) if stride == 1 else x
        return x.reshape(*x.shape[:3], self.members, head.channels)


class Decoder(nn.Module):
    width: int

    @nn.compact
    def __call__(self, taps: Sequence[Features]) -> list[Features]:
        """A block's output for each tap, finest first."""
        outputs: list[Features] = []
        for level, tap in reversed(list(enumerate(taps))):
            stride = 4 * 2**level
            x = nn.relu(_conv(self.width, 1, name=f"tap_{stride}")(tap))
            outputs.insert(0, Refine(name=f"refine_{stride}")(x, outputs[0] if outputs else None))
        return outputs


class Refine(nn.Module):
    """Fusion, chained pooling and a residual unit."""

    @nn.compact
    def __call__(self, fine: Features, coarse: Features | None) -> Features:
        width = fine.shape[-1]

        def branches(x: Features, name: str) -> Features:
            a, b = (_conv(width, 3, name=f"{name}_{k}")(Residual(name=f"{name}_{k}_unit")(x)) for k in "ab")
            return a + b

        x = branches(fine, "fine")
        if coarse is not None:
            x += _enlarge(branches(coarse, "coarse"), 2)
        x = pooled = nn.relu(x)
        for number in (1, 2):
            pooled = _conv(width, 3, name=f"pool_{number}")(max_pool_5(pooled))
            x += pooled
        return Residual(name="unit")(x)


class Residual(nn.Module):
    @nn.compact
    def __call__(self, x: Features) -> Features:
        hidden = _conv(x.shape[-1], 3, name="conv1")(nn.relu(x))
        return x + _conv(x.shape[-1], 3, name="conv2")(nn.relu(hidden))


def max_pool_5(x: Features) -> Features:
    """5x5 at stride 1, along each axis in turn."""
    for window in ((5, 1), (1, 5)):
        x = nn.max_pool(x, window, padding="SAME")
    return x


_conv = functools.partial(conv, use_bias=True)


def _enlarge(x: Features, factor: int) -> Features:
    batch, height, width, channels = x.shape
    return jax.image.resize(x, (batch, factor * height, factor * width, channels), "bilinear")


def _passing_the_image(key: Array, shape: Sequence[int], dtype: jnp.dtype = jnp.float32) -> Array:
    """A pretrained backbone sees the image as it is, and at first a faint trace of the help."""
    return jnp.zeros(shape, dtype).at[1, 1].set(jnp.eye(shape[2], shape[3], dtype=dtype).at[-1].set(0.1))
