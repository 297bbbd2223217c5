"""The IMU's preintegration, against GTSAM's and against finite differences."""

import gtsam
import jax
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from jax.test_util import check_grads

from jvo.tracking.sensors.imu import Samples, preintegrate

DENSITIES, SECONDS, STEPS = np.array([2e-3, 3e-2]), 0.4, 32
BIASES = np.array([0.02, -0.01, 0.03, 0.1, -0.2, 0.15])


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64():
        yield


def readings_of(seed):
    rng = np.random.default_rng(seed)
    waves = np.sin(np.linspace(0, 3, STEPS)[:, None] + rng.uniform(0, 6, 6))
    return waves * rng.uniform(1, 3, 6) + (0, 0, 0, 0, -9.81, 0)


@jax.jit
def ours(readings, biases=BIASES):
    return preintegrate(
        Samples(readings, SECONDS * len(readings) / STEPS, np.ones(len(readings), bool)), biases, DENSITIES
    )


def theirs(readings, biases=BIASES, parts=100):
    """GTSAM takes Euler steps, so each reading is given to it in parts."""
    parameters = gtsam.PreintegrationParams.MakeSharedU(0)
    parameters.setGyroscopeCovariance(DENSITIES[0] ** 2 * np.eye(3))
    parameters.setAccelerometerCovariance(DENSITIES[1] ** 2 * np.eye(3))
    parameters.setIntegrationCovariance(np.zeros((3, 3)))
    found = gtsam.PreintegratedImuMeasurements(parameters, gtsam.imuBias.ConstantBias(biases[3:], biases[:3]))
    for reading in readings.repeat(parts, axis=0):
        found.integrateMeasurement(reading[3:], reading[:3], SECONDS / STEPS / parts)
    return found


def assert_same_motion(motion, found, tolerance):
    np.testing.assert_allclose(motion.R, found.deltaRij().matrix(), atol=tolerance)
    np.testing.assert_allclose(motion.velocity, found.deltaVij(), atol=10 * tolerance)
    np.testing.assert_allclose(motion.position, found.deltaPij(), atol=10 * tolerance)


@pytest.mark.parametrize("seed", range(3))
def test_the_motion_and_its_covariance_are_gtsams(seed):
    measured, found = ours(readings_of(seed)), theirs(readings_of(seed))
    assert_same_motion(measured.motion, found, 1e-4)
    # GTSAM orders the errors as rotation, position and velocity, and adds the first to the rotation vector.
    R = found.deltaRij()
    change = np.eye(9)[[3, 4, 5, 0, 1, 2, 6, 7, 8]]
    change[3:6, :3] = R.matrix() @ gtsam.Rot3.ExpmapDerivative(gtsam.Rot3.Logmap(R))
    ratios = np.linalg.eigvals(
        np.linalg.solve(change @ found.preintMeasCov() @ change.T, measured.covariance)
    )
    np.testing.assert_allclose(ratios, 1, atol=0.005)


def test_other_biases_need_no_new_integration():
    readings, other = readings_of(0), BIASES + np.array([0.01, -0.02, 0.01, 0.1, 0.1, -0.1])
    assert_same_motion(ours(readings).with_biases(other).motion, theirs(readings, other), 2e-4)


def test_two_runs_joined_are_the_whole_run():
    readings = readings_of(1)
    joined = ours(readings[:16]).joined(ours(readings[16:]))
    np.testing.assert_allclose(
        ravel_pytree(joined)[0], ravel_pytree(ours(readings))[0], rtol=1e-9, atol=1e-15
    )


def test_the_gradients_are_finite_differences():
    def motion_and_covariance(readings, biases):
        measured = ours(readings, biases)
        return measured.motion, 1e4 * measured.covariance

    check_grads(jax.jit(motion_and_covariance), (readings_of(2)[:4], BIASES), 1, ["rev"], 1e-7, 1e-6, 1e-5)
    by_biases = [ours(readings_of(2), BIASES + 1e-6 * step).motion for step in np.eye(6)]
    measured = ours(readings_of(2))
    differences = np.transpose([measured.motion.error_to(moved) for moved in by_biases]) / 1e-6
    np.testing.assert_allclose(measured.jacobian, differences, atol=2e-4)
