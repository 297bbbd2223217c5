"""Locating a frame: from the rough pose, match finely and fit the pose to all the evidence."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jvo.geometry.rigid import from_step, invert
from jvo.tracking import dense, matching, pose, shutter, uncertainty
from jvo.tracking.corners import is_usable
from jvo.tracking.images import Images
from jvo.tracking.matching import Guesses, Matches
from jvo.tracking.numerics import Flag, Index, Scalar, solve_positive
from jvo.tracking.pose import Fit
from jvo.tracking.projection import Pixels, Points
from jvo.tracking.pyramid import Pyramid
from jvo.tracking.search import FEWEST_INLIERS, Candidate, Expectation, guess_patches, search
from jvo.tracking.sensors import Rig
from jvo.tracking.shutter import Moment, Spin, Timing, row_time
from jvo.tracking.window import Reference, Window, gather_reference

_LEAST_SHARE = 0.1  # Of the landmarks in view, for a frame to count as found.
# With fewer inliers than both of these, most corners were noise, and the rest may be sliding along edges.
_SOUND_SHARE, _SOUND_COUNT = 0.5, 100
_ITERATIONS = 5
_DEPTH_TRUST = 5.0  # A surface's shape does not change with the viewpoint, as its shine and its blur do.
# How far the spin during a frame may stray from the turn since the frame before, as a share of it. It is a
# few times less than the truth, because the measurements that it is weighed against share their errors.
_SPIN_DOUBT = 0.03

# (reference, its pixels, image, guesses, matches) -> matches
Reweigh = Callable[[Pyramid, Pixels, Pyramid, Guesses, Matches], Matches]


class Located(NamedTuple):
    slot: Index
    reference: Reference
    matches: Matches  # As a global shutter would have shown them.
    pixels: Pixels  # As the image shows them.
    fit: Fit
    spin: Spin
    timing: Timing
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
    dense_agrees: Flag


def locate(
    rig: Rig, window: Window, images: Images, expected: Expectation, reweigh: Reweigh | None
) -> Located:
    """The pose of the frame whose image is in the window's spare slot."""
    # The search only picks where to look, so gradients need not pass through its loop.
    rough = search(*jax.lax.stop_gradient((rig, window, images, expected)))
    reference = gather_reference(rig.intrinsics, window, rough.slot)
    before, now = images.pyramid(rough.slot, rig.size), images.pyramid(window.spare, rig.size)
    points = reference.landmarks.points.at[3].set(rough.inverse_depths)
    guesses = guess_patches(rig, rough.T_reference_camera, points, window.timing.sweeps(rough.spin)[0])
    guesses = guesses._replace(visible=guesses.visible & reference.valid)
    matches = matching.match_finely(before, reference.pixels, now, guesses)
    matches = matches._replace(valid=matches.valid & is_usable(rig.usable, matches.pixels))
    if reweigh is not None:
        matches = reweigh(before, reference.pixels, now, guesses, matches)

    # The coarse matches cannot tell a slowly moving object from the scene, so the fine ones vote again.
    unrolled = matches._replace(
        pixels=window.timing.sweeps(rough.spin)[0].undo_pixels(rig.intrinsics, matches.pixels)
    )
    consensus = pose.find_consensus(
        rig.intrinsics, rough.T_reference_camera, reference.landmarks, unrolled, expected.noise, quorum=0.55
    )
    consensus = jnp.where(matches.valid.sum() >= 2 * FEWEST_INLIERS, consensus, rough.T_reference_camera)
    rough = rough._replace(T_reference_camera=jax.lax.stop_gradient(consensus))
    solution = _solve(
        rig, window, images, reference._replace(valid=guesses.visible), matches, rough, 2 * expected.noise
    )
    inliers, visible = solution.fit.inliers.sum(), guesses.visible.sum()
    enough = inliers >= jnp.maximum(FEWEST_INLIERS, _LEAST_SHARE * visible)
    sweep, _ = window.timing.sweeps(solution.spin)
    return Located(
        slot=rough.slot,
        reference=reference,
        matches=matches._replace(pixels=sweep.undo_pixels(rig.intrinsics, matches.pixels)),
        pixels=matches.pixels,
        fit=solution.fit,
        spin=solution.spin,
        timing=window.timing.updated(solution.equations),
        influence=uncertainty.influence(solution.equations[:6, :6], solution.gradients),
        dense_information=solution.dense_information,
        found=enough | solution.dense_agrees,
        doubtful=(inliers < jnp.minimum(_SOUND_SHARE * visible, _SOUND_COUNT)) & ~solution.dense_agrees,
    )


def _solve(
    rig: Rig,
    window: Window,
    images: Images,
    reference: Reference,
    matches: Matches,
    rough: Candidate,
    noise: Scalar,
) -> _Solution:
    """Gauss-Newton on the pose and the spin, over the matches and, with depth, the dense term."""
    intrinsics, timing, reference_spin = rig.intrinsics, window.timing, window.spins[rough.slot][:, None]
    restraint = jnp.pad(pose.restraint(reference.landmarks, matches), (0, 5))
    spin_information = 1 / (_SPIN_DOUBT**2 * ((rough.spin**2).sum() + (reference_spin**2).sum()) / 2 + 1e-8)
    if rig.mode == "rgbd":
        reference_view = images.view(rough.slot, rig.size, timing.sweeps(reference_spin))
        surface = dense.sample_surface(intrinsics, reference_view)

    def iterate(before: _Solution, blur: Array) -> tuple[_Solution, None]:
        T, noise, sweeps = before.fit.T_reference_camera, before.fit.noise, timing.sweeps(before.spin)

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
        dense_equations, agrees = jnp.zeros_like(equations), jnp.array(False)
        if rig.mode == "rgbd":
            view = images.view(window.spare, rig.size, sweeps)
            fits = residuals.squared_sigmas < pose.FAR_OUT
            still = dense.without_movers(surface, rig.size, reference.pixels, reference.valid, fits)
            rows, agreement = dense.dense_rows(
                intrinsics, T, reference_view, still, view, dense.Stage(blur, 0.0, _DEPTH_TRUST)
            )
            dense_equations, agrees = equations_of(rows, surface.points, [1, 0]), agreement.is_good()
            gradients = jnp.hstack(
                [gradients, uncertainty.by_tile(uncertainty.gradients(rows), surface.pixels, rig.size)]
            )

        prior = jnp.zeros((3, 12)).at[:, 7:10].set(jnp.eye(3)).at[:, 6].set((rough.spin - before.spin)[:, 0])
        equations += dense_equations + restraint + spin_information * prior.T @ prior
        step = solve_positive(equations[shutter.OWN][:, shutter.OWN], equations[shutter.OWN, 6])
        step = jnp.where(jnp.isfinite(step).all(), step, 0)
        fit, spin = residuals.fit(T @ from_step(step[:6]), noise), before.spin + step[6:, None]
        return _Solution(fit, spin, equations, gradients, dense_equations[:6, :6], agrees), None

    fit = Fit(rough.T_reference_camera, matches.valid, rough.inverse_depths, noise)
    gradients = jnp.zeros((6, uncertainty.groups(rig, len(matches.valid))))
    start = _Solution(fit, rough.spin, jnp.zeros((12, 12)), gradients, jnp.zeros((6, 6)), jnp.array(False))
    return jax.lax.scan(iterate, start, jnp.arange(_ITERATIONS)[::-1] // 3)[0]
