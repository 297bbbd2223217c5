"""Rigid transforms in float64 NumPy. `T_a_b` is a 4x4 matrix that takes points in frame b to frame a."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:  # Importing jaxtyping takes longer than all of `jvo eval`.
    from jaxtyping import Float

T_OPTICAL_NED = np.eye(4)[[1, 2, 0, 3]]  # From x forward, y right and z down.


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


def adjoint(T_a_b: Float[np.ndarray, "*batch 4 4"]) -> Float[np.ndarray, "*batch 6 6"]:
    """Takes a small step in frame b, with its translation first, to the same step in frame a."""
    R, result = T_a_b[..., :3, :3], np.zeros((*T_a_b.shape[:-2], 6, 6))
    t, ahead, behind = T_a_b[..., :3, 3:], [1, 2, 0], [2, 0, 1]
    result[..., :3, :3] = result[..., 3:, 3:] = R
    result[..., :3, 3:] = t[..., ahead, :] * R[..., behind, :] - t[..., behind, :] * R[..., ahead, :]
    return result


def rotation_angle(R: Float[np.ndarray, "*batch 3 3"]) -> Float[np.ndarray, "*batch"]:
    """The geodesic angle in radians. Unlike the arc cosine of the trace, it keeps its digits near zero."""
    x, y, z = R[..., 2, 1] - R[..., 1, 2], R[..., 0, 2] - R[..., 2, 0], R[..., 1, 0] - R[..., 0, 1]
    return np.arctan2(np.sqrt(x * x + y * y + z * z), R[..., 0, 0] + R[..., 1, 1] + R[..., 2, 2] - 1)


def accumulate(T_previous_next: Float[np.ndarray, "n 4 4"]) -> Float[np.ndarray, "n+1 4 4"]:
    """Chains frame-to-frame motions into poses in the first frame."""
    T_first_frame = np.tile(np.eye(4), (len(T_previous_next) + 1, 1, 1))
    for index, motion in enumerate(T_previous_next):
        T_first_frame[index + 1] = T_first_frame[index] @ motion
    return T_first_frame


def matrix_from_quaternion(quat_xyzw: Float[np.ndarray, "*batch 4"]) -> Float[np.ndarray, "*batch 3 3"]:
    """The rotation of a Hamilton quaternion, which need not be normalised."""
    x, y, z, w = np.ascontiguousarray(np.moveaxis(quat_xyzw, -1, 0), dtype=np.float64)
    s = 2 / (x * x + y * y + z * z + w * w)
    R = [
        [1 - s * (y * y + z * z), s * (x * y - z * w), s * (x * z + y * w)],
        [s * (x * y + z * w), 1 - s * (x * x + z * z), s * (y * z - x * w)],
        [s * (x * z - y * w), s * (y * z + x * w), 1 - s * (x * x + y * y)],
    ]
    return np.moveaxis(np.array(R), (0, 1), (-2, -1))


def quaternion_from_matrix(R: Float[np.ndarray, "*batch 3 3"]) -> Float[np.ndarray, "*batch 4"]:
    """The unit quaternion as (x, y, z, w), with w >= 0."""
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = np.moveaxis(R, (-2, -1), (0, 1))
    # Every row of 4 q q^T is a multiple of q. The one with the largest diagonal entry has the most digits.
    outer = np.array(
        [
            [1 + xx - yy - zz, xy + yx, xz + zx, zy - yz],
            [xy + yx, 1 - xx + yy - zz, yz + zy, xz - zx],
            [xz + zx, yz + zy, 1 - xx - yy + zz, yx - xy],
            [zy - yz, xz - zx, yx - xy, 1 + xx + yy + zz],
        ]
    )
    best = np.diagonal(outer).argmax(axis=-1)
    quat = np.take_along_axis(outer, best[None, None], axis=0)[0]
    return np.moveaxis(quat / np.copysign(np.linalg.norm(quat, axis=0), quat[3]), 0, -1)


def nearest_rotation(matrix: Float[np.ndarray, "*batch 3 3"]) -> Float[np.ndarray, "*batch 3 3"]:
    """The rotation that is nearest in the Frobenius norm. It is never a reflection."""
    U, _, Vt = np.linalg.svd(matrix)
    U[..., 2] *= np.sign(np.linalg.det(U @ Vt))[..., None]
    return U @ Vt


def blend_poses(
    T_start: Float[np.ndarray, "n 4 4"], T_end: Float[np.ndarray, "n 4 4"], share: Float[np.ndarray, " n"]
) -> Float[np.ndarray, "n 4 4"]:
    """The poses a `share` of the way to `T_end`, along a straight line and the shortest arc."""
    R_start = T_start[:, :3, :3]
    turn = quaternion_from_matrix(np.swapaxes(R_start, 1, 2) @ T_end[:, :3, :3])
    half_angle = np.arctan2(np.linalg.norm(turn[:, :3], axis=1), turn[:, 3])
    sine_ratio = share * np.sinc(share * half_angle / np.pi) / np.sinc(half_angle / np.pi)
    part = np.column_stack([turn[:, :3] * sine_ratio[:, None], np.cos(share * half_angle)])
    t = T_start[:, :3, 3] + share[:, None] * (T_end[:, :3, 3] - T_start[:, :3, 3])
    return make_pose(R_start @ matrix_from_quaternion(part), t)
