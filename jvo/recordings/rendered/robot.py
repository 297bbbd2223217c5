"""A wheeled robot with three actions, and the motor and sensor noise of the Habitat Challenge 2021.

Its base frame has x right, y up and -z forward. Yaw is about +y, and positive for a left turn.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from annotated_types import Interval
from jax import Array
from jaxtyping import Float, Int

from jvo.config import Positive
from jvo.geometry.host import make_pose
from jvo.recordings.rendered.room import FLOOR_Y, Room, clearance

ACTIONS = 3
FORWARD, LEFT, RIGHT = range(ACTIONS)
_RADIUS = 0.18
_FLIP_Y_AND_Z = np.diag([1.0, -1.0, -1.0])  # Between optical axes and the base's.

# A LoCoBot's error along the heading, to the right and in yaw, as (mean, variance).
_FORWARD_NOISE = np.array([(0.017, 0.007), (0.042, 0.023), (0.031, 0.026)])
_TURN_NOISE = np.array([(0.001, 0.001), (0.005, 0.004), (0.043, 0.017)])
_MOTOR_NOISE_SCALE = 0.5


@dataclasses.dataclass(frozen=True, kw_only=True)
class Robot:
    """Where the camera sits on the base, and what each action commands."""

    camera_height: Positive = 0.88
    camera_pitch_deg: Annotated[float, Interval(ge=-90, le=90)] = 20.0  # Downwards.
    forward_step: Positive = 0.25
    turn_deg: Positive = 30.0

    @property
    def T_base_camera(self) -> Float[np.ndarray, "4 4"]:
        cos, sin = math.cos(pitch := math.radians(self.camera_pitch_deg)), math.sin(pitch)
        R_base_tilted = np.array([[1, 0, 0], [0, cos, sin], [0, -sin, cos]])
        return make_pose(R_base_tilted @ _FLIP_Y_AND_Z, np.array([0, self.camera_height, 0]))


class Drive(NamedTuple):
    T_world_camera: Float[np.ndarray, "steps+1 4 4"]
    actions: Int[np.ndarray, " steps"]  # Action i leads from pose i to pose i + 1.


def drive(room: Room, seed: int | Sequence[int], steps: int, robot: Robot | None = None) -> Drive:
    """Wanders from the middle of the room. On meeting an obstacle the robot stops: it does not slide."""
    rng, robot = np.random.default_rng(seed), robot or Robot()
    T_world_base = [make_pose(_FLIP_Y_AND_Z, np.array([0, FLOOR_Y, 0])) @ _planar(0, 0, rng.uniform(0, 7))]
    actions = [FORWARD]
    for _ in range(steps):
        pose = T_world_base[-1]
        blocked = _free_share(room, pose, _planar(2 * robot.forward_step, 0, 0)) < 1
        if not blocked and rng.random() < 0.75:
            actions.append(FORWARD)
        else:  # Keep turning the same way, or the robot would dither in a corner.
            actions.append(int(rng.choice([LEFT, RIGHT])) if actions[-1] == FORWARD else actions[-1])
        motion = noisy_motion(robot, actions[-1], rng)
        motion[:3, 3] *= _free_share(room, pose, motion)
        T_world_base.append(pose @ motion)
    return Drive(np.stack(T_world_base) @ robot.T_base_camera, np.array(actions[1:], np.int32))


def noisy_motion(robot: Robot, action: int, rng: np.random.Generator) -> Float[np.ndarray, "4 4"]:
    """`T_base_next` for one action, in free space."""
    mean, variance = (_FORWARD_NOISE if action == FORWARD else _TURN_NOISE).T
    while (np.abs(normal := rng.standard_normal(3)) > 3).any():
        pass
    along, right, yaw = _MOTOR_NOISE_SCALE * (mean + np.sqrt(variance) * normal)
    if action == FORWARD:
        return _planar(robot.forward_step + max(along, -0.95 * robot.forward_step), right, yaw)
    turn = math.radians(robot.turn_deg)
    return _planar(along, right, (turn + max(yaw, -0.95 * turn)) * (1 if action == LEFT else -1))


def add_sensor_noise(
    key: Array, colour: Float[Array, "height width 3"], depth: Float[Array, "height width"]
) -> tuple[Float[Array, "height width 3"], Float[Array, "height width"]]:
    """Gaussian colour noise, and the Redwood depth model without its table of one sensor's distortion."""
    noise = jax.random.normal(key, (6, *depth.shape))
    colour = jnp.clip(colour + 0.1 * jnp.moveaxis(noise[:3], 0, -1), 0, 1)
    last = jnp.array(depth.shape)[:, None, None] - 1
    rows, columns = jnp.clip(jnp.rint(jnp.indices(depth.shape) + 0.25 * noise[3:5]), 0, last).astype(int) & ~1
    depth = depth[rows, columns]
    disparity = jnp.rint(8 * (35.13 / jnp.maximum(depth, 1e-3) + 0.027778 * noise[5])) / 8
    return colour, jnp.where((depth > 0) & (depth < 10), 35.13 / disparity, 0.0)


def _planar(forward: float, right: float, yaw: float) -> Float[np.ndarray, "4 4"]:
    cos, sin = math.cos(yaw), math.sin(yaw)
    return np.array([[cos, 0, sin, right], [0, 1, 0, 0], [-sin, 0, cos, -forward], [0, 0, 0, 1]])


def _free_share(room: Room, T_world_base: np.ndarray, T_base_next: np.ndarray) -> float:
    """How much of a straight move the robot can make before it touches something."""
    shares = np.linspace(0, 1, 17)
    path = T_world_base[::2, 3] + shares[1:, None] * (T_world_base[:3, :3] @ T_base_next[:3, 3])[::2]
    return float(shares[np.argmax(np.append(clearance(room, path) < _RADIUS, True))])
