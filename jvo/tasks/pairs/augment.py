"""Augmentations of one pair, each of which leaves the label exact. They run on the device."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Key

from jvo.geometry.rigid import Pose, full_precision, invert
from jvo.geometry.warp import sample, synthesise_view
from jvo.labels.units import METRES
from jvo.recordings.rendered.robot import FORWARD, LEFT, RIGHT
from jvo.recordings.rendered.sensor import noisy_colour, noisy_depth
from jvo.tasks.pairs.config import AugmentConfig
from jvo.tasks.pairs.motion import Motion
from jvo.tasks.pairs.pair import Pair
from jvo.tasks.pairs.transforms import scaled_intrinsics


@full_precision
def augment(
    key: Key[Array, ""], pair: Pair, T_expected: Pose, *, config: AugmentConfig, motion: Motion
) -> Pair:
    """`T_expected` is the motion around which synthetic ones are drawn."""
    choice_key, motion_key, tint_key, colour_key, depth_key = jax.random.split(key, 5)
    draws = jax.random.uniform(choice_key, (4,))
    if config.synthetic and pair.depth is not None and pair.intrinsics is not None:
        spread = [config.synthetic_translation] * 3 + [math.radians(config.synthetic_rotation_deg)] * 3
        change = draws[0] * jnp.array(spread[: motion.size]) * jax.random.normal(motion_key, (motion.size,))
        pair = _choose(
            draws[1] < config.synthetic, synthesise(pair, motion.to_pose(change) @ T_expected), pair
        )
    if config.swap:
        pair = _choose((draws[2] < config.swap) & is_reversible(pair), swap(pair), pair)
    if config.flip:
        pair = _choose(draws[3] < config.flip, flip(pair), pair)
    if config.zoom > 1:
        pair = zoom(jax.random.fold_in(key, 5), pair, config.zoom)
    if config.tint:
        pair = tint(tint_key, pair, config.tint)
    if config.colour_noise:
        pair = pair._replace(colour=noisy_colour(colour_key, pair.colour, config.colour_noise))
    if config.depth_noise and pair.depth is not None:
        noisy = jax.vmap(noisy_depth, (0, 0, None))(
            jax.random.split(depth_key), pair.depth, config.depth_noise
        )
        pair = pair._replace(depth=noisy)
    return pair


def is_reversible(pair: Pair) -> Bool[Array, "*batch"]:
    """No action drives backwards, so a robot's forward step has no swapped form."""
    return jnp.ones(pair.colour.shape[:-4], bool) if pair.action is None else pair.action[..., FORWARD] == 0


def swap(pair: Pair) -> Pair:
    """The same two frames, in the other order."""
    return pair._replace(
        colour=pair.colour[::-1],
        depth=None if pair.depth is None else pair.depth[::-1],
        action=_opposite(pair.action),
        T_source_target=None if pair.T_source_target is None else invert(pair.T_source_target),
    )


def flip(pair: Pair) -> Pair:
    """The pair as seen in a mirror, left for right."""
    k = None if pair.intrinsics is None else jnp.asarray(pair.intrinsics)
    return pair._replace(
        colour=pair.colour[:, :, ::-1],
        depth=None if pair.depth is None else pair.depth[:, :, ::-1],
        intrinsics=None if k is None else jnp.where(jnp.arange(4) == 2, pair.colour.shape[2] - 1 - k, k),
        action=_opposite(pair.action),
        T_source_target=None if pair.T_source_target is None else mirrored(pair.T_source_target),
    )


def mirrored(T_source_target: Pose) -> Pose:
    signs = jnp.array([-1, 1, 1, 1])
    return signs[:, None] * T_source_target * signs


def synthesise(pair: Pair, T_source_target: Pose) -> Pair:
    """Replaces the target by the view of the source from `T_source_target`."""
    assert pair.depth is not None and pair.intrinsics is not None
    colour, depth = synthesise_view(invert(T_source_target), pair.intrinsics, pair.colour[0], pair.depth[0])
    return pair._replace(
        colour=pair.colour.at[1].set(colour),
        depth=pair.depth.at[1].set(depth),
        T_source_target=T_source_target,
        unit=None if pair.unit is None else jnp.full_like(pair.unit, METRES),
    )


def zoom(key: Key[Array, ""], pair: Pair, most: float) -> Pair:
    """The pair as seen through a longer lens: a window at a random place, stretched to fill the frame."""
    draws, (height, width) = jax.random.uniform(key, (3,)), pair.colour.shape[1:3]
    factor = most ** draws[0]
    cut = draws[1:] * (factor - 1) * jnp.array([width, height])  # Magnified pixels, at the left and the top.
    row, column = (jnp.indices((height, width)) + cut[::-1, None, None] + 0.5) / factor - 0.5
    pair = pair._replace(colour=jax.vmap(sample, (0, None, None))(pair.colour, column, row))
    if pair.depth is not None:  # The nearest reading, since a blend across an edge lies on no surface.
        pair = pair._replace(depth=pair.depth[:, jnp.rint(row).astype(int), jnp.rint(column).astype(int)])
    if pair.intrinsics is not None:
        pair = pair._replace(
            intrinsics=scaled_intrinsics(pair.intrinsics, jnp.full(2, factor)).at[2:].add(-cut)
        )
    return pair


def tint(key: Key[Array, ""], pair: Pair, strength: float) -> Pair:
    """Tints both frames alike, and changes the exposure of each by a quarter as much."""
    draws = strength * jax.random.uniform(key, (2 + pair.colour.shape[-1],), minval=-1)
    gains = (1 + draws[2:]) * (1 + draws[:2, None, None, None] / 4)
    return pair._replace(colour=jnp.clip(gains * pair.colour, 0, 1))


def _opposite(action: Array | None) -> Array | None:
    return None if action is None else action[jnp.array([FORWARD, RIGHT, LEFT])]


def _choose(condition: Array, if_true: Pair, if_false: Pair) -> Pair:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)
