"""The radial distortion that a single camera's calibration leaves, which the bundle adjustment learns.

A distortion of 2 % at the image's corners turns a fifth of a pan into a sideways move, and makes the scale
drift on a straight road. The focal length is not learned: forward motion hardly shows it, and it runs away
there.
"""

import jax.numpy as jnp
from jaxtyping import Array, Float

from jvo.geometry.linalg import Scalar
from jvo.geometry.projection import Intrinsics, Points, divisor

RadialDistortion = Scalar  # The share by which a corner's ray lies further from the axis than its pixel says.

LARGEST = 0.15


def undistort(intrinsics: Intrinsics, distortion: RadialDistortion, points: Points) -> Points:
    """From points as the image shows them, to what a pinhole would have shown."""
    return _spread(points, 1 + distortion * squared_radius(intrinsics, points))


def distort(intrinsics: Intrinsics, distortion: RadialDistortion, points: Points) -> Points:
    """The inverse of `undistort`, near enough to start a search from."""
    shown = points
    for _ in range(2):
        shown = _spread(points, 1 / (1 + distortion * squared_radius(intrinsics, shown)))
    return shown


def squared_radius(intrinsics: Intrinsics, points: Points) -> Float[Array, "*points"]:
    """The squared distance from the axis, as a share of a corner's."""
    corner = ((intrinsics[2:] / intrinsics[:2]) ** 2).sum() + 1e-6
    return jnp.minimum((points[0] ** 2 + points[1] ** 2) / (corner * divisor(points) ** 2), 1.5)


def _spread(points: Points, factor: Float[Array, "*points"]) -> Points:
    x, y, z, w = points
    return jnp.stack([x * factor, y * factor, z, w])
