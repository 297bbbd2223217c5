"""From frames to encodings and back. A frame is an image from -1 to 1, or a state."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jvo.geometry.warp import sample
from jvo.nn.layers import batch_norm, conv
from jvo.tasks.prediction.config import ModelConfig
from jvo.tasks.prediction.layers import MLP, leaky_relu, linear

_COMPONENTS = 5
_MLP_LAYERS = 2


class Decoded(NamedTuple):
    """The law of each value of each frame: the means of its equally likely components, and their spread."""

    means: Float[Array, "batch nodes *frame components"]
    log_scales: Array  # Like `means` for the logistic mixture; one number for the Gaussian.

    @property
    def frames(self) -> Float[Array, "batch nodes *frame"]:
        return self.means.mean(-1)


def _convolves(config: ModelConfig, frame: Sequence[int]) -> bool:
    return config.codec == "conv" and len(frame) == 3


def _widths(config: ModelConfig, size: int) -> list[int]:
    """Of the encoder's maps, from half of the image's size down to 4x4."""
    return [config.conv_width * 2**index for index in range(size.bit_length() - 3)]


def _codec_mlp(config: ModelConfig, size: int) -> MLP:
    return MLP(size, config.mlp_width, min(config.mlp_layers, _MLP_LAYERS), name="mlp")


class Encoder(nn.Module):
    config: ModelConfig

    @nn.compact
    def __call__(self, x: Float[Array, "batch ..."], training: bool) -> tuple[Array, list[Array]]:
        """The encodings, and the feature maps on the way to them."""
        config, maps = self.config, []
        if not _convolves(config, x.shape[1:]):
            return _codec_mlp(config, config.encoding_size)(x.reshape(len(x), -1)), []
        for index, width in enumerate(_widths(config, x.shape[1])):
            x = conv(width, 4, 2, use_bias=not index, name=f"conv{index}")(x)
            x = leaky_relu(batch_norm(training, name=f"norm{index}")(x) if index else x)
            maps.append(x)
        return linear(config.encoding_size, "output")(x.reshape(len(x), -1)), maps


class Decoder(nn.Module):
    config: ModelConfig

    @nn.compact
    def __call__(
        self,
        encodings: Float[Array, "batch nodes size"],
        ends: Float[Array, "batch 2 *frame"],
        start_maps: Sequence[Array],
        training: bool,
    ) -> Decoded:
        config, frame, leading = self.config, ends.shape[2:], encodings.shape[:2]
        mixture, channels = config.output == "logistic_mixture", frame[-1]
        laws = channels * (2 * _COMPONENTS if mixture else 1)
        depth = laws + {"none": 0, "blend": 3, "flow": 9}[config.pixel_copy]
        if _convolves(config, frame):
            raw = self._convolve(encodings, start_maps, frame[0], depth, training)
        else:
            raw = _codec_mlp(config, math.prod(frame[:-1]) * depth)(encodings)
        raw = raw.reshape(*leading, *frame[:-1], depth)
        means = raw[..., :laws].reshape(*leading, *frame, -1)
        if mixture:
            means, log_scales = jnp.tanh(means[..., :_COMPONENTS] / 2), means[..., _COMPONENTS:]  # A sigmoid.
        else:
            means = jnp.tanh(means) if len(frame) == 3 else means
            log_scales = self.param("log_std", nn.initializers.zeros, ())
        return Decoded(means if depth == laws else copy_pixels(means, ends, raw[..., laws:]), log_scales)

    def _convolve(self, x: Array, maps: Sequence[Array], size: int, depth: int, training: bool) -> Array:
        widths, nodes = _widths(self.config, size), x.shape[1]
        x = linear(16 * widths[-1], "input")(x).reshape(-1, 4, 4, widths[-1])
        x = nn.relu(batch_norm(training, name="input_norm")(x))
        for index in reversed(range(len(widths))):
            if self.config.skips and index % 2 == 0:
                x = jnp.concatenate([x, jnp.repeat(maps[index], nodes, axis=0)], -1)
            x = jax.image.resize(x, (len(x), 2 * x.shape[1], 2 * x.shape[2], x.shape[3]), "bilinear")
            x = nn.Conv(widths[max(index - 1, 0)], (4, 4), use_bias=not index, name=f"conv{index}")(x)
            x = nn.relu(batch_norm(training, name=f"norm{index}")(x)) if index else jnp.tanh(x)
        return nn.Conv(depth, (4, 4), name="output")(x)


def copy_pixels(
    drawn: Float[Array, "batch nodes height width channels components"],
    ends: Float[Array, "batch 2 height width channels"],
    controls: Float[Array, "batch nodes height width 3_or_9"],
) -> Array:
    """Blends what was drawn with the start and the goal, by a softmax over the first controls.

    With nine controls, warped copies of both join the blend, and the last four are their flows in pixels.
    """
    sources = [ends[:, None, 0], ends[:, None, 1]]
    if controls.shape[-1] == 9:
        rows, columns = jnp.indices(ends.shape[2:4])
        warp = jax.vmap(jax.vmap(sample, (None, 0, 0)))
        for side, flow in enumerate((controls[..., 5:7], controls[..., 7:9])):
            sources.append(warp(ends[:, side], columns + flow[..., 0], rows + flow[..., 1]))
    shares = nn.softmax(controls[..., : len(sources) + 1])[..., None, None]
    layers = [drawn, *(source[..., None] for source in sources)]
    return sum(shares[..., index, :, :] * layer for index, layer in enumerate(layers))  # type: ignore[return-value]
