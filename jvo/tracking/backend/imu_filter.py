"""Carries the IMU's state from frame to frame, between the keyframes at which the window solves for it.

It is an error-state Kalman filter over the motion and the biases, whose mean each keyframe renews. It
predicts each pose, gives the pose fit a prior, and says how far the IMU alone can be believed.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jvo.geometry.linalg import Scalar, solve_positive
from jvo.geometry.rigid import Pose
from jvo.tracking.arrays import FAR_OUT, Flag, Index, choose
from jvo.tracking.backend.inertial import Inertial, Shared
from jvo.tracking.sensors.imu import Biases, ImuModel, Motion, Preintegration, Samples, Vector, preintegrate

Covariance = Float[Array, "6 6"]  # Of a camera's pose, as a right perturbation in the window's unit.

# Of the velocity, and of each sensor's bias, when the IMU has only just been fused.
_FIRST_DEVIATIONS = (0.03, 0.002, 0.05)
_UNMEASURED = 1e2  # In square metres.


class Filter(NamedTuple):
    motion: Motion  # Along the window's axes, in metres.
    biases: Biases
    covariance: Float[Array, "15 15"]
    angular_velocity: Vector
    since_keyframe: Preintegration
    drift: Scalar  # The deviation of that keyframe's position, as far as no image has measured it.

    @classmethod
    def unknown(cls) -> Self:
        none = Preintegration.none(known=False)
        return cls(none.motion, none.biases, jnp.zeros((15, 15)), jnp.zeros(3), none, jnp.zeros(()))

    @property
    def deviation(self) -> Scalar:
        """Of the position, in metres."""
        return self.drift + jnp.sqrt(jnp.trace(self.covariance[:3, :3]) + 1e-12)

    def camera_pose(self, shared: Shared) -> Pose:
        return shared.camera_pose(self.motion, self.angular_velocity)

    def camera_covariance(self, shared: Shared) -> Covariance:
        to_camera = jnp.kron(jnp.diag(jnp.stack([1 / shared.scale, 1])), self.motion.R.T)
        return to_camera @ self.covariance[:6, :6] @ to_camera.T

    def camera_velocity(self, shared: Shared) -> Vector:
        return self.motion.velocity - self.motion.R @ jnp.cross(self.angular_velocity, shared.position)


def propagate(
    now: Filter, shared: Shared, model: ImuModel, samples: Samples
) -> tuple[Filter, Preintegration]:
    """To the next frame. Also returns what the IMU has measured on the way."""
    measured = preintegrate(samples, now.biases, model.densities)
    by_own, by_measured = now.motion.error_transitions(measured.motion, measured.seconds)
    transition = jnp.eye(15).at[:9].set(jnp.hstack([by_own, by_measured @ measured.jacobian]))
    noise = jax.scipy.linalg.block_diag(
        by_measured @ measured.covariance @ by_measured.T,
        jnp.diag(model.walks.repeat(3) ** 2) * samples.seconds,
    )
    after = now._replace(
        motion=now.motion.followed_by(measured.motion, measured.seconds, shared.gravity),
        covariance=transition @ now.covariance @ transition.T + noise,
        angular_velocity=samples.angular_velocity - now.biases[:3],
        since_keyframe=now.since_keyframe.joined(measured),
    )
    return after, measured


def update(
    now: Filter,
    shared: Shared,
    T_window_camera: Pose,
    covariance: Covariance,
    has_position: Flag,
    seconds: Scalar,
) -> Filter:
    """Takes in a pose that the images have measured, `seconds` after the frame before."""
    to_window = jnp.kron(jnp.diag(jnp.stack([shared.scale, 1])), now.motion.R)
    noise = to_window @ covariance @ to_window.T
    noise += jnp.diag(jnp.repeat(jnp.stack([~has_position * _UNMEASURED, 0]), 3))
    measured = shared.imu_motion(T_window_camera, now.motion.velocity, now.angular_velocity)
    error = now.motion.error_to(measured)[:6]

    # A knock that the IMU has missed must go into the motion, and not into the biases.
    is_knock = error @ solve_positive(now.covariance[:6, :6] + noise, error) > 2 * FAR_OUT
    jump = jnp.concatenate([error, error[:3] / (seconds + 1e-3), jnp.zeros(6)])
    before = now.covariance + is_knock * jnp.diag(jump**2)

    gain = solve_positive(before[:6, :6] + noise, before[:6]).T
    step, rest = gain @ error, jnp.eye(15) - gain @ jnp.eye(6, 15)
    return now._replace(
        motion=now.motion.moved(step[:9]),
        biases=now.biases + step[9:],
        covariance=rest @ before @ rest.T + gain @ noise @ gain.T,  # Joseph's form stays positive.
        drift=~has_position * now.drift,
    )


def at_keyframe(now: Filter, inertial: Inertial, row: Index, *, was_fused: Flag, is_placed: Flag) -> Filter:
    """Starts from the window's estimate of its newest keyframe, which is its origin.

    `is_placed` says whether images have measured that keyframe's position.
    """
    first = jnp.diag(jnp.array((0, 0, *_FIRST_DEVIATIONS)).repeat(3) ** 2)
    relative = now.covariance.at[:6].set(0).at[:, :6].set(0)
    covariance, drift = choose(was_fused, (relative, ~is_placed * now.deviation), (first, jnp.zeros(())))
    motion = Shared.of(inertial.shared).imu_motion(jnp.eye(4), inertial.own[row, :3], now.angular_velocity)
    return Filter(
        motion, inertial.biases(row), covariance, now.angular_velocity, Preintegration.none(), drift
    )
