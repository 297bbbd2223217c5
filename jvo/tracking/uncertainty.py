"""The covariance of the motion from one frame to the next.

Two frames that are matched to the same keyframe share its errors, and those cancel in the motion between them.
No noise model knows by how much, so it is measured. A measurement's influence is how far its residual pulls
the pose. The changes of those pulls from frame to frame are independent errors of the motion, and their outer
products sum to its covariance (the sandwich estimator).
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jvo.geometry.rigid import Pose, adjoint, invert
from jvo.tracking.matching import Matches
from jvo.tracking.numerics import Flag, Scalar, solve_positive
from jvo.tracking.pose import Fit, Landmarks, normal_equations, residuals
from jvo.tracking.projection import Intrinsics, Pixels
from jvo.tracking.pyramid import Size

Covariance = Float[Array, "6 6"]

_TILES_A_SIDE = 8  # Neighbouring dense samples share their errors, so each tile counts as one measurement.
TILES = _TILES_A_SIDE**2
# Robust weights hide a part of the errors, and overlapping patches share theirs.
_INFLATION = 3.0
_FLOOR = 0.01  # A share of the pose's own covariance, which keeps the result positive for identical frames.


class Groups(NamedTuple):
    """Normal equations, with each independent measurement's part of the gradient kept apart."""

    information: Covariance
    gradients: Float[Array, "6 groups"]

    def joined(self, other: Self) -> "Groups":
        return Groups(self.information + other.information, jnp.hstack([self.gradients, other.gradients]))


class Influence(NamedTuple):
    pulls: Float[Array, "6 groups"]
    covariance: Covariance  # Of the pose relative to its keyframe, if the noise model were true.


def sparse_equations(intrinsics: Intrinsics, landmarks: Landmarks, matches: Matches, fit: Fit) -> Groups:
    rows = residuals(intrinsics, fit.T_reference_camera, landmarks, matches, fit.noise).weighted()
    return Groups(normal_equations(rows)[:6, :6], (rows[:, :6] * rows[:, 6:]).sum(0))


def dense_equations(rows: Float[Array, "2 7 n"], pixels: Pixels, size: Size) -> Groups:
    column, row = (pixels * _TILES_A_SIDE / jnp.array(size[::-1])[:, None]).astype(jnp.int32)
    gradients = jax.ops.segment_sum((rows[:, :6] * rows[:, 6:]).sum(0).T, row * _TILES_A_SIDE + column, TILES)
    return Groups(normal_equations(rows)[:6, :6], gradients.T)


def influence(groups: Groups) -> Influence:
    covariance = solve_positive(groups.information, jnp.eye(6))
    return Influence(covariance @ groups.gradients, covariance)


def motion_covariance(
    before: Float[Array, "6 groups"], now: Influence, T_previous_camera: Pose, same_keyframe: Flag
) -> Covariance:
    """From the pulls on the previous frame, which are zero if that frame is the keyframe itself."""
    before = adjoint(invert(T_previous_camera)) @ before
    change = now.pulls - same_keyframe * before
    covariance = (
        _INFLATION * (change @ change.T + ~same_keyframe * before @ before.T) + _FLOOR * now.covariance
    )
    return (covariance + covariance.T) / 2


def unknown_motion(typical_inverse_depth: Scalar) -> Covariance:
    """The covariance of a guess: the scene's depth in each direction, and a radian about each axis."""
    return jnp.diag(jnp.repeat(jnp.stack([typical_inverse_depth**-2, 1.0]), 3))
