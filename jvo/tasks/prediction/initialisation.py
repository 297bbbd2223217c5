"""The first weights of video-gcp, for `task.model.init: original`.

It draws Xavier-normal weights for its fully connected MLPs, and leaves PyTorch's defaults everywhere else.
"""

import functools
import math

import jax
from jaxtyping import Array

from jvo.nn.initialisers import LayerInit, redraw, torch_uniform
from jvo.tasks.prediction.codec import convolves
from jvo.tasks.prediction.model import Model
from jvo.training.task import Params

# On images, its other MLPs are 3x3 convolutions on 1x1 maps, whose idle taps count in the fan-in.
_FULLY_CONNECTED = ("inverse_model", "cost_model", "predictor/initial", "predictor/reader_initial")
_TAPS = 9
_XAVIER_NORMAL = jax.nn.initializers.variance_scaling(1, "fan_avg", "normal")  # Flax's is truncated.


def as_in_the_original(model: Model, key: Array, params: Params) -> Params:
    return redraw(key, params, functools.partial(_layer_init, convolves(model.config, model.sizes.frame)))


def _layer_init(on_images: bool, path: str, shape: tuple[int, ...]) -> LayerInit | None:
    if "encoder/backbone" in path:  # The user's own.
        return None
    owner, _, name = path.rpartition("/")
    fan_in = math.prod(shape[:-1])
    if name.startswith("gates"):
        return LayerInit(torch_uniform(shape[-1] // 4), _gate_biases)
    if path == "decoder/input":  # A transposed convolution, for which PyTorch counts the outputs.
        return LayerInit(torch_uniform(shape[-1]))
    plain = name.startswith(("conv", "merge")) or owner.endswith(("lstm", "reader", "encoder", "decoder"))
    if not plain and (not on_images or owner in _FULLY_CONNECTED):
        return LayerInit(_XAVIER_NORMAL)
    uniform = torch_uniform(fan_in if plain else _TAPS * fan_in)
    # There, a layer that is normalised has no bias.
    return LayerInit(uniform) if name.startswith("hidden") else LayerInit(uniform, uniform)


def _gate_biases(key: Array, shape: tuple[int], dtype: jax.typing.DTypeLike) -> Array:
    """The sum of PyTorch's two biases, which are both 1 at the forget gate. `LSTM` adds the second 1."""
    width = shape[0] // 4
    return torch_uniform(width)(key, (2, *shape), dtype).sum(0).at[width : 2 * width].set(1)
