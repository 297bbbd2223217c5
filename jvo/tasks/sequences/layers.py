"""What the encoders, cores and heads share."""

from typing import NamedTuple

import flax.linen as nn
from jaxtyping import Array, Bool, Float

from jvo.nn.dropout import Dropout
from jvo.nn.initialisers import TORCH_KERNEL, torch_uniform
from jvo.nn.layers import Features, conv, dense

Steps = Float[Array, "batch steps width"]
Valid = Bool[Array, "batch steps"]  # False on the padding at the end of a short segment.

HE_NORMAL = nn.initializers.variance_scaling(2, "fan_in", "normal")


class Style(NamedTuple):
    """How a part makes its layers."""

    he_init: bool
    training: bool
    dropout: float  # Multiplies each rate.

    def drop(self, x: Array, rate: float) -> Array:
        return Dropout(rate * self.dropout if self.training else 0)(x)

    def regularise(self, x: Array) -> Array:
        return leaky(self.drop(x, 0.5))

    def linear(self, x: Array, width: int, name: str) -> Array:
        if self.he_init:
            return nn.Dense(width, kernel_init=HE_NORMAL, name=name)(x)
        return dense(x.shape[-1], width, name=name)(x)

    def conv(self, x: Features, width: int, size: int, stride: int, name: str, *, bias: bool) -> Features:
        torch = TORCH_KERNEL, torch_uniform(size * size * x.shape[-1])
        kernel, shift = (HE_NORMAL, nn.initializers.zeros) if self.he_init else torch
        return conv(width, size, stride, name=name, use_bias=bias, kernel_init=kernel, bias_init=shift)(x)


def leaky(x: Array) -> Array:
    return nn.leaky_relu(x, 0.1)
