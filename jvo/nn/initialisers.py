"""The first weights that the originals' frameworks give a layer, where they are not Flax's."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Array

Initialiser = Callable[..., Array]  # Of a key, a shape and a dtype.

TORCH_KERNEL = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")


class LayerInit(NamedTuple):
    kernel: Initialiser
    bias: Initialiser = nn.initializers.zeros


def torch_uniform(fan_in: int) -> Initialiser:
    """PyTorch's default for the kernel and the bias of a linear layer or a convolution."""

    def draw(key: Array, shape: tuple[int, ...], dtype: jnp.dtype = jnp.float32) -> Array:
        return jax.random.uniform(key, shape, dtype, -1, 1) / math.sqrt(fan_in)

    return draw


def he_by_fan_out(groups: int = 1) -> Initialiser:
    """What torchvision and timm give the convolutions of a backbone."""
    return nn.initializers.variance_scaling(2 * groups, "fan_out", "normal")


def redraw(key: Array, params: Any, choose: Callable[[str, tuple[int, ...]], LayerInit | None]) -> Any:
    """`params`, drawn anew in each layer for whose path and kernel's shape `choose` gives initialisers."""
    leaves = flatten_dict(params, sep="/")
    for number, layer in enumerate(
        sorted(p.removesuffix("/kernel") for p in leaves if p.endswith("/kernel"))
    ):
        if chosen := choose(layer, leaves[f"{layer}/kernel"].shape):
            keys = jax.random.split(jax.random.fold_in(key, number))
            for name, draw, own_key in zip(chosen._fields, chosen, keys, strict=True):
                if (old := leaves.get(f"{layer}/{name}")) is not None:
                    leaves[f"{layer}/{name}"] = draw(own_key, old.shape, old.dtype)
    return unflatten_dict(leaves, sep="/")
