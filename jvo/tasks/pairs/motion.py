"""A motion as the network's output vector, and as the camera's `T_source_target`."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jvo.geometry import so3
from jvo.geometry.rigid import Pose, full_precision, invert, make_pose
from jvo.tasks.pairs.config import PairsConfig

Vector = Float[Array, "*batch size"]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class FullMotion:
    """The translation and the rotation vector, in the source camera's optical axes."""

    size = 6

    def to_pose(self, vector: Vector) -> Pose:
        return make_pose(so3.exp(vector[..., 3:]), vector[..., :3])

    def to_vector(self, T_source_target: Pose) -> Vector:
        rotation = so3.log(T_source_target[..., :3, :3])
        return jnp.concatenate([T_source_target[..., :3, 3], rotation], axis=-1)

    @full_precision
    def rotation_error(self, estimate: Vector, label: Vector) -> Float[Array, "*batch 3"]:
        """A vector whose length is the geodesic angle."""
        return so3.log(so3.exp(-label[..., 3:]) @ so3.exp(estimate[..., 3:]))


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class PlanarMotion:
    """(x, y, z, yaw) of the robot's base, whose axes are x right, y up and -z forward."""

    T_base_camera: Any  # (4, 4)
    size = 4

    @full_precision
    def to_pose(self, vector: Vector) -> Pose:
        cos, sin, zero = jnp.cos(vector[..., 3]), jnp.sin(vector[..., 3]), jnp.zeros_like(vector[..., 3])
        R = jnp.stack([cos, zero, sin, zero, zero + 1, zero, -sin, zero, cos], -1).reshape(*cos.shape, 3, 3)
        return invert(self.T_base_camera) @ make_pose(R, vector[..., :3]) @ self.T_base_camera

    @full_precision
    def to_vector(self, T_source_target: Pose) -> Vector:
        T = self.T_base_camera @ T_source_target @ invert(self.T_base_camera)
        return jnp.concatenate([T[..., :3, 3], jnp.arctan2(T[..., 0, 2:3], T[..., 0, 0:1])], axis=-1)

    def rotation_error(self, estimate: Vector, label: Vector) -> Float[Array, "*batch 1"]:
        return estimate[..., 3:] - label[..., 3:]


Motion = FullMotion | PlanarMotion


def motion_of(config: PairsConfig) -> Motion:
    return (
        PlanarMotion(config.robot.T_base_camera.astype(np.float32))
        if config.motion == "planar"
        else FullMotion()
    )
