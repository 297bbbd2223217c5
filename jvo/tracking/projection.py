"""The pinhole model and its derivatives.

A point is homogeneous, `(x, y, z, w)` for the position `(x, y, z) / w`, so one at infinity is no special
case. In the camera that first measures it, it reads `(x / z, y / z, 1, inverse depth)`.
"""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

Intrinsics = Float[Array, "4"]  # fx, fy, cx, cy
Pixels = Float[Array, "2 n"]
Points = Float[Array, "4 n"]

# A point is seen only if its depth is over this share of its depth in the frame that it came from.
_NEAREST = 0.05


def lift(intrinsics: Intrinsics, pixels: Pixels, inverse_depths: Float[Array, " n"]) -> Points:
    """The points at these pixels and inverse depths."""
    fx, fy, cx, cy = intrinsics
    x, y = (pixels[0] - cx) / fx, (pixels[1] - cy) / fy
    return jnp.stack([x, y, jnp.ones_like(x), inverse_depths])


def in_front(points_camera: Float[Array, " 4 *points"]) -> Bool[Array, "*points"]:
    return points_camera[2] > _NEAREST


def divisor(points_camera: Float[Array, " 4 *points"]) -> Float[Array, "*points"]:
    """The points' z, made safe to divide by. `in_front` says where it is the true one."""
    return jnp.where(in_front(points_camera), points_camera[2], 1.0)


def project(intrinsics: Intrinsics, points_camera: Float[Array, " 4 *points"]) -> Float[Array, " 3 *points"]:
    """Each point's pixel and inverse depth."""
    fx, fy, cx, cy = intrinsics
    x, y, _, w = points_camera / divisor(points_camera)
    return jnp.stack([fx * x + cx, fy * y + cy, w])


def point_jacobian(
    intrinsics: Intrinsics, points_camera: Float[Array, " 4 *points"]
) -> Float[Array, "3 4 *points"]:
    """The derivative of `project` by the point."""
    fx, fy = intrinsics[:2]
    scale = 1 / divisor(points_camera)
    x, y, _, w = points_camera * scale
    zero = jnp.zeros_like(x)
    rows = [
        [fx * scale, zero, -fx * x * scale, zero],
        [zero, fy * scale, -fy * y * scale, zero],
        [zero, zero, -w * scale, scale],
    ]
    return jnp.stack([jnp.stack(row) for row in rows])


def pose_jacobian(
    intrinsics: Intrinsics, points_camera: Float[Array, " 4 *points"]
) -> Float[Array, "3 6 *points"]:
    """The derivative of `project` by a step of the camera's pose: the classic motion field."""
    fx, fy = intrinsics[:2]
    x, y, _, w = points_camera / divisor(points_camera)
    zero = jnp.zeros_like(x)
    return jnp.stack(
        [
            fx * jnp.stack([-w, zero, x * w, x * y, -1 - x * x, y]),
            fy * jnp.stack([zero, -w, y * w, 1 + y * y, -x * y, -x]),
            w * jnp.stack([zero, zero, w, y, -x, zero]),
        ]
    )
