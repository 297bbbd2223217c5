"""The pair model: one network, run once on the frames as they are, or again and again on warped ones.

A warp shows the target from the source's pose as far as that is known, so the network only has to find what
is left of the motion.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from jvo.geometry.rigid import Pose
from jvo.nn.layers import Features
from jvo.tasks.pairs.config import ModelConfig
from jvo.tasks.pairs.matcher import Match, Matcher
from jvo.tasks.pairs.motion import Motion, Vector
from jvo.tasks.pairs.pair import Pair
from jvo.tasks.pairs.regressor import Regressor
from jvo.tasks.pairs.views import source_view, warped_target

_NEAR, _FAR = 0.1, 10.0  # The depth range that the paper's networks take as 0 to 1.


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
            matcher = Matcher(self.config.width, self.motion, self.dtype, name="matcher")
            return self._refine(functools.partial(matcher, pair, matcher.prepare(pair)), T_expected)
        regressor = Regressor(self.config, self.motion.size, name="regressor")
        if not self.config.warps:
            return [Estimate(regressor(_stacked(pair).astype(self.dtype), pair.action, training))]
        source = source_view(pair)

        def regress_remainder(T: Pose) -> tuple[Vector, None]:
            difference = warped_target(pair, T, source.inverse_depth).features() - source.features()
            frames = jnp.concatenate([source.features(), difference], axis=-1).astype(self.dtype)
            return 0.1 * regressor(
                frames, pair.action, training
            ), None  # So it starts as small as it should be.

        return self._refine(regress_remainder, T_expected)

    def _refine(
        self, find_remainder: Callable[[Pose], tuple[Vector, Match | None]], T: Pose
    ) -> list[Estimate]:
        estimates = []
        for _ in range(self.config.warps):
            # Each pass is trained on its own error, which spares a gradient through the warp.
            remainder, match = find_remainder(T := jax.lax.stop_gradient(T))
            T = jnp.matmul(self.motion.to_pose(remainder), T, precision="highest")
            estimates.append(Estimate(self.motion.to_vector(T), match))
        return estimates


def _stacked(pair: Pair) -> Features:
    """The source's depth and colour, and then the target's."""
    planes = pair.colour
    if pair.depth is not None:
        planes = jnp.concatenate(
            [jnp.clip((pair.depth[..., None] - _NEAR) / (_FAR - _NEAR), 0, 1), planes], -1
        )
    return jnp.concatenate([planes[:, 0], planes[:, 1]], axis=-1)
