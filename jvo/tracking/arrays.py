"""Fixed-shape operations that the stages share: choices, masked statistics and filters."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jvo.geometry.linalg import Scalar, keep

Flag = Bool[Array, ""]
Index = Int[Array, ""]

# In squared sigmas. Beyond it a residual gets no weight at all: those on a moving object would add up.
FAR_OUT = 7.0**2

_Tree = TypeVar("_Tree")
_BLOCK = 64  # Points whose patches fit a first-level cache together.


def choose(condition: Bool[Array, "..."], if_true: _Tree, if_false: _Tree) -> _Tree:
    """`jnp.where` over whole pytrees."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)


def branch(condition: Flag, rare: Callable[[], _Tree], usual: Callable[[], _Tree]) -> _Tree:
    """`lax.cond`. Under `vmap` that runs both sides; this skips `rare` if no member of the batch needs it."""
    return jax.lax.cond(_in_any(condition), lambda: jax.lax.cond(condition, rare, usual), usual)


@jax.custom_batching.custom_vmap
def _in_any(condition: Flag) -> Flag:
    return condition


@_in_any.def_vmap
def _in_any_of_batch(
    _size: int, _batched: list[bool], conditions: Bool[Array, " batch"]
) -> tuple[Flag, bool]:
    return _in_any(conditions.any()), False


def in_blocks(function: Callable[..., Array], *arrays: Array) -> Array:
    """Applies a function that treats each point alone. On a CPU it goes through them a block at a time.

    Rows of 384 points lie a multiple of 512 bytes apart, so they compete for a few sets of the cache.
    """
    if arrays[0].shape[-1] % (2 * _BLOCK):
        return function(*arrays)

    def blocked(*arrays: Array) -> Array:
        blocks = (jnp.moveaxis(array.reshape(*array.shape[:-1], -1, _BLOCK), -2, 0) for array in arrays)
        result = jnp.moveaxis(jax.vmap(function)(*blocks), 0, -2)
        return keep(result.reshape(*result.shape[:-2], -1))

    return jax.lax.platform_dependent(*arrays, cpu=blocked, default=function)


def pick(tree: _Tree, index: Any) -> _Tree:
    """Indexes the first axis of every array in a pytree."""
    return jax.tree.map(lambda array: array[index], tree)


def masked_median(values: Float[Array, " n"], valid: Bool[Array, " n"], default: float | Scalar) -> Scalar:
    """The median of the valid values, or `default` if there are none."""
    values, count = jax.lax.stop_gradient(jnp.where(valid, values, jnp.inf)), valid.sum()
    integers = jnp.iinfo(f"int{8 * values.itemsize}")

    def mirrored(bits: Array) -> Array:
        """A float's bits rise with it, once those of negative ones are reversed."""
        return jnp.where(bits < 0, bits ^ integers.max, bits)

    # XLA sorts integers with vector instructions, 7 to 25 times as fast as floats.
    ordered = jnp.sort(mirrored(values.view(integers.dtype)), stable=False)
    return jnp.where(count > 0, mirrored(ordered[count // 2]).view(values.dtype), default)


def first_maximum(values: Float[Array, " choices *points"]) -> Int[Array, "*points"]:
    """`argmax` over the first axis, as two plain reductions. They vectorise, and its one does not."""
    values = keep(values)
    numbers = jnp.arange(len(values), dtype=values.dtype).reshape(-1, *[1] * (values.ndim - 1))
    return jnp.where(values < values.max(0), len(values) - 1, numbers).min(0).astype(jnp.int32)


def slide(values: Array, side: int, combine: Callable[[Array, Array], Array] = jnp.add) -> Array:
    """Reduces every whole square window over the first two axes. `reduce_window` can be 20 times slower."""
    for axis in 0, 1:
        count, values = values.shape[axis] - side + 1, keep(values)
        shifted = [jax.lax.slice_in_dim(values, shift, shift + count, axis=axis) for shift in range(side)]
        values = functools.reduce(combine, shifted)
    return values


def window_sum(image: Float[Array, "height width"], side: int) -> Float[Array, "height width"]:
    """The sum over the square round each pixel, with zeros beyond the border."""
    return slide(jnp.pad(image, side // 2), side)


def masked_mean(values: Array, valid: Bool[Array, " n"]) -> Scalar:
    """The mean of the valid values, or 0 if there are none."""
    return jnp.where(valid, values, 0).sum() / jnp.maximum(valid.sum(dtype=float), 1)


def cauchy_weight(chi_squared: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """The weight of a residual. It halves at 2.4 sigma, which keeps 95 % efficiency under Gaussian noise."""
    return 1 / (1 + chi_squared / 2.4**2)
