"""When a frame becomes a keyframe, and how it enters the window."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jvo.geometry.rigid import Pose, orthonormalise
from jvo.tracking.bundle import Links
from jvo.tracking.corners import detect_corners
from jvo.tracking.locate import Located
from jvo.tracking.numerics import Flag, Index, Scalar, isotropic, masked_median, whitening2
from jvo.tracking.projection import Pixels, lift
from jvo.tracking.pyramid import Pyramid
from jvo.tracking.sensors import Input, Rig, measure_depths
from jvo.tracking.window import (
    KEYFRAMES,
    LANDMARKS,
    Window,
    adjust_window,
    least_useful,
    make_room,
    recentre,
    remove_keyframes,
)

_FADED = 0.65  # The share of a keyframe's tracks below which it is time for the next.
_NEARLY_GONE = 0.25
_STILL = 0.004  # In radians of view. Noise must not make keyframes, or a still camera would drift.
_FARTHEST = 0.08  # Translation over typical depth. Beyond it, patches no longer warp well enough.


def is_faded(window: Window, located: Located) -> Flag:
    """Whether the reference keyframe has lost too many of its tracks."""
    share = located.fit.inliers.sum() / jnp.maximum(located.reference.valid.sum(), 1)
    moved = window.distance(located.fit.T_reference_camera) > _STILL
    return (moved & (share < _FADED)) | (share < _NEARLY_GONE)


def is_far(window: Window, located: Located) -> Flag:
    translation = located.fit.T_reference_camera[:3, 3]
    return (translation**2).sum() * window.typical_inverse_depth**2 > _FARTHEST**2


def insert(
    rig: Rig,
    window: Window,
    number: Index,
    frame: Input,
    pyramid: Pyramid,
    located: Located,
    T_window_camera: Pose,
    restart: Flag,
) -> tuple[Window, Pose, Flag]:
    """Makes the frame in the spare slot a keyframe, the only one if `restart`, and adjusts the window.

    Returns the window centred on it, its adjusted pose in the old frame, and whether a stereo pair looks
    swapped.
    """
    slot, window = window.spare, remove_keyframes(window, jnp.full(KEYFRAMES, restart))
    fit = located.fit._replace(inliers=located.fit.inliers & ~restart)
    located = located._replace(fit=fit, dense_information=jnp.where(restart, 0, located.dense_information))
    window, swapped = _add(rig, window, slot, number, frame, pyramid, located, T_window_camera)
    window = adjust_window(rig.intrinsics, window)
    T_before_window = orthonormalise(window.T_window_keyframe[slot])
    return make_room(recentre(window, T_before_window)), T_before_window, swapped


def _add(
    rig: Rig,
    window: Window,
    slot: Index,
    number: Index,
    frame: Input,
    pyramid: Pyramid,
    located: Located,
    T_window_camera: Pose,
) -> tuple[Window, Flag]:
    """Stores the inliers as observations, and fills the other tracks with new corners."""
    reference, matches, fit = located.reference, located.matches._replace(pixels=located.pixels), located.fit
    sweep, depth_sweep = window.sweeps(located.spin)
    kept = fit.inliers
    corners, is_corner = detect_corners(pyramid, rig.usable, matches.pixels, kept)
    order = jnp.cumsum(~kept) - 1  # Each vacant track takes the next corner, and the next landmark slot.
    valid = kept | is_corner[order]
    pixels = jnp.where(kept, matches.pixels, corners[:, order])
    kept_ids = jnp.where(kept, reference.ids, LANDMARKS)
    ids = jnp.where(kept, kept_ids, jnp.where(valid, least_useful(window, kept_ids)[order], LANDMARKS))
    new_ids = jnp.where(kept, LANDMARKS, ids)

    depths = measure_depths(rig, frame, pyramid, pixels, valid, depth_sweep)
    followed = reference.landmarks.points.at[3].set(fit.inverse_depths)
    followed = window.T_window_keyframe[located.slot] @ followed
    measured = valid & (depths.weight > 0)
    inverse_depths = jnp.maximum(depths.inverse, 0)
    typical = masked_median(
        inverse_depths, measured & (inverse_depths * depths.weight > 2), window.typical_inverse_depth
    )
    nearby = _interpolate(
        pixels, jnp.where(measured, inverse_depths, fit.inverse_depths), kept | measured, typical
    )
    born = lift(rig.intrinsics, pixels, jnp.where(measured, inverse_depths, nearby))
    born = T_window_camera @ sweep.undo(rig.intrinsics, born)

    whitening = jnp.zeros((3, 3, len(ids))).at[2, 2].set(depths.weight)
    covariance = jnp.where(kept, matches.covariance, 0) + isotropic(fit.noise[None] ** 2)
    whitening = whitening.at[:2, :2].set(whitening2(covariance))
    observations = jnp.concatenate([pixels, depths.inverse[None]])
    link = located.slot, fit.T_reference_camera, located.dense_information
    window = window._replace(
        spins=window.spins.at[slot].set(located.spin[:, 0]),
        frames=window.frames.at[slot].set(number),
        T_window_keyframe=window.T_window_keyframe.at[slot].set(T_window_camera),
        links=Links(*(column.at[slot].set(value) for column, value in zip(window.links, link, strict=True))),
        seen=window.seen.at[:, new_ids].set(False, mode="drop").at[slot, ids].set(True, mode="drop"),
        observations=window.observations.at[:, slot, ids].set(observations, mode="drop"),
        whitening=window.whitening.at[:, :, slot, ids].set(whitening, mode="drop"),
        points=window.points.at[:, ids].set(jnp.where(kept, followed, born), mode="drop"),
        typical_inverse_depth=typical,
    )
    return window, depths.swapped


def _interpolate(
    pixels: Pixels, values: Float[Array, " n"], known: Bool[Array, " n"], default: Scalar
) -> Float[Array, " n"]:
    """A first guess of each point's value, mostly from its nearest known neighbours."""
    x, y = pixels[:, :, None] - pixels[:, None]
    weights = known[:, None] / (1 + (x * x + y * y) / 20.0**2) ** 2
    return (values @ weights + 1e-3 * default) / (weights.sum(0) + 1e-3)
