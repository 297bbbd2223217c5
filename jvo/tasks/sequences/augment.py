"""Changes to one segment's normalised frames. Each is on or off for the whole segment."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Key

from jvo.tasks.sequences.config import AugmentConfig
from jvo.tasks.sequences.motion import Labels, mirrored

_Frames = Float[Array, "frames height width 3"]


def corrupt(key: Key[Array, ""], frames: _Frames, config: AugmentConfig) -> _Frames:
    """Cutout and then colour, as in DiffAugment (Zhao et al., 2020), drawn anew for each frame."""
    for number, (change, share) in enumerate([(_cut_out, config.cutout), (_recolour, config.colour)]):
        if share:
            switch, draws = jax.random.split(jax.random.fold_in(key, number))
            frames = jnp.where(jax.random.uniform(switch) < share, change(draws, frames), frames)
    return frames


def mirror(key: Key[Array, ""], frames: _Frames, labels: Labels, share: float) -> tuple[_Frames, Labels]:
    flip = jax.random.uniform(jax.random.fold_in(key, 2)) < share
    return jnp.where(flip, frames[:, :, ::-1], frames), jnp.where(flip, mirrored(labels), labels)


def _cut_out(key: Key[Array, ""], frames: _Frames) -> _Frames:
    def covered(key: Key[Array, ""], size: int) -> Array:
        start = jax.random.randint(key, (len(frames), 1), 0, size) - size // 4
        return (start <= jnp.arange(size)) & (jnp.arange(size) < start + size // 2)

    rows, columns = map(covered, jax.random.split(key), frames.shape[1:3])
    return jnp.where(rows[:, :, None, None] & columns[:, None, :, None], 0, frames)


def _recolour(key: Key[Array, ""], frames: _Frames) -> _Frames:
    brightness, saturation, contrast = jax.random.uniform(key, (3, len(frames), 1, 1, 1))
    frames = frames + brightness - 0.5
    grey = frames.mean(-1, keepdims=True)
    frames = grey + 2 * saturation * (frames - grey)
    level = frames.mean((1, 2, 3), keepdims=True)
    return level + (contrast + 0.5) * (frames - level)
