"""Locating a frame: from the rough pose, match finely and fit the pose to all the evidence."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jvo.geometry.rigid import Pose, from_step, invert
from jvo.tracking import dense, matching, pose, shutter, uncertainty
from jvo.tracking.corners import is_usable
from jvo.tracking.images import Images
from jvo.tracking.matching import Guesses, Matches
from jvo.tracking.numerics import Flag, Index, Scalar, choose, solve_positive
from jvo.tracking.pose import Fit
from jvo.tracking.projection import Pixels, Points
from jvo.tracking.pyramid import Pyramid
from jvo.tracking.search import FEWEST_INLIERS, Candidate, Expectation, guess_patches, search, spin_at
from jvo.tracking.sensors import Rig
from jvo.tracking.shutter import Moment, Spin, Sweep, Timing, row_time
from jvo.tracking.window import Reference, Window, gather_reference

_LEAST_SHARE = 0.1  # Of the landmarks in view, for a frame to count as found.
# With fewer inliers than both of these, most corners were noise, and the rest may be sliding along edges.
_SOUND_SHARE, _SOUND_COUNT = 0.5, 100
# A pose whose rotation is known no better than this, in radians, needs this share whatever the count.
_VAGUE, _VAGUE_SHARE = 0.0014, 0.7
_ITERATIONS = 5
_DEPTH_TRUST = 5.0  # A surface's shape does not change with the viewpoint, as its shine and its blur do.
_CLEARLY = 0.9  # An unconvincing search must bring the dense misfit below this share of the guess's.
# The fit sees only how a spin differs from the keyframe's, so an error would pass from keyframe to keyframe.
# This share of a spin is taken from the camera's turning instead, which lets such errors fade.
_ANCHOR = 0.4
# How far the spin during a frame may stray from the turn since the frame before, as a share of it. It is a
# few times less than the truth, because the measurements that it is weighed against share their errors.
_SPIN_DOUBT = 0.03

# (reference, its pixels, image, guesses, matches) -> matches
Reweigh = Callable[[Pyramid, Pixels, Pyramid, Guesses, Matches], Matches]


class Located(NamedTuple):
    slot: Index
    reference: Reference
    matches: Matches  # As an ideal camera would have shown them.
    pixels: Pixels  # As the image shows them.
    fit: Fit
    spin: Spin
    timing: Timing
    timing_reversed: Flag  # Whether the delays have just changed their sign.
    influence: uncertainty.Influence
    dense_information: Float[Array, "6 6"]
    found: Flag
    doubtful: Flag  # Found well enough to go on from, but not to be relied on.


class _Solution(NamedTuple):
    fit: Fit
    spin: Spin
    equations: shutter.Equations
    gradients: Float[Array, "6 groups"]
    dense_information: Float[Array, "6 6"]
    agreement: dense.Agreement


def locate(
    rig: Rig, window: Window, images: Images, expected: Expectation, reweigh: Reweigh | None
) -> Located:
    """The pose of the frame whose image is in the window's spare slot."""
    # The search only picks where to look, so gradients need not pass through its loop.
    rough = search(*jax.lax.stop_gradient((rig, window, images, expected)))
    reference = gather_reference(rig.intrinsics, window, rough.slot)
    before, now = images.pyramid(rough.slot, rig.size), images.pyramid(window.spare, rig.size)
    points = reference.landmarks.points.at[3].set(rough.inverse_depths)
    guesses = guess_patches(rig, rough.T_reference_camera, points, window.sweeps(rough.spin)[0])
    guesses = guesses._replace(visible=guesses.visible & reference.valid)
    matches = matching.match_finely(before, reference.pixels, now, guesses)
    matches = matches._replace(valid=matches.valid & is_usable(rig.usable, matches.pixels))
    if reweigh is not None:
        matches = reweigh(before, reference.pixels, now, guesses, matches)

    # The coarse matches cannot tell a slowly moving object from the scene, so the fine ones vote again.
    unrolled = matches._replace(
        pixels=window.sweeps(rough.spin)[0].undo_pixels(rig.intrinsics, matches.pixels)
    )
    consensus = pose.find_consensus(
        rig.intrinsics, rough.T_reference_camera, reference.landmarks, unrolled, expected.noise, quorum=0.55
    )
    consensus = jnp.where(matches.valid.sum() >= 2 * FEWEST_INLIERS, consensus, rough.T_reference_camera)
    rough = rough._replace(T_reference_camera=jax.lax.stop_gradient(consensus))
    if rig.mode == "rgbd":
        rough = _reconsider(rig, window, images, expected, rough)
    solution, dense_holds = _solve(
        rig, window, images, reference._replace(valid=guesses.visible), matches, rough, 2 * expected.noise
    )
    inliers, visible = solution.fit.inliers.sum(), guesses.visible.sum()
    enough = inliers >= jnp.maximum(FEWEST_INLIERS, _LEAST_SHARE * visible)
    influence = uncertainty.influence(solution.equations[:6, :6], solution.gradients)
    vague = jnp.trace(influence.covariance[3:, 3:]) > _VAGUE**2
    few = inliers < jnp.where(
        vague, _VAGUE_SHARE * visible, jnp.minimum(_SOUND_SHARE * visible, _SOUND_COUNT)
    )
    sweep, _ = window.sweeps(solution.spin)
    turned = spin_at(window, expected, rough.slot, solution.fit.T_reference_camera)
    reference_spin = window.spins[rough.slot][:, None]
    timing, timing_reversed = window.timing.updated(solution.equations).checked(
        solution.spin - reference_spin, turned - reference_spin
    )
    anchor = jnp.where(timing_reversed, 1, _ANCHOR) * ~expected.lost
    return Located(
        slot=rough.slot,
        reference=reference,
        matches=matches._replace(pixels=sweep.undo_pixels(rig.intrinsics, matches.pixels)),
        pixels=matches.pixels,
        fit=solution.fit,
        spin=solution.spin + anchor * (turned - solution.spin),
        timing=timing,
        timing_reversed=timing_reversed,
        influence=influence,
        dense_information=solution.dense_information,
        found=enough | solution.agreement.is_good(),
        doubtful=few & ~dense_holds,
    )


def _reconsider(
    rig: Rig, window: Window, images: Images, expected: Expectation, rough: Candidate
) -> Candidate:
    """Goes back to the likeliest guess, if the search was unconvincing and the views fit no better."""
    T_reference_guess = invert(window.T_window_keyframe[rough.slot]) @ expected.T_window_guesses[0]

    def compare() -> Flag:
        reference, view = (
            images.view(slot, rig.size, (Sweep.none(),) * 2) for slot in (rough.slot, window.spare)
        )
        surface = dense.sample_surface(rig.intrinsics, reference)

        def misfit(T: Pose) -> Scalar:
            _, agreement = dense.dense_rows(rig.intrinsics, T, reference, surface, view, dense.Stage(1, 0, 1))
            return agreement.misfit

        found, guessed = jax.lax.map(misfit, jnp.stack([rough.T_reference_camera, T_reference_guess]))
        return found < _CLEARLY * guessed

    stands = jax.lax.cond(rough.is_convincing(), lambda: jnp.array(True), compare)
    guessed = rough._replace(
        T_reference_camera=T_reference_guess, spin=spin_at(window, expected, rough.slot, T_reference_guess)
    )
    return choose(stands, rough, jax.lax.stop_gradient(guessed))


def _solve(
    rig: Rig,
    window: Window,
    images: Images,
    reference: Reference,
    matches: Matches,
    rough: Candidate,
    noise: Scalar,
) -> tuple[_Solution, Flag]:
    """Gauss-Newton on the pose and the spin, over the matches and, with depth, the dense term.

    Also says whether that term holds the pose by itself.
    """
    intrinsics, timing, reference_spin = rig.intrinsics, window.timing, window.spins[rough.slot][:, None]
    restraint = jnp.pad(pose.restraint(reference.landmarks, matches), (0, 5))
    spin_information = 1 / (_SPIN_DOUBT**2 * ((rough.spin**2).sum() + (reference_spin**2).sum()) / 2 + 1e-8)
    if rig.mode == "rgbd":
        reference_view = images.view(rough.slot, rig.size, window.sweeps(reference_spin))
        surface = dense.sample_surface(intrinsics, reference_view)
        # Judged before the dense term has moved the pose, because it might move it with the object.
        unrolled = matches._replace(
            pixels=window.sweeps(rough.spin)[0].undo_pixels(intrinsics, matches.pixels)
        )
        first = pose.residuals(intrinsics, rough.T_reference_camera, reference.landmarks, unrolled, noise)
        fits = first.squared_sigmas < pose.FAR_OUT
        surface = dense.without_movers(
            surface, rig.size, reference.pixels, reference.landmarks.points[3], reference.valid, fits
        )

    def iterate(before: _Solution, blur: Array) -> tuple[_Solution, None]:
        T, noise, sweeps = before.fit.T_reference_camera, before.fit.noise, window.sweeps(before.spin)

        def equations_of(rows: Array, points: Points, is_depth: list[float]) -> shutter.Equations:
            now = Moment(row_time(intrinsics, invert(T) @ points), before.spin)
            then = Moment(row_time(intrinsics, points), reference_spin)
            return pose.normal_equations(timing.extend(rows, now, then, jnp.array(is_depth)))

        unrolled = matches._replace(pixels=sweeps[0].undo_pixels(intrinsics, matches.pixels))
        residuals = pose.residuals(intrinsics, T, reference.landmarks, unrolled, noise)
        rows = residuals.weighted()
        equations, gradients = (
            equations_of(rows, reference.landmarks.points, [0, 0]),
            uncertainty.gradients(rows),
        )
        dense_equations, agreement = jnp.zeros_like(equations), before.agreement
        if rig.mode == "rgbd":
            view = images.view(window.spare, rig.size, sweeps)
            stage = dense.Stage(blur, 0.0, _DEPTH_TRUST)
            rows, agreement = dense.dense_rows(intrinsics, T, reference_view, surface, view, stage)
            dense_equations = equations_of(rows, surface.points, [1, 0])
            gradients = jnp.hstack(
                [gradients, uncertainty.by_tile(uncertainty.gradients(rows), surface.pixels, rig.size)]
            )

        prior = jnp.zeros((3, 12)).at[:, 7:10].set(jnp.eye(3)).at[:, 6].set((rough.spin - before.spin)[:, 0])
        equations += dense_equations + restraint + spin_information * prior.T @ prior
        step = solve_positive(equations[shutter.OWN][:, shutter.OWN], equations[shutter.OWN, 6])
        step = jnp.where(jnp.isfinite(step).all(), step, 0)
        fit, spin = residuals.fit(T @ from_step(step[:6]), noise), before.spin + step[6:, None]
        return _Solution(fit, spin, equations, gradients, dense_equations[:6, :6], agreement), None

    fit = Fit(rough.T_reference_camera, matches.valid, rough.inverse_depths, noise)
    gradients = jnp.zeros((6, uncertainty.groups(rig, len(matches.valid))))
    start = _Solution(
        fit, rough.spin, jnp.zeros((12, 12)), gradients, jnp.zeros((6, 6)), dense.Agreement(*jnp.zeros(5))
    )
    solution, _ = jax.lax.scan(iterate, start, jnp.arange(_ITERATIONS)[::-1] // 3)
    holds = solution.agreement.is_good()
    return solution, holds & ~dense.can_slide(surface, solution.agreement) if rig.mode == "rgbd" else holds
