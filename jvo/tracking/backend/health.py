"""Whether a pose can be relied on, judged by evidence that its fit has not used.

Errors come in patches: an object that moves, a repeated texture, a smear. So the matches are split into four
quadrants, and each is predicted from the pose that the other three give (cross-validation). How far those
four poses lie apart is a measure of the pose's error that needs no noise model (the block jackknife).
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jvo.geometry.linalg import Scalar, gram, solve_positive
from jvo.geometry.projection import Pixels
from jvo.tracking.arrays import Flag, Index, masked_mean
from jvo.tracking.backend.pose import MOST_NOISE, OUTLIER, Fit, Residuals
from jvo.tracking.config import HealthConfig
from jvo.tracking.records import Cause

# Corners that are only noise or edges slide, and leave the rotation vaguer than this many radians. So do good
# corners in a narrow overlap, but then at least this share of them is confirmed.
_VAGUE, _VAGUE_SHARE = 0.0017, 0.45


class CrossValidation(NamedTuple):
    confirmed: Index  # How many inliers the other quadrants' pose predicts.
    covariance: Float[Array, "6 6"]


def cross_validate(information: Float[Array, "6 6"], residuals: Residuals, pixels: Pixels) -> CrossValidation:
    """From a converged fit: all its information, and the matches' part of it."""
    inliers, rows = residuals.chi_squared < OUTLIER, residuals.rows
    right, below = (along > masked_mean(along, inliers) for along in pixels)
    quadrants = jax.nn.one_hot(2 * below + right, 4, axis=0, dtype=rows.dtype)
    own = gram((quadrants[:, None, None] * residuals.weighted().swapaxes(0, 1)).reshape(4, 7, -1))
    steps = -jax.vmap(solve_positive)(information - own[:, :6, :6], own[:, :6, 6])
    errors = rows[:, 6] - (rows[:, :6] * (steps.T @ quadrants)).sum(1)
    return CrossValidation((inliers & ((errors**2).sum(0) < OUTLIER)).sum(), 0.75 * steps.T @ steps)


def judge(
    config: HealthConfig,
    fit: Fit,
    validation: CrossValidation,
    covariance: Float[Array, "6 6"],
    *,
    visible: Index,
    typical_inverse_depth: Scalar,
    has_depths: Flag,
) -> Int[Array, ""]:
    """The `Cause` for which a pose cannot be relied on, if there is one.

    `covariance` is the noise model's. Before there are depths, the translation is tentative and is not
    judged.
    """
    variances = jnp.diag(validation.covariance)
    spread = jnp.sqrt((variances[:3].sum() * typical_inverse_depth**2 + variances[3:].sum()) / 2)
    agrees = (spread < config.max_spread) & (fit.noise < MOST_NOISE)
    is_vague = jnp.trace(covariance[3:, 3:]) > _VAGUE**2
    return jnp.select(
        [
            validation.confirmed < jnp.maximum(2 * config.min_inliers, config.min_inlier_share * visible),
            has_depths & ~agrees,
            is_vague & (validation.confirmed < _VAGUE_SHARE * visible),
        ],
        [Cause.UNMATCHED, Cause.INCONSISTENT, Cause.UNCONSTRAINED],
        Cause.NONE,
    ).astype(int)
