"""From frames to encodings and back. A frame is an image from -1 to 1, or a state."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jvo.geometry.warp import sample
from jvo.nn.kernels import Images, on_cpu
from jvo.nn.layers import BatchNorm, conv
from jvo.nn.plugins import feature_maps, make_backbone
from jvo.tasks.prediction.config import ModelConfig
from jvo.tasks.prediction.layers import MLP, Linear, as_function, leaky_relu
from jvo.tasks.prediction.upsampling import convolve, double_and_convolve

_COMPONENTS = 5
_MLP_LAYERS = 2
_FEATURES_AT_ONCE = 2**19


class Decoded(NamedTuple):
    """The law of each value of each frame: the means of its equally likely components, and their spread."""

    means: Float[Array, "batch nodes *frame components"]
    log_scales: Array  # Like `means` for the logistic mixture; one number for the Gaussian.

    @property
    def frames(self) -> Float[Array, "batch nodes *frame"]:
        components = jnp.unstack(self.means, axis=-1)  # Several times as fast on a CPU as a reduction.
        return functools.reduce(jnp.add, components) / len(components)


def convolves(config: ModelConfig, frame: Sequence[int]) -> bool:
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
        if config.backbone:
            maps = feature_maps(make_backbone(config.backbone), x, training)
            return Linear(config.encoding_size, name="output")(maps[-1].reshape(len(x), -1)), maps
        if not convolves(config, x.shape[1:]):
            return _codec_mlp(config, config.encoding_size)(x.reshape(len(x), -1)), []
        for index, width in enumerate(_widths(config, x.shape[1])):
            x = conv(width, 4, 2, use_bias=not index, name=f"conv{index}")(x)
            x = leaky_relu(BatchNorm(training, name=f"norm{index}")(x) if index else x)
            maps.append(x)
        return Linear(config.encoding_size, name="output")(x.reshape(len(x), -1)), maps


class Decoder(nn.Module):
    config: ModelConfig

    @nn.compact
    def __call__(
        self,
        encodings: Float[Array, "batch nodes size"],
        ends: Float[Array, "batch 2 *frame"],
        start_maps: Sequence[Array],
        training: bool = False,
        *,
        spread: bool = True,  # Without it, the mixture's log scales are left out, and not computed.
    ) -> Decoded:
        config, frame, leading = self.config, ends.shape[2:], encodings.shape[:2]
        mixture, channels = config.output == "logistic_mixture", frame[-1]
        # For each pixel: each channel's means and then its log scales, and last the controls of copying.
        laws = np.arange(channels * (2 * _COMPONENTS if mixture else 1)).reshape(channels, -1)
        depth = laws.size + {"none": 0, "blend": 3, "flow": 9}[config.pixel_copy]
        controls, laws = np.arange(laws.size, depth), laws if spread else laws[:, :_COMPONENTS]
        wanted = np.append(laws, controls)
        if convolves(config, frame):
            raw = _Conv(depth, name="output")(
                self._features(encodings, start_maps, frame[0], training), wanted
            )
        else:
            raw = _codec_mlp(config, math.prod(frame[:-1]) * depth)(encodings).reshape(-1, depth)
            raw = _columns(raw, wanted)
        raw = raw.reshape(*leading, *frame[:-1], len(wanted))
        means = raw[..., : laws.size].reshape(*leading, *frame, -1)
        if mixture:
            means, log_scales = jnp.tanh(means[..., :_COMPONENTS] / 2), means[..., _COMPONENTS:]  # A sigmoid.
        else:
            means = jnp.tanh(means) if len(frame) == 3 else means
            log_scales = self.param("log_std", nn.initializers.zeros, ())
        return Decoded(
            copy_pixels(means, ends, raw[..., laws.size :]) if len(controls) else means, log_scales
        )

    def _features(self, x: Array, maps: Sequence[Array], size: int, training: bool) -> Images:
        widths = _widths(self.config, size)
        x = Linear(16 * widths[-1], name="input")(x).reshape(-1, 4, 4, widths[-1])
        x = nn.relu(BatchNorm(training, name="input_norm")(x))
        by_size = {own.shape[1:3]: own for own in maps}  # A user's backbone may not have every size.
        for index in reversed(range(len(widths))):
            skip = by_size.get(x.shape[1:3]) if self.config.skips and index % 2 == 0 else None
            x = _Doubling(widths[max(index - 1, 0)], not index, name=f"conv{index}")(x, skip, training)
            x = nn.relu(BatchNorm(training, name=f"norm{index}")(x)) if index else jnp.tanh(x)
        return x


def draw(
    decoder: Decoder, encodings: Array, ends: Array, start_maps: Sequence[Array]
) -> Float[Array, "batch nodes *frame"]:
    """A bound decoder's mean frames. A CPU draws a few at a time, so that their features stay in cache."""
    config, frame, nodes = decoder.config, ends.shape[2:], encodings.shape[1]
    decode = as_function(decoder)

    def at_once(encodings: Array, ends: Array, start_maps: Sequence[Array]) -> Array:
        return decode(encodings, ends, start_maps, spread=False).frames

    parts = math.ceil(nodes * math.prod(frame[:2]) * config.conv_width / _FEATURES_AT_ONCE)
    if parts == 1 or not convolves(config, frame):
        return at_once(encodings, ends, start_maps)

    def one_sequence(sequence: Any) -> Array:
        encodings, *given = jax.tree.map(lambda x: x[None], sequence)
        cut = jnp.pad(encodings, ((0, 0), (0, -nodes % parts), (0, 0))).reshape(
            parts, 1, -1, encodings.shape[2]
        )
        return jax.lax.map(lambda part: at_once(part, *given), cut).reshape(-1, *frame)[:nodes]

    return on_cpu(lambda *batch: jax.lax.map(one_sequence, batch), at_once, encodings, ends, start_maps)


class _Doubling(nn.Module):
    """Joins each sequence's `skip` to all of its nodes, doubles their size, and convolves."""

    width: int
    use_bias: bool

    @nn.compact
    def __call__(self, x: Images, skip: Images | None, training: bool) -> Images:
        own, joined = x.shape[-1], 0 if skip is None else skip.shape[-1]
        kernel = self.param("kernel", nn.initializers.lecun_normal(), (4, 4, own + joined, self.width))
        x = double_and_convolve(x, kernel[:, :, :own], training)
        if skip is not None:  # Its share is the same for all nodes.
            shared = double_and_convolve(skip, kernel[:, :, own:], training)
            x = (x.reshape(len(skip), -1, *x.shape[1:]) + shared[:, None]).reshape(x.shape)
        return x + self.param("bias", nn.initializers.zeros, (self.width,)) if self.use_bias else x


class _Conv(nn.Module):
    width: int

    @nn.compact
    def __call__(self, x: Images, wanted: np.ndarray) -> Images:
        kernel = self.param("kernel", nn.initializers.lecun_normal(), (4, 4, x.shape[-1], self.width))
        bias = self.param("bias", nn.initializers.zeros, (self.width,))
        return convolve(x, _columns(kernel, wanted)) + _columns(bias, wanted)


def _columns(x: Array, wanted: np.ndarray) -> Array:
    return x if len(wanted) == x.shape[-1] else x[..., wanted]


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
