"""The heatmap networks. Each gives a list of heads, all supervised, and predicts from the last."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from jvo.nn.layers import Features
from jvo.tasks.keypoints.blocks import Network, gated, upsample


class Head(NamedTuple):
    name: str
    stride: int
    heatmaps: Features
    limbs: Features | None = None
    mask_logits: Features | None = None


class HeatmapNetwork(Network):
    landmarks: int
    limb_channels: int
    categories: int

    @nn.nowrap
    def head(self, x: Features, stride: int, training: bool, name: str) -> Head:
        def branch(kind: str, channels: int) -> Features:
            if self.config.head_norm:
                hidden = self.conv_norm(x, self.config.width, training, f"{name}_{kind}")
            else:
                hidden = self.convs(x, 1, 3, f"{name}_{kind}")
            return self.conv(hidden, channels, 1, f"{name}_{kind}_out")

        limbs = branch("limbs", self.limb_channels) if self.limb_channels else None
        return Head(name, stride, branch("heat", self.landmarks), limbs)


class Pyramid(HeatmapNetwork):
    """A cascaded pyramid, after Chen et al. (2018): a global and a refining head at strides 16, 8 and 4."""

    @nn.compact
    def __call__(self, images: Features, training: bool) -> list[Head]:
        config, heads, carry = self.config, [], None
        taps = self.backbone(images, training, 3)[::-1]
        for stride, tap, width in zip((16, 8, 4), taps, config.context_widths, strict=True):
            x = self.conv_norm(tap, config.width, training, f"lateral_{stride}")
            if carry is not None:
                x += upsample(carry, x)
            for kind, count in (("global", config.global_contexts), ("refine", config.contexts)):
                x = self.contexts(x, count, width, training, f"{kind}_{stride}")
                heads.append(self.head(x, stride, training, f"{kind}_{stride}"))
            if stride > 4:
                carry = self.conv_norm(x, config.width, training, f"carry_{stride}")
                carry = gated(carry, jax.lax.stop_gradient(heads[-1].heatmaps), config.gate)
        return heads


class Stages(HeatmapNetwork):
    """Stages at stride 8, after Wei et al. (2016). Each looks hardest where the one before found points."""

    @nn.compact
    def __call__(self, images: Features, training: bool) -> list[Head]:
        config, heads = self.config, list[Head]()
        x = shared = self.conv_norm(self.backbone(images, training, 2)[-1], config.width, training, "shared")
        for stage in range(1, config.stages + 1):
            if heads:
                x = gated(jnp.concatenate([x, shared], -1), heads[-1].heatmaps, config.gate)
            x = self.contexts(x, config.contexts, config.context_widths[1], training, f"stage_{stage}")
            heads.append(self.head(x, 8, training, f"stage_{stage}"))
        return heads


class MaskNet(HeatmapNetwork):
    """Finds the object's box as a mask, and then two rounds of heatmaps under it."""

    @nn.compact
    def __call__(self, images: Features, training: bool) -> list[Head]:
        features = self.backbone(images, training, 2)[-1]
        trunk = self.convs(features, 5, 7, "trunk")
        logits = self.conv(self.convs(trunk, 3, 3, "mask"), self.categories, 3, "mask_out")
        mask = jax.lax.stop_gradient(nn.sigmoid(logits))

        def heatmaps(x: Features, name: str) -> Features:
            return self.conv(self.convs(x, 1, 3, name), self.landmarks, 3, f"{name}_out")

        first = heatmaps(trunk := gated(trunk, mask, 1), "first")
        x = self.convs(jnp.concatenate([features, trunk, first], -1), 5, 7, "second")
        return [Head("first", 8, first, None, logits), Head("second", 8, heatmaps(gated(x, mask, 1), "last"))]
