"""The images of the window's slots, in one stack that is written in place."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Real

from jvo.geometry.linalg import keep
from jvo.tracking.arrays import Flag, Index
from jvo.tracking.frontend import dense
from jvo.tracking.frontend.pyramid import Pyramid, level_sizes
from jvo.tracking.sensors.rig import Rig, Size
from jvo.tracking.sensors.shutter import RollingShutterWarp

_LEAST_CONTRAST = 0.5  # Between neighbours of the thumbnail, in grey levels. Noise averages out below it.


class Images(NamedTuple):
    pyramids: Float[Array, "keyframes values"]
    inverse_depths: Float[Array, "keyframes rows columns"] | None

    @classmethod
    def empty(cls, rig: Rig, keyframes: int) -> Self:
        sizes = level_sizes(rig.size)
        pyramids = jnp.zeros((keyframes, sum(height * width for height, width in sizes)))
        return cls(
            pyramids,
            jnp.zeros((keyframes, *sizes[dense.dense_level(rig.size)])) if rig.mode == "rgbd" else None,
        )

    def with_image(self, slot: Index, image: Real[Array, "height width"]) -> "Images":
        return self._replace(pyramids=self.pyramid(slot, image.shape).overwritten(image).stack)

    def with_depth(self, rig: Rig, slot: Index, depth: Float[Array, "height width"] | None) -> "Images":
        if self.inverse_depths is None or depth is None:
            return self
        view = dense.make_view(self.pyramid(slot, rig.size), jnp.asarray(depth, float), rig.usable)
        stack = jax.lax.dynamic_update_index_in_dim(self.inverse_depths, keep(view.inverse_depth), slot, 0)
        return self._replace(inverse_depths=keep(stack))

    def has_depth(self, slot: Index) -> Flag:
        """Whether a good part of that frame has a reading."""
        return (
            jnp.array(False) if self.inverse_depths is None else (self.inverse_depths[slot] > 0).mean() > 0.3
        )

    def pyramid(self, slot: Index, size: Size) -> Pyramid:
        return Pyramid(self.pyramids, slot, size)

    def view(
        self, slot: Index, size: Size, shutter_warps: tuple[RollingShutterWarp, RollingShutterWarp]
    ) -> dense.View:
        assert self.inverse_depths is not None
        return dense.View(self.pyramid(slot, size), self.inverse_depths[slot], *shutter_warps)


def is_blank(pyramid: Pyramid) -> Flag:
    """Whether there is nothing to see, as behind a lens cap."""
    thumbnail = pyramid.image(pyramid.top)
    return ~(jnp.diff(thumbnail, axis=0).std() + jnp.diff(thumbnail, axis=1).std() > 2 * _LEAST_CONTRAST)
