"""What the CPU's rewrites of layers share. XLA runs loops fastest there when each has one simple job."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np
from jax.experimental.xla_metadata import set_xla_metadata
from jaxtyping import Array, Float

_T = TypeVar("_T")
Images = Float[Array, "batch height width channels"]
Kernel = Float[Array, "taps taps inputs outputs"]


class Footprint(NamedTuple):
    """How a kernel moves. The pairs are for rows and columns."""

    stride: int
    before: tuple[int, ...]  # Zeros in front of the input. Behind it there are as many as are read.
    size: tuple[int, ...]  # Of the output.

    def reach(self, kernel: Kernel) -> tuple[int, ...]:
        """How much of the padded input is read."""
        return tuple(
            (n - 1) * self.stride + taps for n, taps in zip(self.size, kernel.shape[:2], strict=True)
        )


def on_cpu(tuned: Callable[..., _T], plain: Callable[..., _T], *arguments: Any) -> _T:
    """`tuned(*arguments)` on a CPU and `plain(*arguments)` elsewhere. The choice is made at compilation."""
    return jax.lax.platform_dependent(*arguments, cpu=tuned, default=plain)


def apart(fn: Callable[..., Array], *arrays: Array) -> Array:
    """`fn(*arrays)` with its inputs and output in memory. XLA would repeat it in each loop that reads it.

    An `optimization_barrier` will not do: the CPU's compiler drops it before it fuses.
    """
    return set_xla_metadata(jax.jit(fn)(*arrays), inlineable="false")


def every(x: Array, axis: int, start: int, step: int, count: int) -> Array:
    """`count` slices of `x`, which lie `step` apart."""
    return jax.lax.slice_in_dim(x, start, start + (count - 1) * step + 1, step, axis)


def by_tap(window: Footprint, x: Images, taps: tuple[int, ...]) -> list[Images]:
    """For each tap of a kernel, row by row, the pixel of the padded `x` that it meets in every window."""
    down, across = window.size
    return [
        every(every(x, 1, row, window.stride, down), 2, column, window.stride, across)
        for row, column in np.ndindex(taps)
    ]


def padded(x: Images, before: tuple[int, ...], size: tuple[int, ...], value: float = 0) -> Images:
    """With rows and columns added in front, and then extended or cut to `size`."""
    sides = [(low, new - low - old, 0) for low, new, old in zip(before, size, x.shape[1:3], strict=True)]
    return jax.lax.pad(x, x.dtype.type(value), [(0, 0, 0), *sides, (0, 0, 0)])
