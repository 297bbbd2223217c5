"""Locating a frame against the window: search coarsely for a pose, then match finely and refine it."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jvo.geometry.rigid import Pose, from_step, invert
from jvo.tracking import dense, matching, pose, uncertainty
from jvo.tracking.corners import is_usable
from jvo.tracking.matching import Guesses, Matches
from jvo.tracking.numerics import Flag, Index, choose
from jvo.tracking.pose import Fit
from jvo.tracking.projection import Pixels
from jvo.tracking.pyramid import Pyramid, Size
from jvo.tracking.sensors import Rig
from jvo.tracking.window import KEYFRAMES, TRACKS, Reference, Window, gather_reference

FEWEST_INLIERS = 15  # Wrong poses gather up to about ten by chance.
_LEAST_SHARE = 0.1  # Of the landmarks in view.
_CONVINCING_SHARE = 0.4  # With this share of inliers, no other guess is tried.
_ITERATIONS = 5

Reweigh = Callable[[Pyramid, Pixels, Pyramid, Guesses, Matches], Matches]


class Images(NamedTuple):
    """The images of the window's slots."""

    pyramids: Float[Array, "keyframes values"]
    inverse_depths: Float[Array, "keyframes rows columns"] | None

    def pyramid(self, slot: Index, size: Size) -> Pyramid:
        return Pyramid(self.pyramids, slot, size)

    def view(self, slot: Index, size: Size) -> dense.View:
        assert self.inverse_depths is not None
        return dense.View(self.pyramid(slot, size), self.inverse_depths[slot])


class Expectation(NamedTuple):
    """What the frames before suggest."""

    T_window_guesses: Float[Array, "guesses 4 4"]  # The likeliest first.
    slot: Index  # The last reference keyframe.
    inverse_depths: Float[Array, " n"]  # Of its tracks, as the last frame saw them; negative if it did not.
    lost: Flag


class Candidate(NamedTuple):
    slot: Index
    fit: Fit
    visible: Index  # The count of the reference's landmarks that should be in view.


class Located(NamedTuple):
    slot: Index
    reference: Reference
    matches: Matches
    fit: Fit
    influence: uncertainty.Influence
    dense_information: Float[Array, "6 6"]
    found: Flag


def locate(
    rig: Rig, window: Window, images: Images, expected: Expectation, reweigh: Reweigh | None
) -> Located:
    """The pose of the frame whose image is in the window's spare slot."""
    # The search only picks where to look, so gradients need not pass through its loop.
    slot, rough, _ = _search(*jax.lax.stop_gradient((rig, window, images, expected)))
    reference = gather_reference(rig.intrinsics, window, slot)
    before, now = images.pyramid(slot, rig.size), images.pyramid(window.spare, rig.size)
    guesses = _guess(rig, reference, rough.T_reference_camera, rough.inverse_depths)
    matches = matching.match_finely(before, reference.pixels, now, guesses)
    matches = matches._replace(valid=matches.valid & is_usable(rig.usable, matches.pixels))
    if reweigh is not None:
        matches = reweigh(before, reference.pixels, now, guesses, matches)

    dense_rows = more_equations = None
    if rig.mode == "rgbd":
        views = images.view(slot, rig.size), images.view(window.spare, rig.size)
        surface = dense.sample_surface(rig.intrinsics, views[0])

        def dense_rows(T_reference_camera: Pose, blur: Array | int) -> tuple[Array, dense.Agreement]:
            return dense.dense_rows(rig.intrinsics, T_reference_camera, views[0], surface, views[1], blur)

        def more_equations(T_reference_camera: Pose, left: Array) -> Array:
            return pose.normal_equations(dense_rows(T_reference_camera, left // 3)[0])

    fit = pose.fit_pose(
        rig.intrinsics,
        rough.T_reference_camera,
        reference.landmarks,
        matches,
        iterations=_ITERATIONS,
        more_equations=more_equations,
    )
    found = fit.inliers.sum() >= jnp.maximum(FEWEST_INLIERS, _LEAST_SHARE * guesses.visible.sum())
    groups = uncertainty.sparse_equations(rig.intrinsics, reference.landmarks, matches, fit)
    dense_information = jnp.zeros((6, 6))
    if dense_rows is not None:
        rows, agreement = dense_rows(fit.T_reference_camera, 0)
        tiles = uncertainty.dense_equations(rows, surface.pixels, rig.size)
        groups, dense_information = groups.joined(tiles), tiles.information
        found |= agreement.is_good()
    return Located(slot, reference, matches, fit, uncertainty.influence(groups), dense_information, found)


def _search(rig: Rig, window: Window, images: Images, expected: Expectation) -> Candidate:
    """Tries each guessed pose, then keyframes by their looks: the nearest or, once lost, all of them."""
    T_keyframe_guess = invert(window.T_window_keyframe) @ expected.T_window_guesses[0]
    distances = jnp.where(window.frames >= 0, window.distance(T_keyframe_guess), jnp.inf)
    # Returning to an older keyframe undoes the drift since then. The bonus stops two from taking turns.
    nearest = jnp.argsort(distances * jnp.where(jnp.arange(KEYFRAMES) == expected.slot, 0.7, 1))
    guesses = len(expected.T_window_guesses)
    attempts = guesses + jnp.where(expected.lost, (window.frames >= 0).sum(), 1)

    def attempt(carry: tuple[Index, Candidate]) -> tuple[Index, Candidate]:
        number, best = carry
        slot = nearest[jnp.maximum(number - guesses, 0)]
        guess = jax.lax.cond(
            number < guesses,
            lambda: invert(window.T_window_keyframe[slot]) @ expected.T_window_guesses[number],
            lambda: _turn_by_looks(
                rig, images.pyramid(slot, rig.size), images.pyramid(window.spare, rig.size)
            ),
        )
        tried = _try(rig, window, images, expected, slot, guess)
        # A later guess must do clearly better: when all fail, the likeliest is left for the dense term.
        better = tried.fit.inliers.sum() > 1.2 * best.fit.inliers.sum() + 5
        return number + 1, choose((number == 0) | better, tried, best)

    def unconvinced(carry: tuple[Index, Candidate]) -> Flag:
        number, best = carry
        enough = best.fit.inliers.sum() >= jnp.maximum(2 * FEWEST_INLIERS, _CONVINCING_SHARE * best.visible)
        return (number < attempts) & ~enough

    nothing = Fit(jnp.eye(4), jnp.zeros(TRACKS, bool), jnp.zeros(TRACKS), jnp.zeros(()))
    zero = jnp.zeros((), int)
    return jax.lax.while_loop(unconvinced, attempt, (zero, Candidate(zero, nothing, zero)))[1]


def _try(
    rig: Rig, window: Window, images: Images, expected: Expectation, slot: Index, guess: Pose
) -> Candidate:
    reference = gather_reference(rig.intrinsics, window, slot)
    remembered = (slot == expected.slot) & (expected.inverse_depths >= 0)
    inverse_depths = jnp.where(remembered, expected.inverse_depths, reference.landmarks.points[3])
    guesses = _guess(rig, reference, guess, inverse_depths)
    before, now = images.pyramid(slot, rig.size), images.pyramid(window.spare, rig.size)
    matches = matching.match_coarsely(before, reference.pixels, now, guesses)
    matches = matches._replace(valid=matches.valid & reference.valid & is_usable(rig.usable, matches.pixels))
    consensus = pose.find_consensus(rig.intrinsics, guess, reference.landmarks, matches)
    fit = pose.fit_pose(rig.intrinsics, consensus, reference.landmarks, matches, iterations=3, noise=1.0)
    fit = fit._replace(
        T_reference_camera=jnp.where(fit.inliers.sum() >= FEWEST_INLIERS, fit.T_reference_camera, guess),
        inverse_depths=jnp.where(fit.inliers, fit.inverse_depths, inverse_depths),
    )
    return Candidate(slot, fit, guesses.visible.sum())


def _guess(rig: Rig, reference: Reference, T_reference_camera: Pose, inverse_depths: Array) -> Guesses:
    points = reference.landmarks.points.at[3].set(inverse_depths)
    guesses = matching.predict(rig.intrinsics, invert(T_reference_camera), points, rig.size)
    return guesses._replace(visible=guesses.visible & reference.valid)


def _turn_by_looks(rig: Rig, reference: Pyramid, image: Pyramid) -> Pose:
    """The pan and tilt that explain the shift between two whole images."""
    across, down = 2 * jnp.arctan(matching.match_whole_image(reference, image) / rig.intrinsics[:2] / 2)
    return from_step(jnp.zeros(6).at[3].set(down).at[4].set(-across))
