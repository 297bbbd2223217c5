"""The pieces that the networks are made of."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from jvo.nn.layers import BatchNorm, Features
from jvo.nn.plugins import make_backbone, maps_at_strides
from jvo.nn.resnet import ResNet
from jvo.nn.vgg import VGG19, SmallNet
from jvo.tasks.keypoints.config import ModelConfig


class Network(nn.Module):
    """A base whose methods add named layers to the network that calls them."""

    config: ModelConfig

    @nn.nowrap
    def backbone(self, images: Features, training: bool, stages: int) -> list[Features]:
        """Features at strides 4, 8 and 16, as far as `stages` goes."""
        kind = self.config.backbone
        if self.config.user_backbone:
            return maps_at_strides(make_backbone(kind), images, training, (4, 8, 16)[:stages])
        width = self.config.backbone_width or (16 if kind == "small" else 64)
        if kind.startswith("resnet"):
            depth = int(kind.removeprefix("resnet"))
            return ResNet(depth, width, stages=stages, name="backbone")(images, training)
        return (SmallNet if kind == "small" else VGG19)(width, stages, name="backbone")(images, training)

    @nn.nowrap
    def conv(self, x: Features, width: int, size: int, name: str, *, use_bias: bool = True) -> Features:
        start = nn.initializers.normal(0.01)
        return nn.Conv(width, (size, size), use_bias=use_bias, kernel_init=start, name=name)(x)

    @nn.nowrap
    def convs(self, x: Features, count: int, size: int, name: str) -> Features:
        for index in range(count):
            x = nn.relu(self.conv(x, self.config.width, size, f"{name}_{index}"))
        return x

    @nn.nowrap
    def conv_norm(self, x: Features, width: int, training: bool, name: str) -> Features:
        x = self.conv(x, width, 3, name, use_bias=False)
        return nn.relu(BatchNorm(training, name=f"{name}_norm")(x))

    @nn.nowrap
    def contexts(self, x: Features, count: int, width: int, training: bool, name: str) -> Features:
        """Blocks of three parallel chains, of one, two and three layers."""
        for block in range(count):
            chains = [x] * 3
            for chain in range(3):
                for layer in range(chain + 1):
                    chains[chain] = self.conv_norm(
                        chains[chain], width, training, f"{name}_context{block}_{chain}{layer}"
                    )
            x = jnp.concatenate(chains, -1)
        return x


def upsample(x: Features, like: Features) -> Features:
    """Bilinear, to twice the size, and cropped to a finer map whose size may be odd."""
    batch, height, width, channels = x.shape
    doubled = jax.image.resize(x, (batch, 2 * height, 2 * width, channels), "bilinear")
    return doubled[:, : like.shape[1], : like.shape[2]]


def gated(x: Features, heatmaps: Features, strength: float) -> Features:
    return x * jnp.exp(strength * heatmaps.max(-1, keepdims=True)) if strength else x
