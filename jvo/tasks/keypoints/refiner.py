"""The patch refiner: a small U-Net for each landmark, which looks again at the pixels around an estimate."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jvo.nn.layers import Features
from jvo.tasks.keypoints.blocks import Network, upsample
from jvo.tasks.keypoints.config import ModelConfig


class UNet(Network):
    @nn.compact
    def __call__(self, x: Features, training: bool) -> Float[Array, "batch height width"]:
        widths, skips = [factor * self.config.width for factor in (1, 2, 4, 4)], []
        for level, width in enumerate(widths):
            if level:
                skips.append(x)
                x = _halve(x)
            for layer in range(2):
                x = self.conv_norm(x, width, training, f"down{level}_{layer}")
        for level, skip in reversed(list(enumerate(skips))):
            x = jnp.concatenate([upsample(x, skip), skip], -1)
            x = self.conv_norm(x, widths[level], training, f"up{level}")
        return self.conv(self.conv_norm(x, widths[0], training, "last"), 1, 3, "out")[..., 0]


def _halve(x: Features) -> Features:
    """2x2 max-pooling. Under the `vmap` over landmarks, Flax's has an axis too many for ONNX."""
    x = jnp.maximum(x[:, ::2], x[:, 1::2])
    return jnp.maximum(x[:, :, ::2], x[:, :, 1::2])


class Refiner(nn.Module):
    config: ModelConfig

    @nn.compact
    def __call__(self, patches: Float[Array, "batch landmarks side side 3"], training: bool) -> Features:
        """A heatmap at stride 1 for each patch. No landmark's network sees another's features."""
        each = nn.vmap(
            UNet,
            variable_axes={"params": 0, "batch_stats": 0},
            split_rngs={"params": True},
            in_axes=(1, None),
            out_axes=3,
        )
        return each(self.config, name="unets")(patches, training)


def cut_patches(
    images: Features, centres: Float[Array, "batch landmarks 2"], side: int
) -> tuple[Float[Array, "batch landmarks side side 3"], Int[Array, "batch landmarks 2"]]:
    """Patches of normalised images, and the place of each one's first pixel."""
    origins = jnp.round(centres.clip(0, images.shape[1] - 1) - (side - 1) / 2).astype(jnp.int32)
    padded = jnp.pad(images, ((0, 0), (side, side), (side, side), (0, 0)))
    columns, rows = (origins[..., axis, None] + side + jnp.arange(side) for axis in (0, 1))
    batch, height, width, _ = padded.shape
    image = jnp.arange(batch)[:, None, None, None]
    places = (image * height + rows[..., None]) * width + columns[..., None, :]
    return padded.reshape(-1, 3)[places], origins  # One flat gather, which ONNX's converters know.
