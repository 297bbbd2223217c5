"""Cross-validation of a pose, on exact projections of random points."""

import jax
import numpy as np
import pytest

from jvo.geometry.projection import unproject
from jvo.tracking import Cause, HealthConfig
from jvo.tracking.backend import health, pose
from jvo.tracking.frontend.matching import Matches
from tests.tracking.scenes import CAMERA

INTRINSICS, COUNT = np.float32(CAMERA.intrinsics), 200


@jax.jit
def judged(landmarks, matches):
    fit = pose.fit_pose(INTRINSICS, np.eye(4, dtype=np.float32), landmarks, matches, iterations=15)
    residuals = pose.residuals(INTRINSICS, fit.T_reference_camera, landmarks, matches, fit.noise)
    information = pose.normal_equations(residuals.weighted())[:6, :6]
    validation = health.cross_validate(information, residuals, matches.pixels)
    covariance = jax.numpy.linalg.inv(information)
    how = {"visible": COUNT, "typical_inverse_depth": 0.5, "has_depths": True}
    return fit, validation, health.judge(HealthConfig(), fit, validation, covariance, **how)


def still_camera(seed, flow=lambda pixels: 0):
    rng = np.random.default_rng(seed)
    pixels = np.float32(rng.uniform((0, 0), (320, 240), (COUNT, 2)).T)
    points = unproject(INTRINSICS, pixels, np.float32(rng.uniform(0.45, 0.55, COUNT)))
    landmarks = pose.Landmarks(points, np.full(COUNT, 1e-6, np.float32), np.ones(COUNT, np.float32))
    found = np.float32(pixels + flow(pixels) + rng.normal(0, 0.3, pixels.shape))
    return landmarks, Matches(
        found, np.tile(np.float32(0.01 * np.eye(2))[..., None], COUNT), np.ones(COUNT, bool)
    )


@pytest.mark.slow
def test_the_jackknife_has_the_size_of_the_real_errors():
    fits, validations, causes = zip(*(judged(*still_camera(seed)) for seed in range(60)), strict=True)
    assert set(map(int, causes)) == {Cause.NONE}
    real = np.mean([(fit.T_reference_camera[:3, 3] ** 2).sum() for fit in fits])
    assert 0.7 < np.mean([np.trace(one.covariance[:3, :3]) for one in validations]) / real < 4


@pytest.mark.slow
def test_a_compromise_between_two_motions_fits_but_is_not_confirmed():
    """The left half slides by 6 pixels, which a turn and a sidestep together nearly explain."""
    fit, _, cause = judged(*still_camera(0, lambda pixels: np.outer([6, 0], pixels[0] < 160)))
    assert fit.inliers.mean() > 0.9
    assert cause == Cause.INCONSISTENT
