"""The images of the window's slots, in one stack that is written in place."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jaxtyping import Array, Float

from jvo.tracking import dense
from jvo.tracking.numerics import Flag, Index
from jvo.tracking.pyramid import Pyramid, Size, level_sizes
from jvo.tracking.sensors import Input, Rig
from jvo.tracking.shutter import Sweep
from jvo.tracking.window import KEYFRAMES

_LEAST_CONTRAST = 0.5  # Between neighbours of the thumbnail, in grey levels. Noise averages out below it.


class Images(NamedTuple):
    pyramids: Float[Array, "keyframes values"]
    inverse_depths: Float[Array, "keyframes rows columns"] | None

    @classmethod
    def empty(cls, rig: Rig) -> Self:
        sizes = level_sizes(rig.size)
        pyramids = jnp.zeros((KEYFRAMES, sum(height * width for height, width in sizes)))
        return cls(
            pyramids,
            jnp.zeros((KEYFRAMES, *sizes[dense.dense_level(rig.size)])) if rig.mode == "rgbd" else None,
        )

    def store(self, rig: Rig, slot: Index, frame: Input) -> "Images":
        image = frame.image.astype(self.pyramids.dtype)
        if self.inverse_depths is None or frame.depth is None:
            return Images(self.pyramids.at[slot].set(Pyramid.of(image).stack[0]), None)
        view = dense.make_view(Pyramid.of(image), jnp.where(rig.usable, frame.depth, 0))
        return Images(
            self.pyramids.at[slot].set(view.pyramid.stack[0]),
            self.inverse_depths.at[slot].set(view.inverse_depth),
        )

    def pyramid(self, slot: Index, size: Size) -> Pyramid:
        return Pyramid(self.pyramids, slot, size)

    def view(self, slot: Index, size: Size, sweeps: tuple[Sweep, Sweep]) -> dense.View:
        assert self.inverse_depths is not None
        return dense.View(self.pyramid(slot, size), self.inverse_depths[slot], *sweeps)


def is_blank(pyramid: Pyramid) -> Flag:
    """Whether there is nothing to see, as behind a lens cap."""
    thumbnail = pyramid.image(pyramid.top)
    return ~(jnp.diff(thumbnail, axis=0).std() + jnp.diff(thumbnail, axis=1).std() > 2 * _LEAST_CONTRAST)
