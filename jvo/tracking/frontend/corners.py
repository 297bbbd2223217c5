"""Choosing new points to track: Shi-Tomasi corners, spread over a grid."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jvo.geometry.linalg import keep
from jvo.geometry.projection import Pixels
from jvo.tracking.arrays import first_maximum, slide, window_sum
from jvo.tracking.config import DEFAULTS, FeatureConfig
from jvo.tracking.frontend.matching import inside
from jvo.tracking.frontend.pyramid import Pyramid, from_level, level_sizes
from jvo.tracking.sensors.rig import Size

_CELLS_PER_POINT = 3  # Spare cells let a view with texture in a third of it still fill every slot.
_WINDOW = 5  # In pixels of the level that is searched: about one refined patch.
_BORDER = 3  # In pixels of that level.


def corner_level(size: Size) -> int:
    """Half size is cheaper and ignores noise, if it leaves enough pixels."""
    return int(len(level_sizes(size)) > 3)


def detect_corners(
    pyramid: Pyramid,
    usable: Bool[Array, "height width"],
    tracked: Pixels,
    is_tracked: Bool[Array, " n"],
    config: FeatureConfig = DEFAULTS.features,
    preference: Callable[[Pixels], Float[Array, " cells"]] | None = None,
) -> tuple[Pixels, Bool[Array, " n"]]:
    """As many corners as `tracked` has slots, best first, in cells that hold no tracked point.

    `preference` gives a factor for the priority of the corner at each pixel.
    """
    count = len(is_tracked)
    level = corner_level(pyramid.size)
    strength = _corner_strength(pyramid.image(level), config.min_roundness)
    height, width = strength.shape
    side = max(3, round(math.sqrt(height * width / (_CELLS_PER_POINT * count))))
    rows, columns = -(-height // side), -(-width // side)

    padded = jnp.pad(strength, ((0, rows * side - height), (0, columns * side - width)))
    cells = (
        padded.reshape(rows, side, columns, side).transpose(1, 3, 0, 2).reshape(side * side, rows, columns)
    )
    best, (down, across) = cells.max(0), jnp.divmod(first_maximum(cells), side)
    x, y = jnp.arange(columns) * side + across, jnp.arange(rows)[:, None] * side + down
    pixels = from_level(jnp.stack([x.ravel(), y.ravel()]), level)

    column, row = ((tracked + 0.5) // (side << level)).astype(jnp.int32)
    taken = jnp.zeros((rows, columns)).at[row, column].add(is_tracked * 1.0, mode="drop")
    # Standing out from the cells around counts, and so does being alone: faint regions get points too.
    priority = best / (window_sum(best, 3) + 1e-6) ** 0.7 / (1 + window_sum(taken, 3))
    priority = priority.ravel() * (1 if preference is None else preference(pixels))
    free = ((best > config.min_strength) & (taken == 0)).ravel() & is_usable(usable, pixels)
    free &= inside(pixels, pyramid.size, _BORDER << level)
    priority, order = jax.lax.top_k(jnp.where(free, priority, 0), count)
    return pixels[:, order], priority > 0


def is_usable(usable: Bool[Array, "height width"], pixels: Pixels) -> Bool[Array, " n"]:
    """Looks pixels up in a mask."""
    x, y = jnp.round(pixels).astype(jnp.int32)
    return usable.at[y, x].get(mode="clip", wrap_negative_indices=False)


def _corner_strength(
    image: Float[Array, "height width"], min_roundness: float
) -> Float[Array, "height width"]:
    """The smaller eigenvalue of the structure tensor where that is a local maximum, and zero elsewhere."""
    gx, gy = (image[1:-1, 2:] - image[1:-1, :-2]) / 2, (image[2:, 1:-1] - image[:-2, 1:-1]) / 2
    xx, xy, yy = (window_sum(product, _WINDOW) / _WINDOW**2 for product in (gx * gx, gx * gy, gy * gy))
    strength = (xx + yy) / 2 - jnp.sqrt(((xx - yy) / 2) ** 2 + xy * xy)
    highest = slide(jnp.pad(keep(strength), 1), 3, jnp.maximum)
    return jnp.pad(jnp.where((strength >= highest) & (strength > min_roundness * (xx + yy)), strength, 0), 1)
