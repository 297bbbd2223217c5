"""The pinhole model and its derivatives.

A point is homogeneous, `(x, y, z, w)` for the position `(x, y, z) / w`, so one at infinity is no special
case. In the camera that first measures it, it reads `(x / z, y / z, 1, inverse depth)`.

These functions take JAX's arrays, for the tracker, or NumPy's, for a map whose size no compiler can know.
"""

from typing import Any

from jaxtyping import Array, Bool, Float

Intrinsics = Float[Array, "4"]  # fx, fy, cx, cy
Pixels = Float[Array, "2 n"]
Points = Float[Array, "4 n"]

# A point is seen only if its depth is over this share of its depth in the frame that it came from.
_NEAREST = 0.05


def unproject(intrinsics: Intrinsics, pixels: Pixels, inverse_depths: Float[Array, " n"]) -> Points:
    """The points at these pixels and inverse depths."""
    fx, fy, cx, cy = intrinsics
    x, y, xp = (pixels[0] - cx) / fx, (pixels[1] - cy) / fy, _library(pixels)
    return xp.stack([x, y, xp.ones_like(x), inverse_depths])


def in_front(points_camera: Float[Array, " 4 *points"]) -> Bool[Array, "*points"]:
    return points_camera[2] > _NEAREST


def divisor(points_camera: Float[Array, " 4 *points"]) -> Float[Array, "*points"]:
    """The points' z, made safe to divide by. `in_front` says where it is the true one."""
    return _library(points_camera).where(in_front(points_camera), points_camera[2], 1.0)


def project(intrinsics: Intrinsics, points_camera: Float[Array, " 4 *points"]) -> Float[Array, " 3 *points"]:
    """Each point's pixel and inverse depth."""
    fx, fy, cx, cy = intrinsics
    x, y, _, w = points_camera / divisor(points_camera)
    return _library(points_camera).stack([fx * x + cx, fy * y + cy, w])


def point_jacobian(
    intrinsics: Intrinsics, points_camera: Float[Array, " 4 *points"]
) -> Float[Array, "3 4 *points"]:
    """The derivative of `project` by the point."""
    (fx, fy), xp = intrinsics[:2], _library(points_camera)
    scale = 1 / divisor(points_camera)
    x, y, _, w = points_camera * scale
    zero = xp.zeros_like(x)
    rows = [
        [fx * scale, zero, -fx * x * scale, zero],
        [zero, fy * scale, -fy * y * scale, zero],
        [zero, zero, -w * scale, scale],
    ]
    return xp.stack([xp.stack(row) for row in rows])


def pose_jacobian(
    intrinsics: Intrinsics, points_camera: Float[Array, " 4 *points"]
) -> Float[Array, "3 6 *points"]:
    """The derivative of `project` by a step of the camera's pose: the classic motion field."""
    (fx, fy), xp = intrinsics[:2], _library(points_camera)
    x, y, _, w = points_camera / divisor(points_camera)
    zero = xp.zeros_like(x)
    return xp.stack(
        [
            fx * xp.stack([-w, zero, x * w, x * y, -1 - x * x, y]),
            fy * xp.stack([zero, -w, y * w, 1 + y * y, -x * y, -x]),
            w * xp.stack([zero, zero, w, y, -x, zero]),
        ]
    )


def _library(array: Array) -> Any:
    return array.__array_namespace__()
