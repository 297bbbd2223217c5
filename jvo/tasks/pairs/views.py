"""Frames as a network's input, and the target as seen from the source's pose."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jvo.geometry.rigid import Pose, invert
from jvo.geometry.warp import pixel_rays, reciprocal, reproject, sample
from jvo.nn.layers import Features
from jvo.tasks.pairs.pair import Pair
from jvo.tasks.pairs.transforms import scaled_intrinsics

Planes = Float[Array, "b height width"]


class View(NamedTuple):
    """A frame on the source's pixels."""

    colour: Features
    inverse_depth: Planes  # In the source's camera; 0 is no reading.
    seen: Planes  # 1 or 0.

    def features(self) -> Features:
        """Five planes of about unit size, all 0 where nothing is seen."""
        nearness, seen = jnp.minimum(self.inverse_depth, 3.0)[..., None], self.seen[..., None]
        return seen * jnp.concatenate([4 * self.colour - 2, nearness, seen], axis=-1)


def source_view(pair: Pair) -> View:
    inverse_depth = _inverse_depth(pair, 0)
    return View(pair.colour[:, 0], inverse_depth, jnp.ones_like(inverse_depth))


def warped_target(pair: Pair, T_source_target: Pose, source_inverse_depth: Planes) -> View:
    """It equals the source's view if `T_source_target` is right."""
    assert pair.intrinsics is not None
    T_target_source = invert(T_source_target)
    column, row, expected, seen = jax.vmap(reproject)(T_target_source, pair.intrinsics, source_inverse_depth)
    # NaN marks a hole, so that no sample blends a reading with one.
    measured = jnp.where((measured := _inverse_depth(pair, 1)) > 0, measured, jnp.nan)
    planes = jax.vmap(sample)(jnp.concatenate([pair.colour[:, 1], measured[..., None]], axis=-1), column, row)
    inverse_depth = jnp.nan_to_num(planes[..., 3]) * source_inverse_depth * reciprocal(expected)
    return View(planes[..., :3], seen * inverse_depth, seen.astype(jnp.float32))


def ray_planes(pair: Pair, height: int, width: int) -> Float[Array, "b height width 2"]:
    """The intrinsics as an image: x / z and y / z of each pixel's ray, which span about -1 to 1."""
    assert pair.intrinsics is not None
    intrinsics = scaled_intrinsics(pair.intrinsics, np.divide((width, height), pair.colour.shape[3:1:-1]))
    return jnp.stack(jax.vmap(pixel_rays, (0, None))(intrinsics, (height, width)), axis=-1)


def _inverse_depth(pair: Pair, frame: int) -> Planes:
    return (
        jnp.zeros_like(pair.colour[:, 0, ..., 0]) if pair.depth is None else reciprocal(pair.depth[:, frame])
    )
