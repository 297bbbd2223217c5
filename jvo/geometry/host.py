"""Rigid transforms in float64 NumPy. `T_a_b` is a 4x4 matrix that takes points in frame b to frame a."""

import numpy as np
from jaxtyping import Float


def make_pose(
    R: Float[np.ndarray, "*batch 3 3"], t: Float[np.ndarray, "*batch 3"]
) -> Float[np.ndarray, "*batch 4 4"]:
    """The transform that rotates by `R`, then translates by `t`."""
    T = np.zeros((*np.broadcast_shapes(np.shape(R)[:-2], np.shape(t)[:-1]), 4, 4))
    T[..., :3, :3], T[..., :3, 3], T[..., 3, 3] = R, t, 1.0
    return T


def invert(T_a_b: Float[np.ndarray, "*batch 4 4"]) -> Float[np.ndarray, "*batch 4 4"]:
    """`T_b_a`."""
    R_b_a = np.swapaxes(T_a_b[..., :3, :3], -1, -2)
    return make_pose(R_b_a, -np.einsum("...ij,...j->...i", R_b_a, T_a_b[..., :3, 3]))


def rotation_angle(R: Float[np.ndarray, "*batch 3 3"]) -> Float[np.ndarray, "*batch"]:
    """The geodesic angle in radians. Unlike the arc cosine of the trace, it keeps its digits near zero."""
    axis = np.stack([R[..., 2, 1] - R[..., 1, 2], R[..., 0, 2] - R[..., 2, 0], R[..., 1, 0] - R[..., 0, 1]])
    return np.arctan2(np.linalg.norm(axis, axis=0), np.trace(R, axis1=-2, axis2=-1) - 1)


def accumulate(T_previous_next: Float[np.ndarray, "n 4 4"]) -> Float[np.ndarray, "n+1 4 4"]:
    """Chains frame-to-frame motions into poses in the first frame."""
    T_first_frame = np.tile(np.eye(4), (len(T_previous_next) + 1, 1, 1))
    for index, motion in enumerate(T_previous_next):
        T_first_frame[index + 1] = T_first_frame[index] @ motion
    return T_first_frame
