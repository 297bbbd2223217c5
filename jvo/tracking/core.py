"""The tracker as two pure functions, `init` and `step`, with fixed shapes: fit for `jit`, `vmap` and `grad`."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jvo.geometry.rigid import Pose, from_step, full_precision, invert, orthonormalise, to_step
from jvo.tracking import dense, keyframes, uncertainty
from jvo.tracking.estimate import Status
from jvo.tracking.locate import FEWEST_INLIERS, Expectation, Images, Located, Reweigh, locate
from jvo.tracking.matching import Matches
from jvo.tracking.numerics import Flag, Index, choose
from jvo.tracking.pose import fit_pose
from jvo.tracking.projection import Pixels
from jvo.tracking.pyramid import Pyramid, level_sizes
from jvo.tracking.sensors import Input, Rig
from jvo.tracking.startup import try_to_start
from jvo.tracking.uncertainty import Covariance
from jvo.tracking.window import (
    KEYFRAMES,
    TRACKS,
    Ids,
    Window,
    adjust_window,
    gather_reference,
    make_room,
    recentre,
    remove_keyframes,
)

_LEAST_CONTRAST = 0.5  # Between neighbours of the thumbnail, in grey levels. Below it a frame is blank.
_PATIENCE = 3  # Frames with something to see that may fail to match before the map is given up.
_COASTING = 15  # Lost frames through which the last motion is carried on.


class Previous(NamedTuple):
    """What the last frame hands to the next."""

    T_window_camera: Pose
    T_window_tentative: Pose  # While starting, with the translation that predicts the matches best.
    velocity: Pose
    slot: Index  # Of its reference keyframe.
    inverse_depths: Float[Array, " n"]
    pulls: Float[Array, "6 groups"]


class State(NamedTuple):
    rig: Rig
    window: Window
    images: Images
    previous: Previous
    frames: Index  # How many have been tracked.
    started: Flag  # Whether the window has depths.
    lost_frames: Index  # In a row.
    failures: Index  # Those among them that were not blank.


class Tracks(NamedTuple):
    """A frame's matches with its reference keyframe."""

    ids: Ids
    reference_pixels: Pixels
    matches: Matches
    inliers: Bool[Array, " n"]


class Output(NamedTuple):
    status: Int[Array, ""]  # A `Status`.
    T_previous_camera: Pose
    covariance: Covariance  # Of that motion, as a right perturbation with the translation first.
    T_window_camera: Pose
    T_before_window: Pose  # How the window's frame moved in this step.
    reference: Index  # The number of the frame that this one was located against; -1 for none.
    T_reference_camera: Pose  # Before any bundle adjustment.
    tracks: Tracks
    is_keyframe: Flag
    has_started: (
        Flag  # Whether the monocular start-up ended here, so that `revisit` can place the frames before.
    )
    swapped: Flag  # Whether the stereo images seem to be the wrong way round.


def init(rig: Rig) -> State:
    """The state before the first frame."""
    sizes, has_depth = level_sizes(rig.size), rig.mode == "rgbd"
    images = Images(
        pyramids=jnp.zeros((KEYFRAMES, sum(height * width for height, width in sizes))),
        inverse_depths=jnp.zeros((KEYFRAMES, *sizes[dense.dense_level(rig.size)])) if has_depth else None,
    )
    zero, pulls = jnp.zeros((), int), jnp.zeros((6, TRACKS + has_depth * uncertainty.TILES))
    previous = Previous(jnp.eye(4), jnp.eye(4), jnp.eye(4), zero, -jnp.ones(TRACKS), pulls)
    return State(rig, Window.empty(), images, previous, zero, jnp.array(False), zero, zero)


@full_precision
def step(state: State, frame: Input, *, reweigh: Reweigh | None = None) -> tuple[State, Output]:
    """Tracks one frame. `reweigh` may correct the matches and their covariances before the solvers see them."""
    rig, window, previous = state.rig, state.window, state.previous
    images, blank = _store(rig, state.images, window.spare, frame)
    located = locate(rig, window, images, _expect(state, frame), reweigh)
    empty = (window.frames < 0).all()
    found = located.found & ~blank & ~empty
    faded = keyframes.is_faded(window, located)

    tentative = reported = located.fit.T_reference_camera
    has_started = jnp.array(False)
    started = state.started | (rig.mode != "mono")
    if rig.mode == "mono":
        located, reported, has_started = jax.lax.cond(
            found & ~started,
            lambda: _start(rig, located, faded),
            lambda: (located, reported, has_started),
        )
        tentative = located.fit.T_reference_camera
    T_window_reference = window.T_window_keyframe[located.slot]
    coasted = _expect(state, frame).T_window_guesses[0]
    T_window_tentative = orthonormalise(jnp.where(found, T_window_reference @ tentative, coasted))
    T_window_camera = jnp.where(
        found, T_window_reference @ reported, jnp.where(started, coasted, previous.T_window_camera)
    )
    T_window_camera = orthonormalise(T_window_camera)

    velocity = jnp.where(
        found & (state.lost_frames == 0),
        invert(previous.T_window_tentative) @ T_window_tentative,
        previous.velocity,
    )
    elapsed = jnp.maximum(state.frames - window.frames[located.slot], 1)
    velocity = jnp.where(has_started, from_step(to_step(tentative) / elapsed), velocity)
    velocity = jnp.where(state.lost_frames < _COASTING, velocity, jnp.eye(4))

    known = (located.fit.inliers & window.is_known(located.reference.landmarks.variance)).sum()
    renew = found & started & (faded | keyframes.is_far(window, located))
    depthless = (
        (rig.mode == "mono") & found & jnp.where(started, known < FEWEST_INLIERS, faded & ~has_started)
    )
    restart = depthless | (~found & ~blank & (empty | (state.failures + 1 >= _PATIENCE)))
    is_keyframe = restart | renew | has_started

    slot = window.spare
    new_window, T_before_window, swapped = jax.lax.cond(
        is_keyframe,
        lambda: _insert(state, frame, images.pyramid(slot, rig.size), located, T_window_camera, restart),
        lambda: (window, jnp.eye(4), jnp.array(False)),
    )
    started = (rig.mode != "mono") | ((started | has_started) & ~restart)
    lost = ~found & ~(empty & restart)
    T_previous_camera = invert(previous.T_window_camera) @ jnp.where(
        is_keyframe, T_before_window, T_window_camera
    )
    covariance = uncertainty.motion_covariance(
        previous.pulls, located.influence, T_previous_camera, located.slot == previous.slot
    )
    measured = found & (state.lost_frames == 0) & jnp.isfinite(covariance).all()
    covariance = jnp.where(measured, covariance, uncertainty.unknown_motion(window.typical_inverse_depth))

    inliers = located.fit.inliers & found
    onward = Previous(
        T_window_camera,
        T_window_tentative,
        velocity,
        located.slot,
        jnp.where(inliers, located.fit.inverse_depths, -1),
        located.influence.pulls,
    )
    renewed = Previous(
        jnp.eye(4), jnp.eye(4), velocity, slot, -jnp.ones(TRACKS), jnp.zeros_like(previous.pulls)
    )
    previous = choose(is_keyframe, renewed, onward)
    output = Output(
        status=jnp.where(lost, Status.LOST, jnp.where(started, Status.TRACKING, Status.STARTING)),
        T_previous_camera=T_previous_camera,
        covariance=covariance * (state.frames > 0),
        T_window_camera=previous.T_window_camera,
        T_before_window=T_before_window,
        reference=window.frames[located.slot],
        T_reference_camera=invert(T_window_reference) @ T_window_camera,
        tracks=Tracks(located.reference.ids, located.reference.pixels, located.matches, inliers),
        is_keyframe=is_keyframe,
        has_started=has_started,
        swapped=swapped,
    )
    adrift = lost & ~restart
    lost_frames, failures = adrift * (state.lost_frames + 1), adrift * (state.failures + ~blank)
    return State(rig, new_window, images, previous, state.frames + 1, started, lost_frames, failures), output


@full_precision
def revisit(
    state: State,
    reference: Index,
    tracks: Tracks,
    T_reference_previous: Pose,
    pulls: Float[Array, "6 groups"],
) -> tuple[Pose, Float[Array, "6 groups"], Covariance]:
    """Places a frame from the start-up, now that its landmarks have depths.

    Takes the previous frame's pose and pulls, and returns this frame's, with the covariance of its motion.
    """
    intrinsics, slot = state.rig.intrinsics, jnp.argmax(state.window.frames == reference)
    known = gather_reference(intrinsics, state.window, slot, tracks.ids)
    matches = tracks.matches._replace(valid=tracks.matches.valid & known.valid)
    fit = fit_pose(
        intrinsics, T_reference_previous, known.landmarks, matches, iterations=10, noise=intrinsics[0] / 10
    )
    influence = uncertainty.influence(uncertainty.sparse_equations(intrinsics, known.landmarks, matches, fit))
    motion = invert(T_reference_previous) @ fit.T_reference_camera
    covariance = uncertainty.motion_covariance(pulls, influence, motion, jnp.array(True))
    return orthonormalise(fit.T_reference_camera), influence.pulls, covariance


def _store(rig: Rig, images: Images, slot: Index, frame: Input) -> tuple[Images, Flag]:
    """Puts a frame's images into a slot, and says whether it is blank."""
    image = frame.image.astype(images.pyramids.dtype)
    inverse_depths = images.inverse_depths
    if inverse_depths is None or frame.depth is None:
        pyramid = Pyramid.of(image)
    else:
        pyramid, inverse_depth = dense.make_view(image, jnp.where(rig.usable, frame.depth, 0))
        inverse_depths = inverse_depths.at[slot].set(inverse_depth)
    images = Images(images.pyramids.at[slot].set(pyramid.stack[0]), inverse_depths)
    thumbnail = images.pyramid(slot, rig.size).image(pyramid.top)
    contrast = jnp.diff(thumbnail, axis=0).std() + jnp.diff(thumbnail, axis=1).std()
    return images, ~(contrast > 2 * _LEAST_CONTRAST)


def _expect(state: State, frame: Input) -> Expectation:
    previous = state.previous
    motions = [previous.velocity, jnp.eye(4)]
    if frame.T_previous_camera is not None:
        motions.insert(0, frame.T_previous_camera)
    guesses = previous.T_window_tentative @ jnp.stack(motions)
    return Expectation(guesses, previous.slot, previous.inverse_depths, state.lost_frames > 0)


def _start(rig: Rig, located: Located, last_chance: Flag) -> tuple[Located, Pose, Flag]:
    turned, fit, succeeded = try_to_start(
        rig.intrinsics, located.reference.landmarks, located.matches, located.fit, last_chance
    )
    reported = jnp.where(succeeded, fit.T_reference_camera, turned)
    return located._replace(fit=choose(succeeded, fit, located.fit)), reported, succeeded


def _insert(
    state: State, frame: Input, pyramid: Pyramid, located: Located, T_window_camera: Pose, restart: Flag
) -> tuple[Window, Pose, Flag]:
    rig, slot = state.rig, state.window.spare
    window = remove_keyframes(state.window, jnp.full(KEYFRAMES, restart))
    located = located._replace(
        fit=located.fit._replace(
            inliers=located.fit.inliers & ~restart, noise=jnp.where(restart, 0.5, located.fit.noise)
        ),
        dense_information=located.dense_information * ~restart,
    )
    window, swapped = keyframes.add_keyframe(
        rig, window, slot, state.frames, frame, pyramid, located, T_window_camera
    )
    window = adjust_window(rig.intrinsics, window)
    T_before_window = orthonormalise(window.T_window_keyframe[slot])
    return make_room(recentre(window, T_before_window)), T_before_window, swapped
