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
from jvo.tasks.pairs.config import PairsConfig
from jvo.tasks.pairs.matcher import Match, Matcher
from jvo.tasks.pairs.motion import Vector, motion_of
from jvo.tasks.pairs.pair import Pair
from jvo.tasks.pairs.regressor import Regressor
from jvo.tasks.pairs.transforms import stack_planes
from jvo.tasks.pairs.views import ray_planes, source_view, warped_target


class Estimate(NamedTuple):
    vector: Vector
    match: Match | None = None


class PairModel(nn.Module):
    config: PairsConfig
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, pair: Pair, T_expected: Pose, training: bool) -> list[Estimate]:
        """The estimate after each pass. Warping starts from `T_expected`."""
        config, motion = self.config.model, motion_of(self.config)
        if config.network == "matcher":
            matcher = Matcher(config.width, motion, self.dtype, config.backbone, training, name="matcher")
            return self._refine(functools.partial(matcher, pair, matcher.prepare(pair)), T_expected)
        regressor = Regressor(config, motion.size, name="regressor")
        rays = [ray_planes(pair, self.config.height, self.config.width)] if config.intrinsics else []

        def regress(*planes: Features) -> Vector:
            return regressor(jnp.concatenate([*planes, *rays], axis=-1).astype(self.dtype), pair, training)

        if not config.warps:
            return [Estimate(regress(jax.vmap(functools.partial(stack_planes, config=self.config))(pair)))]
        source = source_view(pair)

        def regress_remainder(T: Pose) -> tuple[Vector, None]:
            difference = warped_target(pair, T, source.inverse_depth).features() - source.features()
            return 0.1 * regress(
                source.features(), difference
            ), None  # So it starts as small as it should be.

        return self._refine(regress_remainder, T_expected)

    def _refine(
        self, find_remainder: Callable[[Pose], tuple[Vector, Match | None]], T: Pose
    ) -> list[Estimate]:
        estimates, motion = [], motion_of(self.config)
        for _ in range(self.config.model.warps):
            # Each pass is trained on its own error, which spares a gradient through the warp.
            remainder, match = find_remainder(T := jax.lax.stop_gradient(T))
            T = jnp.matmul(motion.to_pose(remainder), T, precision="highest")
            estimates.append(Estimate(motion.to_vector(T), match))
        return estimates
