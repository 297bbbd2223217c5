"""Similarity transforms in float64 NumPy. `S_a_b` is `[[s R, t], [0, 1]]`, so they compose by `@`.

One unit of frame b is s units of frame a. A step is seven numbers (translation, rotation vector, logarithm of
the scale) and acts on the right: `S_a_b @ retract(step)`. Its first six are a step of a rigid pose.
"""

import numpy as np
from jaxtyping import Float

from jvo.geometry import host

Similarities = Float[np.ndarray, "*batch 4 4"]
Steps = Float[np.ndarray, "*batch 7"]


def scale(S: Similarities) -> Float[np.ndarray, "*batch"]:
    return np.sqrt((S[..., :3, 0] ** 2).sum(-1))


def rigid(S: Similarities) -> Float[np.ndarray, "*batch 4 4"]:
    """The pose at the same place and with the same axes."""
    return host.make_pose(S[..., :3, :3] / scale(S)[..., None, None], S[..., :3, 3])


def invert(S_a_b: Similarities) -> Similarities:
    """`S_b_a`. It is exact for the matrix as it is, so rounding does not grow along a chain of products."""
    return np.linalg.inv(S_a_b)


def retract(step: Steps) -> Similarities:
    """The transform of a step."""
    half_angle = np.linalg.norm(step[..., 3:6], axis=-1, keepdims=True) / 2
    quat_xyzw = np.concatenate([step[..., 3:6] * np.sinc(half_angle / np.pi) / 2, np.cos(half_angle)], -1)
    return host.make_pose(np.exp(step[..., 6:, None]) * host.matrix_from_quaternion(quat_xyzw), step[..., :3])


def local_coordinates(S: Similarities) -> Steps:
    """The inverse of `retract`, up to half a turn."""
    quat_xyzw = host.quaternion_from_matrix(rigid(S)[..., :3, :3])
    half_angle = np.arctan2(np.linalg.norm(quat_xyzw[..., :3], axis=-1), quat_xyzw[..., 3])[..., None]
    rotation_vector = 2 * quat_xyzw[..., :3] / np.sinc(half_angle / np.pi)
    return np.concatenate([S[..., :3, 3], rotation_vector, np.log(scale(S))[..., None]], axis=-1)


def adjoint(S_a_b: Similarities) -> Float[np.ndarray, "*batch 7 7"]:
    """Takes a small step in frame b to the same step in frame a."""
    result = np.zeros((*S_a_b.shape[:-2], 7, 7))
    result[..., :6, :6] = host.adjoint(rigid(S_a_b))
    result[..., :3, :3], result[..., :3, 6], result[..., 6, 6] = S_a_b[..., :3, :3], -S_a_b[..., :3, 3], 1
    return result
