"""Views of one RGB-D frame from another pose. `intrinsics` is a pinhole's (fx, fy, cx, cy)."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jvo.geometry.rigid import invert

_Intrinsics = Float[Array, " 4"]
_Plane = Float[Array, "height width"]
_Image = Float[Array, "height width channels"]


def pixel_rays(intrinsics: _Intrinsics, shape: tuple[int, ...]) -> tuple[_Plane, _Plane]:
    """x / z and y / z of each pixel's ray."""
    fx, fy, cx, cy = intrinsics
    rows, columns = jnp.indices(shape, intrinsics.dtype)
    return (columns - cx) / fx, (rows - cy) / fy


def reproject(
    T_b_a: Float[Array, "4 4"], intrinsics: _Intrinsics, inverse_depth_a: _Plane
) -> tuple[_Plane, _Plane, _Plane, Bool[Array, "height width"]]:
    """Where each pixel of view a lies in view b: its column, row and inverse depth, and whether b sees it."""
    fx, fy, cx, cy = intrinsics
    ray_x, ray_y = pixel_rays(intrinsics, inverse_depth_a.shape)
    # Scaled by the inverse depth, so that a point at infinity needs no case of its own.
    x, y, z = (row[0] * ray_x + row[1] * ray_y + row[2] + row[3] * inverse_depth_a for row in T_b_a[:3])
    in_front = z > 0.05
    z = jnp.where(in_front, z, 1.0)
    column, row = fx * x / z + cx, fy * y / z + cy
    height, width = inverse_depth_a.shape
    inside = (column > -0.5) & (column < width - 0.5) & (row > -0.5) & (row < height - 0.5)
    return column, row, inverse_depth_a / z, in_front & inside


def sample(image: _Image, column: _Plane, row: _Plane) -> _Image:
    """Bilinear interpolation. Past the edge, the edge's value holds."""
    height, width = image.shape[:2]
    column, row = jnp.clip(column, 0, width - 1), jnp.clip(row, 0, height - 1)
    left, top = jnp.minimum(column.astype(int), width - 2), jnp.minimum(row.astype(int), height - 2)
    across, down = (column - left)[..., None], (row - top)[..., None]
    pixels, corner = image.reshape(height * width, image.shape[-1]), top * width + left
    a, b, c, d = (pixels.at[corner + offset].get(mode="clip") for offset in (0, 1, width, width + 1))
    return (1 - down) * (a + across * (b - a)) + down * (c + across * (d - c))


def synthesise_view(
    T_new_old: Float[Array, "4 4"], intrinsics: _Intrinsics, colour: _Image, depth: _Plane
) -> tuple[_Image, _Plane]:
    """The colour and depth that the camera would see after a move. Depth is 0 where it would be a guess."""
    inverse_depth = _splat(*reproject(T_new_old, intrinsics, reciprocal(depth)))
    # A surface that comes nearer is stretched, and cracks between its splatted pixels.
    neighbours = jax.lax.reduce_window(inverse_depth, 0.0, jax.lax.max, (3, 3), (1, 1), "SAME")
    inverse_depth = jnp.where(inverse_depth > 0, inverse_depth, neighbours)
    known = inverse_depth > 0
    filled = jnp.where(known, inverse_depth, inverse_depth.sum() / jnp.maximum(known.sum(), 1))
    column, row, _, seen = reproject(invert(T_new_old), intrinsics, filled)
    return sample(colour, column, row), jnp.where(seen, reciprocal(inverse_depth), 0.0)


def reciprocal(values: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Between depth and inverse depth, in both of which 0 is no reading."""
    return jnp.where(values > 0, 1 / jnp.where(values > 0, values, 1.0), 0.0)


def _splat(column: _Plane, row: _Plane, inverse_depth: _Plane, seen: Bool[Array, "height width"]) -> _Plane:
    """The nearest surface at each pixel."""
    at = jnp.rint(row).astype(int), jnp.rint(column).astype(int)
    return jnp.zeros_like(inverse_depth).at[at].max(jnp.where(seen, inverse_depth, 0.0), mode="clip")
