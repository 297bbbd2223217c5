"""The pair model: one network, run once on the frames as they are, or again and again on warped ones.

A warp shows the target from the source's pose as far as that is known, so the network only has to find what
is left of the motion.
"""

import functools
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from jvo.geometry.rigid import Pose, full_precision, invert
from jvo.geometry.warp import pixel_rays, reciprocal, reproject, sample
from jvo.nn.layers import Features
from jvo.tasks.pairs.config import MATCHER_CELL, ModelConfig
from jvo.tasks.pairs.matcher import Cells, Flow, Matcher, cell_intrinsics, fit_motion, to_cells
from jvo.tasks.pairs.motion import Motion, Vector
from jvo.tasks.pairs.pair import Pair
from jvo.tasks.pairs.regressor import Regressor

_NEAR, _FAR = 0.1, 10.0  # The depth range that the paper's networks take as 0 to 1.
_Planes = Float[Array, "b height width"]


class Match(NamedTuple):
    """What the matcher saw in one pass, for its loss."""

    T_before: Pose  # The estimate by which the target was warped.
    flow: Flow
    inverse_depth: Cells
    coverage: Cells  # The share of each cell that both frames see.


class Estimate(NamedTuple):
    vector: Vector
    match: Match | None = None


class PairModel(nn.Module):
    config: ModelConfig
    motion: Motion
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, pair: Pair, T_expected: Pose, training: bool) -> list[Estimate]:
        """The estimate after each pass. Warping starts from `T_expected`."""
        if self.config.network == "matcher":
            return self._match(Matcher(self.config.width, name="matcher"), pair, T_expected)
        regressor = Regressor(self.config, self.motion.size, name="regressor")
        if self.config.warps:
            return self._regress_warped(regressor, pair, T_expected, training)
        planes = pair.colour
        if pair.depth is not None:
            planes = jnp.concatenate(
                [jnp.clip((pair.depth[..., None] - _NEAR) / (_FAR - _NEAR), 0, 1), planes], -1
            )
        frames = jnp.concatenate([planes[:, 0], planes[:, 1]], axis=-1)
        return [Estimate(regressor(frames.astype(self.dtype), pair.action, training))]

    def _regress_warped(self, regressor: Regressor, pair: Pair, T: Pose, training: bool) -> list[Estimate]:
        assert pair.depth is not None
        inverse_depth, estimates = reciprocal(pair.depth[:, 0]), []
        for _ in range(self.config.warps):
            source, target = _view(pair.colour[:, 0], inverse_depth, 1.0), _warp(pair, T, inverse_depth)
            frames = jnp.concatenate([source, target - source], axis=-1).astype(self.dtype)
            # What is left is small, and so should the first outputs be.
            vector, T = self._compose(0.1 * regressor(frames, pair.action, training), T)
            estimates.append(Estimate(vector))
        return estimates

    def _match(self, matcher: Matcher, pair: Pair, T: Pose) -> list[Estimate]:
        assert pair.intrinsics is not None
        measured = (
            jnp.zeros_like(pair.colour[:, 0, ..., 0]) if pair.depth is None else reciprocal(pair.depth[:, 0])
        )
        source = matcher.describe(_view(pair.colour[:, 0], measured, 1.0).astype(self.dtype))
        share = to_cells((measured > 0).astype(jnp.float32))
        rays = jax.vmap(lambda k: jnp.stack(pixel_rays(k, share.shape[1:]), -1))(
            cell_intrinsics(pair.intrinsics)
        )
        guess = matcher.guess_inverse_depth(source, rays)
        cells = jnp.where(share > 0, to_cells(measured) * reciprocal(share), guess)
        spread = jax.lax.stop_gradient(cells).repeat(MATCHER_CELL, 1).repeat(MATCHER_CELL, 2)
        fit, estimates = jax.vmap(functools.partial(fit_motion, self.motion)), []
        for _ in range(self.config.warps):
            target = _warp(pair, T, jnp.where(measured > 0, measured, spread))
            seen = to_cells(target[..., -1])
            flow, weights = matcher(
                source, matcher.describe(target.astype(self.dtype)), jnp.stack([share, seen], -1)
            )
            match = Match(T, flow, cells, seen if pair.depth is None else seen * share)
            vector, T = self._compose(fit(flow, weights * seen[..., None], pair.intrinsics, cells), T)
            estimates.append(Estimate(vector, match))
        return estimates

    @full_precision
    def _compose(self, remainder: Vector, T_before: Pose) -> tuple[Vector, Pose]:
        T = self.motion.to_pose(remainder) @ T_before
        # Each pass is trained on its own error, which spares a gradient through the warp.
        return self.motion.to_vector(T), jax.lax.stop_gradient(T)


def _view(colour: Features, inverse_depth: _Planes, seen: _Planes | float) -> Features:
    """A frame as a network's input: five planes of about unit size, all 0 where nothing is seen."""
    nearness = jnp.minimum(inverse_depth, 3.0)[..., None]
    return (
        jnp.concatenate([4 * colour - 2, nearness, jnp.ones_like(nearness)], -1)
        * jnp.asarray(seen)[..., None]
    )


def _warp(pair: Pair, T_source_target: Pose, source_inverse_depth: _Planes) -> Features:
    """The target as the source's camera would see it, if `T_source_target` were right."""
    column, row, expected, seen = jax.vmap(reproject)(
        invert(T_source_target), pair.intrinsics, source_inverse_depth
    )
    measured = jnp.zeros_like(expected) if pair.depth is None else reciprocal(pair.depth[:, 1])
    planes = jax.vmap(sample)(jnp.concatenate([pair.colour[:, 1], measured[..., None]], axis=-1), column, row)
    # The ratio takes an inverse depth from the target's camera to the source's.
    return _view(planes[..., :3], planes[..., 3] * source_inverse_depth * reciprocal(expected), seen)
