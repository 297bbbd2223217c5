"""An IMU on a rendered scene's path, by finite differences. The room's y axis points down."""

import numpy as np
from scipy.spatial.transform import Rotation

from jvo.recordings import Imu, ImuNoise
from jvo.recordings.rendered.scene import pose

RATE_HZ, DOWN = 20, np.array([0, 9.81, 0])
T_CAMERA_IMU = pose(0.05, -0.02, 0.01, pitch=10, yaw=-80, roll=170)
NOISE = ImuNoise(2e-4, 2e-3, 2e-5, 3e-3)
BIASES = np.array([0.02, -0.05, 0.07, 0.05, -0.08, 0.06])


def imu_on(path, frames, *, time_offset=0.0, rate_hz=200, seed=0):
    """`path` takes a time in frames. The IMU's clock is `time_offset` ahead of the camera's."""
    times, h = np.arange(-0.6, frames / RATE_HZ + 0.6, 1 / rate_hz), 1e-3
    before, now, after = (
        np.array([path(RATE_HZ * t) for t in times + k * h]) @ T_CAMERA_IMU for k in (-1, 0, 1)
    )
    turning = Rotation.from_matrix(before[:, :3, :3].mT @ after[:, :3, :3]).as_rotvec() / (2 * h)
    force = np.einsum("nji,nj->ni", now[:, :3, :3], (before - 2 * now + after)[:, :3, 3] / h**2 - DOWN)
    noise = (
        np.random.default_rng(seed).standard_normal((len(times), 6)) * np.repeat(NOISE[:2], 3) * rate_hz**0.5
    )
    readings = np.hstack([turning, force]) + BIASES + noise
    return Imu(
        stamps=times + time_offset,
        angular_velocities=readings[:, :3],
        accelerations=readings[:, 3:],
        T_camera_imu=T_CAMERA_IMU,
        noise=NOISE,
    )
