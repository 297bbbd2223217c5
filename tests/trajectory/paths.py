"""Made-up trajectories, built with SciPy so that they owe nothing to the code under test."""

import numpy as np
from scipy.spatial.transform import Rotation

from jvo.trajectory import Trajectory


def poses(positions, rotation_vectors=(0.0, 0.0, 0.0)):
    positions = np.array(positions, float).reshape(-1, 3)
    T = np.tile(np.eye(4), (len(positions), 1, 1))
    T[:, :3, :3] = Rotation.from_rotvec(np.array(rotation_vectors, float)).as_matrix()
    T[:, :3, 3] = positions
    return T


def line(count, step=1.0):
    return poses(np.outer(np.arange(count) * step, (0, 0, 1)))


def wander(seed, count=200, start=1.4e9):
    """A winding path with steps of about a metre, at 10 Hz."""
    rng = np.random.default_rng(seed)
    turns = np.cumsum(rng.normal(0, 0.15, (count, 3)), axis=0)
    steps = Rotation.from_rotvec(turns).apply([0, 0, 1]) * rng.uniform(0.5, 1.5, (count, 1))
    return Trajectory(poses(np.cumsum(steps, axis=0), turns), start + np.arange(count) / 10)


def spoilt(trajectory, seed, scale=1.0):
    """An estimate: with drift and jitter in time, at some scale, in a world of its own."""
    rng = np.random.default_rng(seed + 1000)
    drift = poses(*np.cumsum(rng.normal(0, 0.01, (2, len(trajectory), 3)), axis=1))
    T = poses(*rng.normal(0, 2, (2, 3))) @ trajectory.T_world_camera @ drift
    T[:, :3, 3] *= scale
    return Trajectory(T, trajectory.stamps + rng.uniform(-0.012, 0.012, len(trajectory)))


def tum_table(trajectory):
    quat_xyzw = Rotation.from_matrix(trajectory.T_world_camera[:, :3, :3]).as_quat()
    return np.column_stack([trajectory.stamps, trajectory.positions, quat_xyzw])


def save_tum(path, trajectory):
    np.savetxt(path, tum_table(trajectory), fmt="%.17g")
    return path


def save_kitti(path, T, leading=None):
    rows = T[:, :3].reshape(-1, 12)
    np.savetxt(path, rows if leading is None else np.column_stack([leading, rows]), fmt="%.17g")
    return path
