"""The pose of one frame, from its matches with a reference keyframe.

Each landmark brings its inverse depth with a variance, and that depth is eliminated from the problem. A
well-known landmark then constrains both coordinates of its match, as in PnP, while one of unknown depth constrains
only the distance from its epipolar line. So one solver serves every sensor, and a pure rotation needs no depth.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jvo.geometry.rigid import Pose, from_step, invert
from jvo.tracking.matching import Matches
from jvo.tracking.numerics import (
    Scalar,
    apply,
    cauchy_weight,
    isotropic,
    masked_median,
    multiply,
    pick,
    solve_positive,
    whitening2,
)
from jvo.tracking.projection import Intrinsics, Points, divisor, in_front, pose_jacobian, project

OUTLIER = 3.5**2  # In squared sigmas. Two Gaussian coordinates exceed it twice in a thousand.
# Errors of the model (calibration, rolling shutter, drifting patches) add to each match's own. Their size, in
# pixels, is estimated for every frame within these bounds; beyond the upper one a fit means nothing.
LEAST_NOISE, MOST_NOISE = 0.1, 2.0
# Four matches are all inliers once in 16 draws when half are outliers, so 48 draws succeed 95 times in 100.
_DRAWS = np.random.default_rng(0).random((48, 4), np.float32)

Rows = Float[Array, "7 m"]  # Whitened, weighted residuals: their derivatives by a step, then themselves.


class Landmarks(NamedTuple):
    """What a reference keyframe knows of the points that it sees."""

    points: Points  # (x / z, y / z, 1, inverse depth) in that keyframe.
    variance: Float[Array, " n"]  # Of the inverse depth.


class Residuals(NamedTuple):
    rows: Float[Array, "2 7 n"]  # As `Rows`, but not yet weighted.
    squared_sigmas: Float[Array, " n"]  # Infinite for a match that is not valid.
    distance: Float[Array, " n"]  # In pixels.
    inverse_depths: Float[Array, " n"]  # In the reference, having seen the match.

    def weighted(self) -> Float[Array, "2 7 n"]:
        """Far outliers get no weight at all: those on a moving object would pull together."""
        weight = jnp.sqrt(cauchy_weight(jnp.minimum(self.squared_sigmas, 4 * OUTLIER)))
        return jnp.where(self.squared_sigmas < 4 * OUTLIER, weight, 0) * self.rows

    def cost(self) -> Scalar:
        return jnp.minimum(self.squared_sigmas, OUTLIER).sum()


class Fit(NamedTuple):
    T_reference_camera: Pose
    inliers: Bool[Array, " n"]
    inverse_depths: Float[Array, " n"]
    noise: Scalar  # The model's error, in pixels.


def residuals(
    intrinsics: Intrinsics, T_reference_camera: Pose, landmarks: Landmarks, matches: Matches, noise: Scalar
) -> Residuals:
    """The reprojection errors, with each inverse depth at its most probable value and then eliminated."""
    T_camera_reference = invert(T_reference_camera)
    whitening = whitening2(matches.covariance + isotropic(noise[None] ** 2))
    prior, t = landmarks.points[3], T_camera_reference[:, 3, None]
    at_prior = T_camera_reference @ landmarks.points

    # Times the point's z, the error is linear in the inverse depth, so one step finds the best.
    slope = intrinsics[:2, None] * t[:2] + (intrinsics[2:, None] - matches.pixels) * t[2]
    slope = apply(whitening, slope) / divisor(at_prior)
    error = apply(whitening, matches.pixels - project(intrinsics, at_prior)[:2])
    change = landmarks.variance * _dot(slope, error) / (1 + landmarks.variance * _dot(slope, slope))
    # Nothing lies beyond infinity. A match that asks for it keeps its error, which rules out reversed depths.
    variance = jnp.where(prior + change < 0, 0, landmarks.variance)
    change = jnp.maximum(change, -prior)

    points_camera = at_prior + t * change
    offset = matches.pixels - project(intrinsics, points_camera)[:2]
    error, slope = apply(whitening, offset), slope * divisor(at_prior) / divisor(points_camera)
    squared_sigmas = _dot(error, error) + change**2 / (landmarks.variance + 1e-20)

    # Whitening by the covariance I + variance slope slope' is the Schur complement of the inverse depth.
    innovation = error + slope * jnp.where(variance > 0, change, 0)
    jacobian = multiply(whitening, pose_jacobian(intrinsics, points_camera)[:2])
    rows = jnp.concatenate([jacobian, innovation[:, None]], axis=1)
    spread = jnp.sqrt(1 + variance * _dot(slope, slope))
    rows -= (variance / (spread * (1 + spread)) * slope)[:, None] * _dot(slope[:, None], rows)
    valid = matches.valid & in_front(points_camera)
    distance = jnp.sqrt(_dot(offset, offset) + 1e-12)
    return Residuals(rows, jnp.where(valid, squared_sigmas, jnp.inf), distance, prior + change)


def normal_equations(rows: Float[Array, "*blocks 7 m"]) -> Float[Array, "7 7"]:
    """The information matrix, with the gradient as a last column."""
    return (rows @ rows.mT).reshape(-1, 7, 7).sum(0)


def take_step(T_reference_camera: Pose, equations: Float[Array, "7 7"]) -> Pose:
    """One Gauss-Newton step."""
    step = solve_positive(equations[:6, :6], equations[:6, 6])
    return T_reference_camera @ from_step(jnp.where(jnp.isfinite(step).all(), step, 0))


def fit_pose(
    intrinsics: Intrinsics,
    guess: Pose,
    landmarks: Landmarks,
    matches: Matches,
    *,
    iterations: int,
    noise: float | Scalar = MOST_NOISE,
    most_noise: float = MOST_NOISE,
    more_equations: Callable[[Pose, Array], Float[Array, "7 7"]] | None = None,
) -> Fit:
    """Refines a pose by reweighted least squares, while the noise shrinks from `noise` to what the fit shows.

    `more_equations(T_reference_camera, iterations left)` adds other evidence, such as the dense term.
    """

    def iterate(fit: Fit, left: Array) -> tuple[Fit, None]:
        found = residuals(intrinsics, fit.T_reference_camera, landmarks, matches, fit.noise)
        equations = normal_equations(found.weighted()) + _restraint(landmarks, matches)
        if more_equations is not None:
            equations += more_equations(fit.T_reference_camera, left)
        # The median length of a Gaussian pair is 1.18 sigma, and the matches' own noise explains a part of it.
        typical = masked_median(found.distance, found.squared_sigmas < 4 * OUTLIER, MOST_NOISE)
        noise = jnp.maximum(jnp.clip(typical, LEAST_NOISE, most_noise), fit.noise / 3)
        inliers = found.squared_sigmas < OUTLIER
        return Fit(take_step(fit.T_reference_camera, equations), inliers, found.inverse_depths, noise), None

    start = Fit(guess, matches.valid, landmarks.points[3], jnp.asarray(noise, guess.dtype))
    return jax.lax.scan(iterate, start, jnp.arange(iterations)[::-1])[0]


def find_consensus(intrinsics: Intrinsics, guess: Pose, landmarks: Landmarks, matches: Matches) -> Pose:
    """RANSAC: the pose that most matches agree with, among the guess and fits to four matches each."""
    noise = jnp.asarray(MOST_NOISE / 2, guess.dtype)
    (candidates,) = jnp.nonzero(matches.valid, size=len(matches.valid))

    def fit_sample(draws: Float[Array, "4"]) -> Pose:
        chosen = candidates[(draws * matches.valid.sum()).astype(jnp.int32)]
        few_landmarks, few_matches = pick((landmarks, matches), (..., chosen))

        def iterate(_: int, T: Pose) -> Pose:
            rows = residuals(intrinsics, T, few_landmarks, few_matches, noise).rows
            return take_step(T, normal_equations(rows) + _restraint(landmarks, matches))

        return jax.lax.fori_loop(0, 3, iterate, guess)

    poses = jnp.concatenate([guess[None], jax.vmap(fit_sample)(_DRAWS)])
    costs = jax.vmap(lambda T: residuals(intrinsics, T, landmarks, matches, noise).cost())(poses)
    return poses[jnp.argmin(costs)]


def _restraint(landmarks: Landmarks, matches: Matches) -> Float[Array, "7 7"]:
    """Damps steps of over a tenth of a radian or of the scene's distance, where the matches leave them open."""
    nearness = (landmarks.points[3] ** 2 * matches.valid).sum() / jnp.maximum(matches.valid.sum(), 1)
    return jnp.diag(jnp.concatenate([jnp.full(3, nearness + 1e-4), jnp.ones(3), jnp.zeros(1)])) / 0.1**2


def _dot(a: Float[Array, "2 ..."], b: Float[Array, "2 ..."]) -> Array:
    return a[0] * b[0] + a[1] * b[1]
