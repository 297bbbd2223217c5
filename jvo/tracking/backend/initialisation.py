"""Monocular initialisation: the first motion and depths, from two views.

The hypotheses are a pure rotation, and a translation in each of many directions. Every translation is refined
by the usual pose solver with all depths open. Between them they reach the solutions that closed forms give:
the essential matrix's, both of a plane's homography, and the one with reversed depths. Unlike those forms,
they have no degenerate scene. The map starts once one explanation clearly beats all others.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jvo.geometry.linalg import Scalar
from jvo.geometry.projection import Intrinsics
from jvo.geometry.rigid import Pose, make_pose, retract
from jvo.tracking.arrays import Flag, branch, masked_median, pick
from jvo.tracking.backend.health import cross_validate
from jvo.tracking.backend.pose import Fit, Landmarks, damping, fit_pose, normal_equations, residuals
from jvo.tracking.config import InitialisationConfig
from jvo.tracking.frontend.matching import Matches

_LAST_CHANCE = 1 / 3  # The share of the usual parallax that will do once the tracks are fading.
_OVER_NOISE = 3.0  # The parallax must also be this many times what the best translation leaves.
_DISTINCT = np.cos(np.radians(20))  # Translations further apart than this are rival explanations.
_ITERATIONS = 10

# Towards the faces, edges and corners of a cube, so every direction is within 28 degrees of one.
_DIRECTIONS = np.delete(np.indices((3, 3, 3), np.float32).reshape(3, -1).T - 1, 13, axis=0)
_DIRECTIONS /= np.linalg.norm(_DIRECTIONS, axis=1, keepdims=True)


def fit_rotation(intrinsics: Intrinsics, landmarks: Landmarks, matches: Matches, guess: Pose) -> Fit:
    """The best pure rotation. Its noise is the parallax, however large that is."""
    at_infinity = landmarks._replace(
        points=landmarks.points.at[3].set(0), variance=jnp.zeros_like(landmarks.variance)
    )
    turned = make_pose(guess[:3, :3], jnp.zeros(3))
    fit = fit_pose(
        intrinsics, turned, at_infinity, matches, iterations=7, noise=intrinsics[0] / 10, most_noise=jnp.inf
    )
    return fit._replace(inverse_depths=landmarks.points[3])


def initialise(
    config: InitialisationConfig,
    intrinsics: Intrinsics,
    landmarks: Landmarks,
    matches: Matches,
    rotation: Fit,
    *,
    wanted: Flag,
    last_chance: Flag,
) -> tuple[Fit, Flag]:
    """The best motion with a translation, and whether it has won. It is only looked for if `wanted`.

    Every landmark must have the same inverse depth, which becomes the map's median and so sets its scale.

    `last_chance` says that the tracks are fading, so that less parallax and a narrower lead will have to do.
    """
    parallax, turned = rotation.noise, rotation.T_reference_camera
    worth_trying = parallax > intrinsics[0] * config.min_parallax * jnp.where(last_chance, _LAST_CHANCE, 1)
    fit, succeeded = branch(
        wanted & worth_trying,
        lambda: _best_translation(config, intrinsics, landmarks, matches, turned, parallax, last_chance),
        lambda: (rotation, jnp.array(False)),
    )
    return fit, succeeded


def _best_translation(
    config: InitialisationConfig,
    intrinsics: Intrinsics,
    landmarks: Landmarks,
    matches: Matches,
    turned: Pose,
    parallax: Scalar,
    last_chance: Flag,
) -> tuple[Fit, Flag]:
    typical = masked_median(landmarks.points[3], matches.valid, 1.0)

    def refine(direction: Float[Array, "3"]) -> Fit:
        # Depths vary by about a third, so the whole flow of a translation is three times the parallax. The
        # best rotation has absorbed its mean, which the guess must give back.
        x, y, _ = flow = 3 * parallax / intrinsics[0] * direction
        guess = turned @ retract(jnp.concatenate([flow / typical, jnp.stack([y, -x, 0])]))
        return fit_pose(intrinsics, guess, landmarks, matches, iterations=_ITERATIONS, noise=3 * parallax)

    fits = jax.vmap(refine)(jnp.asarray(_DIRECTIONS))
    noise = jnp.where(2 * fits.inliers.sum(1) > matches.valid.sum(), fits.noise, jnp.inf).min().clip(max=2.0)

    def cost(T: Pose) -> Scalar:
        chi_squared = residuals(intrinsics, T, landmarks, matches, noise).chi_squared
        return jnp.where(matches.valid, jnp.minimum(chi_squared, 9.0), 0).sum()

    costs = jax.vmap(cost)(fits.T_reference_camera)
    best = pick(fits, jnp.argmin(costs))
    translations = fits.T_reference_camera[:, :3, 3]
    directions = translations * jax.lax.rsqrt((translations**2).sum(1, keepdims=True) + 1e-20)
    rival = jnp.where(directions @ directions[jnp.argmin(costs)] < _DISTINCT, costs, jnp.inf).min()
    errors = residuals(intrinsics, best.T_reference_camera, landmarks, matches, best.noise)
    information = (normal_equations(errors.weighted()) + damping(landmarks, matches))[:6, :6]
    spread = jnp.trace(cross_validate(information, errors, matches.pixels).covariance[3:, 3:])
    succeeded = (
        (best.inliers.sum() >= jnp.maximum(config.min_points, matches.valid.sum() / 2))
        & (parallax > _OVER_NOISE * best.noise)
        & (rival > config.min_cost_ratio ** jnp.where(last_chance, 0.5, 1) * costs.min())
        & (spread < config.max_spread**2)
    )
    scale = jnp.maximum(masked_median(best.inverse_depths, best.inliers, typical) / typical, 0.1)
    scaled = best.T_reference_camera.at[:3, 3].multiply(scale)
    return best._replace(T_reference_camera=scaled, inverse_depths=best.inverse_depths / scale), succeeded
