"""Rotation vectors and their matrices, exact at any angle.

`jax.scipy.spatial.transform` has both maps, but their gradients are NaN at the identity, where a new
network's outputs lie.
"""

import jax.numpy as jnp
from jaxtyping import Array, Float

from jvo.geometry.rigid import skew

_SMALL = 1e-8  # A squared angle, below which the first terms of the series are exact.


def exp(rotation_vector: Float[Array, "*batch 3"]) -> Float[Array, "*batch 3 3"]:
    """The rotation about a vector by its length. This is Rodrigues' formula, in half angles."""
    squared = (rotation_vector**2).sum(-1, keepdims=True)
    small = squared < _SMALL
    angle = jnp.sqrt(jnp.where(small, 1, squared))
    xyz = jnp.where(small, 0.5, jnp.sin(angle / 2) / angle) * rotation_vector
    w = jnp.where(small, 1 - squared / 8, jnp.cos(angle / 2))[..., None]
    diagonal = (1 - 2 * (xyz**2).sum(-1))[..., None, None] * jnp.eye(3, dtype=xyz.dtype)
    return diagonal + 2 * (xyz[..., :, None] * xyz[..., None, :] + w * skew(xyz))


def log(R: Float[Array, "*batch 3 3"]) -> Float[Array, "*batch 3"]:
    """The rotation vector of at most half a turn."""
    quat_xyzw = _scaled_quaternion(R)
    xyz, w = quat_xyzw[..., :3], quat_xyzw[..., 3:]
    squared = (xyz**2).sum(-1, keepdims=True)
    small = squared < _SMALL
    length = jnp.sqrt(jnp.where(small, 1, squared))
    return 2 * xyz * jnp.where(small, 1 / jnp.where(small, w, 1), jnp.arctan2(length, w) / length)


def _scaled_quaternion(R: Float[Array, "*batch 3 3"]) -> Float[Array, "*batch 4"]:
    """A multiple of the quaternion q with w >= 0: the longest row of 4 q q', which is linear in R."""
    trace = jnp.trace(R, axis1=-2, axis2=-1)[..., None, None]
    axial = (R - R.mT)[..., (2, 0, 1), (1, 2, 0)][..., None]
    outer = jnp.block([[R + R.mT + (1 - trace) * jnp.eye(3, dtype=R.dtype), axial], [axial.mT, 1 + trace]])
    longest = jnp.diagonal(outer, axis1=-2, axis2=-1).argmax(-1)
    row = jnp.take_along_axis(outer, longest[..., None, None], axis=-2)[..., 0, :]
    return jnp.where(row[..., 3:] < 0, -row, row)
