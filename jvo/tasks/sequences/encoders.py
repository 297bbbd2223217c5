"""Encoders: from normalised frames to one feature vector for each step between them."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jvo.nn.correlation import correlate, offsets
from jvo.nn.layers import BatchNorm, Features
from jvo.nn.plugins import feature_maps, make_backbone, maps_at_strides
from jvo.tasks.sequences.config import ModelConfig
from jvo.tasks.sequences.layers import Steps, Style, Valid, leaky
from jvo.training.update.padding import masked_batch_norm

Frames = Float[Array, "batch frames height width 3"]

# Kernel, stride, channels and dropout rate.
FLOWNET_LAYERS = {
    "conv1": (7, 2, 64, 0.2),
    "conv2": (5, 2, 128, 0.2),
    "conv3": (5, 2, 256, 0.2),
    "conv3_1": (3, 1, 256, 0.2),
    "conv4": (3, 2, 512, 0.2),
    "conv4_1": (3, 1, 512, 0.2),
    "conv5": (3, 2, 512, 0.2),
    "conv5_1": (3, 1, 512, 0.2),
    "conv6": (3, 2, 1024, 0.5),
}
_AFTER_CORRELATION = {"conv4": (1, 1, 256, 0.2), "conv5": (3, 2, 256, 0.2), "conv6": (3, 2, 256, 0.5)}
_RADIUS = 3  # Cells of four pixels that are searched on each side.
_SHARPNESS = 12.0  # Turns cosine similarities into logits.


class FlowNet(nn.Module):
    """The contracting half of FlowNetS (Dosovitskiy et al., 2015), on each two frames stacked."""

    config: ModelConfig
    style: Style

    @nn.compact
    def __call__(self, frames: Frames, valid: Valid) -> Steps:
        x = jnp.concatenate(_neighbours(frames), axis=-1)
        if path := self.config.backbone:
            with masked_batch_norm(valid.ravel()):
                x = feature_maps(make_backbone(path), x, self.style.training)[-1]
        else:
            for name, layer in FLOWNET_LAYERS.items():
                x = _Layer(self.config, self.style, *layer, name=name)(x, valid.ravel())
        return x.transpose(0, 3, 1, 2).reshape(*valid.shape, -1)  # Channels first, as PyTorch flattens.


class Correlation(nn.Module):
    """Describes each frame once, and compares each cell with those near it in the next frame.

    FlowNetS has to discover matching, which takes pretraining or a long run. Here matching is built in.
    """

    config: ModelConfig
    style: Style

    @nn.compact
    def __call__(self, frames: Frames, valid: Valid) -> Steps:
        x = frames.reshape(-1, *frames.shape[2:])
        if path := self.config.backbone:
            with masked_batch_norm(jnp.pad(valid, ((0, 0), (1, 0)), constant_values=True).ravel()):
                (x,) = maps_at_strides(make_backbone(path), x, self.style.training, [4])
        else:
            x = leaky(nn.Conv(self.config.scaled(64), (4, 4), 2, name="conv1")(x))
            x = leaky(nn.Conv(self.config.scaled(128), (4, 4), 2, name="conv2")(x))
            x = nn.Conv(self.config.scaled(128), (3, 3), name="conv3")(x)
        x = x * jax.lax.rsqrt((x * x).sum(-1, keepdims=True) + 1e-4)
        scores = correlate(*_neighbours(x.reshape(*frames.shape[:2], *x.shape[1:])), _RADIUS)
        chances = nn.softmax(_SHARPNESS * scores)
        x = jnp.concatenate([chances, chances @ offsets(_RADIUS).astype(chances.dtype)], axis=-1)
        for name, layer in _AFTER_CORRELATION.items():
            x = _Layer(self.config, self.style, *layer, name=name)(x, valid.ravel())
        return x.reshape(*valid.shape, -1)


class _Layer(nn.Module):
    config: ModelConfig
    style: Style
    size: int
    stride: int
    channels: int
    dropout: float

    @nn.compact
    def __call__(self, x: Features, valid: Bool[Array, " batch"]) -> Features:
        config, height = self.config, x.shape[1]
        if config.parts.coord_conv:
            rows = (jnp.arange(height) / height).astype(x.dtype)[:, None, None]
            x = jnp.concatenate([x, jnp.broadcast_to(rows, (*x.shape[:3], 1))], axis=-1)
        width = config.scaled(self.channels)
        x = self.style.conv(x, width, self.size, self.stride, "conv", bias=not config.batch_norm)
        if config.batch_norm:
            x = BatchNorm(self.style.training, name="norm")(x, valid)
        return self.style.drop(leaky(x), self.dropout)


def _neighbours(x: Float[Array, "batch frames height width channels"]) -> tuple[Features, Features]:
    """The earlier and the later frame of every step."""
    return x[:, :-1].reshape(-1, *x.shape[2:]), x[:, 1:].reshape(-1, *x.shape[2:])
