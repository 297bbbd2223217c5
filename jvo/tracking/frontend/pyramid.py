"""Image pyramids, stored flat so that the level and the image to read from can be traced values."""

import dataclasses
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, Real

from jvo.geometry.linalg import keep
from jvo.tracking.sensors.rig import Size

Level = int | Int[Array, ""]

_SMALLEST_SIDE = 20  # The top level must still hold a patch and its search range.


def level_sizes(size: Size, smallest_side: int = _SMALLEST_SIDE) -> list[Size]:
    """The size of each level, from the image itself upwards. There are at least two."""
    sizes = [size, (size[0] // 2, size[1] // 2)]
    while min(sizes[-1]) // 2 >= smallest_side:
        sizes.append((sizes[-1][0] // 2, sizes[-1][1] // 2))
    return sizes


def to_level(pixels: Array, level: Level) -> Array:
    """Full-size pixel coordinates, in the pixels of a level."""
    return (pixels + 0.5) / (1 << level) - 0.5


def from_level(pixels: Array, level: Level) -> Array:
    return (pixels + 0.5) * (1 << level) - 0.5


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Pyramid:
    """One pyramid in a stack of them. Reads beyond its border repeat the edge."""

    stack: Float[Array, "pyramids values"]
    row: Int[Array, ""]
    size: Size = dataclasses.field(metadata={"static": True})
    smallest_side: int = dataclasses.field(default=_SMALLEST_SIDE, metadata={"static": True})

    @classmethod
    def of(cls, image: Real[Array, "height width"], smallest_side: int = _SMALLEST_SIDE) -> Self:
        """The pyramid of a grey image."""
        values = jnp.concatenate([level.ravel() for level in _levels(image, smallest_side)])
        return cls(values[None], jnp.zeros((), int), image.shape, smallest_side)

    def overwritten(self, image: Real[Array, "height width"]) -> Self:
        """The same row of the stack with another image's levels, which are written in place."""
        stack = self.stack
        for level, start in zip(_levels(image, self.smallest_side), self._layout()[:, 0], strict=True):
            stack = jax.lax.dynamic_update_slice(stack, level.reshape(1, -1), (self.row, int(start)))
        return dataclasses.replace(self, stack=keep(stack))

    @property
    def top(self) -> int:
        """The number of the coarsest level."""
        return len(level_sizes(self.size, self.smallest_side)) - 1

    def image(self, level: int) -> Float[Array, "height width"]:
        start, height, width = self._layout()[level]
        return jax.lax.dynamic_slice(self.stack, (self.row, int(start)), (1, height * width)).reshape(
            height, width
        )

    def read(
        self, level: Level, x: Int[Array, "*#shape"], y: Int[Array, "*#shape"]
    ) -> Float[Array, "*shape"]:
        """The values of whole pixels of a level."""
        start, height, width = jnp.asarray(self._layout())[level]
        start += self.row * self.stack.shape[1]
        rows, columns = keep((start + jnp.clip(y, 0, height - 1) * width, jnp.clip(x, 0, width - 1)))
        return keep(_gather(self.stack, rows + columns))

    def sample(self, level: Level, x: Float[Array, "*#shape"], y: Float[Array, "*#shape"]) -> "Sample":
        """Bilinear values between the pixels of a level."""
        start, height, width = jnp.asarray(self._layout())[level]
        return _bilinear(self.stack, start + self.row * self.stack.shape[1], height, width, x, y)

    def _layout(self) -> Int[np.ndarray, "levels 3"]:
        """Each level's first index, height and width."""
        sizes = np.array(level_sizes(self.size, self.smallest_side), np.int32)
        areas = sizes.prod(axis=1, dtype=np.int32)
        return np.column_stack([np.cumsum(areas, dtype=np.int32) - areas, sizes])


class Sample(NamedTuple):
    value: Float[Array, "*shape"]
    by_x: Float[Array, "*shape"]
    by_y: Float[Array, "*shape"]


def sample(
    image: Float[Array, "height width"], x: Float[Array, "*shape"], y: Float[Array, "*shape"]
) -> Sample:
    """Bilinear values of a single image."""
    return _bilinear(image, 0, image.shape[0], image.shape[1], x, y)


def _bilinear(values: Array, start: Level, height: Level, width: Level, x: Array, y: Array) -> Sample:
    # The conversion turns NaN into 0, so every index is inside the array.
    x, y = jnp.clip(x, 0, width - 1.001), jnp.clip(y, 0, height - 1.001)
    left, top = jnp.floor(x), jnp.floor(y)
    index, across, down = start + top.astype(jnp.int32) * width + left.astype(jnp.int32), x - left, y - top
    index, across, down = keep((index, across, down))
    a, b, c, d = (_gather(values, index + offset) for offset in (0, 1, width, width + 1))
    upper, lower = a * (1 - across) + b * across, c * (1 - across) + d * across
    return Sample(upper * (1 - down) + lower * down, (b - a) * (1 - down) + (d - c) * down, lower - upper)


def _gather(values: Array, index: Array) -> Array:
    return values.ravel().at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _levels(image: Real[Array, "height width"], smallest_side: int) -> list[Array]:
    padded = _repeat_edge(image)  # Before the conversion, while bytes make it a quarter of the work.
    # Even the first level is smoothed: bilinear interpolation of aliased detail biases sub-pixel matches.
    levels = [_filter(padded, (1, 2, 1), stride=1), _filter(padded, (1, 3, 3, 1), stride=2)]
    for _ in level_sizes(image.shape, smallest_side)[2:]:
        levels.append(_filter(_repeat_edge(levels[-1]), (1, 3, 3, 1), stride=2))
    return levels


def _repeat_edge(image: Array) -> Array:
    for axis in 0, 1:
        first, last = (jax.lax.index_in_dim(image, index, axis) for index in (0, -1))
        image = jnp.concatenate([first, image, last], axis)
    return keep(image)


def _filter(padded: Array, taps: tuple[int, ...], *, stride: int) -> Array:
    """A separable binomial filter, over an image with a rim of one pixel."""
    image = padded
    for axis in 0, 1:
        span = ((image.shape[axis] - 2) // stride - 1) * stride + 1
        terms = [
            tap / sum(taps) * jax.lax.slice_in_dim(image, shift, shift + span, stride, axis).astype(float)
            for shift, tap in enumerate(taps)
        ]
        image = keep(sum(terms[1:], terms[0]))
    return image
