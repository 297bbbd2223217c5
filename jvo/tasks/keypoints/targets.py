"""Draws what the networks should output, on the device. Cell g stands for pixel g * s + s / 2 - 0.5."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jvo.geometry import boxes

Maps = Float[Array, "batch height width channels"]
_CUT_OFF = 4.6052  # Of the exponent, where a Gaussian is at a hundredth.


def to_cells(pixels: Any, stride: float) -> Any:
    return (pixels + 0.5) / stride - 0.5


def to_pixels(cells: Any, stride: float) -> Any:
    return (cells + 0.5) * stride - 0.5


def heatmaps(points: Float[Array, "batch landmarks 2"], cells: int, stride: int, sigma: float) -> Maps:
    dx, dy = _offsets(to_cells(points, stride), cells)
    exponent = (dx**2 + dy**2) * (stride**2 / (2 * sigma**2))
    return jnp.where(exponent > _CUT_OFF, 0, jnp.exp(-exponent))


def limb_maps(ends: Float[Array, "batch limbs 2 2"], cells: int, stride: int, *, vector: bool) -> Maps:
    """1 within a cell of each limb or, as a vector field, its direction: x and y in neighbouring channels."""
    ends = to_cells(ends, stride)
    span = (ends[:, :, 1] - ends[:, :, 0])[:, None, None]
    length = jnp.linalg.norm(span, axis=-1)
    direction = span / jnp.maximum(length, 1e-6)[..., None]
    dx, dy = _offsets(ends.mean(2), cells)
    near_line = jnp.abs(dx * direction[..., 1] - dy * direction[..., 0]) <= 1
    in_box = (jnp.abs(dx) <= jnp.abs(span[..., 0]) / 2 + 1) & (jnp.abs(dy) <= jnp.abs(span[..., 1]) / 2 + 1)
    on = (near_line & in_box & (length > 1e-6)).astype(jnp.float32)
    return (on[..., None] * direction).reshape(*on.shape[:3], -1) if vector else on


def object_boxes(
    points: Float[Array, "batch landmarks 2"], present: Array, size: int
) -> Float[Array, "batch 4"]:
    return boxes.intersect(boxes.extent(points, present), boxes.of_image(size, size))


def object_masks(box: Float[Array, "batch 4"], cells: int, stride: int) -> Maps:
    """1 on each cell that holds a pixel of the box."""
    first, last = (box[:, None, :2] + 0.5) // stride, (box[:, None, 2:] - 0.5) // stride
    index = np.arange(cells)[:, None]
    inside = (first <= index) & (index <= last)
    return (inside[:, None, :, :1] & inside[:, :, None, 1:]).astype(jnp.float32)


def _offsets(points: Float[Array, "batch channels 2"], cells: int) -> tuple[Array, Array]:
    """From each point to each column and each row, in shapes that broadcast to maps."""
    index = jnp.arange(cells, dtype=jnp.float32)
    return index[:, None] - points[:, None, None, :, 0], index[:, None, None] - points[:, None, None, :, 1]
