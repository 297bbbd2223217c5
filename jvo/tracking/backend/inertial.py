"""The IMU's part of the window: a factor between each two keyframes, and a prior from those that have left.

Each keyframe has a velocity and biases. All share gravity, the time offset, the IMU's place on the camera,
and the scale: a single camera's window keeps its own unit, so nothing has to be rescaled when metres become
known. These unknowns are eliminated as the landmarks are, which leaves equations in the poses alone for the
bundle adjustment to add to its own. Their weights span ten orders of magnitude, too many for normal equations
in float32, so the elimination is by QR.

The same step initialises them. Until the IMU agrees with the images, and gravity and the scale are known, its
equations get no weight: it is then fitted to the poses, and does not move them.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jvo.geometry import so3
from jvo.geometry.linalg import Scalar
from jvo.geometry.rigid import Pose, make_pose, retract
from jvo.tracking.arrays import Flag, Index, choose, pick
from jvo.tracking.config import ImuConfig
from jvo.tracking.sensors.imu import GRAVITY, Biases, ImuModel, Motion, Preintegration, Vector

Unknowns = Float[Array, "20"]  # A keyframe's velocity and biases, and then the `Shared` ones.
Poses = Float[Array, "keyframes 4 4"]

_OWN, _ALL = 9, 20
_GRAVITY, _SCALE = slice(9, 12), 12
_GRAVITY_DEVIATION = 0.02  # It is 9.78 m/s² at the equator, and 9.83 at the poles.
_TIME_OFFSET_WALK = 1e-4  # In seconds over the root of a second. Two free clocks drift apart.
_FEWEST_FACTORS = 2


class Shared(NamedTuple):
    """The unknowns that all keyframes have in common."""

    gravity: Vector  # In the window's axes.
    scale: Scalar  # Metres in the window's unit.
    time_offset: Scalar  # The IMU's clock less the camera's, beyond what the samples allow for.
    rotation: Vector  # Of the samples' axes, in the camera's.
    position: Vector  # Of the IMU in the camera's frame, in metres.

    @classmethod
    def of(cls, unknowns: Float[Array, " unknowns"]) -> Self:
        """From the end of a vector."""
        gravity, scale, time_offset, rotation, position = jnp.split(unknowns[_OWN - _ALL :], (3, 4, 5, 8))
        return cls(gravity, scale[0], time_offset[0], rotation, position)

    def imu_motion(self, T_window_camera: Pose, velocity: Vector, angular_velocity: Vector) -> Motion:
        """The IMU's where a frame's samples end, which is the time offset before its exposure."""
        R, t = T_window_camera[:3, :3], T_window_camera[:3, 3]
        position = self.scale * t + R @ self.position - self.time_offset * velocity
        return Motion(position, R @ so3.exp(self.rotation - self.time_offset * angular_velocity), velocity)

    def camera_pose(self, imu: Motion, angular_velocity: Vector) -> Pose:
        """The inverse of `imu_motion`."""
        R = imu.R @ so3.exp(self.time_offset * angular_velocity - self.rotation)
        return make_pose(R, (imu.position + self.time_offset * imu.velocity - R @ self.position) / self.scale)


class Factor(NamedTuple):
    """What the IMU has measured between a keyframe and the one before."""

    preintegration: Preintegration
    angular_velocity: Vector  # At this keyframe.
    visual_error: Scalar  # Of the two poses against each other, in radians of view.


class Quality(NamedTuple):
    misfit: Scalar  # The factors' chi-squared for each degree of freedom.
    scale_deviation: Scalar  # As a share of the scale, whose sign it has.
    factors: Index  # How many hold measurements.

    def agrees(self, config: ImuConfig) -> Flag:
        is_reversed = (self.scale_deviation < 0) & (self.scale_deviation > -config.max_scale_deviation)
        return (self.misfit < config.max_sigmas**2) & ~is_reversed

    def is_fused(self, config: ImuConfig) -> Flag:
        """Whether the IMU moves the poses."""
        is_known = (self.factors >= _FEWEST_FACTORS) & (
            abs(self.scale_deviation) < config.max_scale_deviation
        )
        return is_known & self.agrees(config)


class Inertial(NamedTuple):
    """Its rows are the keyframes in the order of time, and not by their slots."""

    own: Float[Array, "keyframes 9"]  # Velocity in m/s along the window's axes, and biases.
    shared: Float[Array, "11"]
    factors: Factor
    prior_mean: Unknowns  # Of the oldest keyframe.
    prior_root: Float[Array, "20 20"]  # Whitens a difference from that mean.
    quality: Quality

    @classmethod
    def unknown(cls, model: ImuModel, keyframes: int, *, has_scale: bool) -> Self:
        mean = jnp.zeros(_ALL).at[_SCALE].set(1).at[-3:].set(model.position)
        scale = 1e-4 if has_scale else 30.0
        deviations = jnp.stack([100.0, 0.1, 0.15, 30.0, scale, 0.01, 0.01, model.position_deviation])
        root = jnp.diag(1 / deviations[np.repeat(np.arange(8), (3, 3, 3, 3, 1, 1, 3, 3))])
        none = Factor(Preintegration.none(known=False), jnp.zeros(3), jnp.zeros(()))
        factors = jax.tree.map(lambda array: jnp.stack([array] * keyframes), none)
        quality = Quality(jnp.zeros(()), jnp.ones(()), jnp.zeros((), int))
        shared = mean[_OWN:].at[1].set(GRAVITY)
        return cls(jnp.zeros((keyframes, _OWN)), shared, factors, mean, root, quality)

    def unknowns(self, row: Index | int) -> Unknowns:
        return jnp.concatenate([self.own[row], self.shared])

    def biases(self, row: Index) -> Biases:
        return self.own[row, 3:]


class Eliminated(NamedTuple):
    """The factors' normal equations in the poses' steps, and how the other unknowns follow those steps."""

    A: Float[Array, "poses poses"]
    a: Float[Array, " poses"]
    following: Float[Array, "unknowns poses+1"]
    quality: Quality


class Setting(NamedTuple):
    """What the factors' covariances depend on."""

    config: ImuConfig
    model: ImuModel
    typical_inverse_depth: Scalar
    has_scale: bool  # Whether the cameras measure metres by themselves.


def append(inertial: Inertial, row: Index, factor: Factor, T_window_before: Pose) -> Inertial:
    """Adds a keyframe, with the velocity that its factor predicts. `T_window_before` is the last one's."""
    before, measured = inertial.unknowns(row - 1), factor.preintegration
    shared, push = Shared.of(before), T_window_before[:3, :3] @ measured.motion.velocity
    # Over a keyframe's time, the mean specific force is mostly that which holds the camera up.
    down = -GRAVITY * push * jax.lax.rsqrt(push @ push + 1e-12)
    gravity = jnp.where(measured.is_known & (inertial.quality.factors == 0), down, shared.gravity)
    velocity = before[:3] + measured.is_known * (gravity * measured.seconds + push)
    return inertial._replace(
        own=inertial.own.at[row].set(before[:_OWN].at[:3].set(velocity)),
        shared=inertial.shared.at[:3].set(gravity),
        factors=jax.tree.map(lambda rows, value: rows.at[row].set(value), inertial.factors, factor),
    )


def eliminate(setting: Setting, inertial: Inertial, T_window_keyframe: Poses) -> Eliminated:
    """Linearises the prior and all factors. The poses are in the order of time too."""
    count = len(T_window_keyframe)
    unknowns = jnp.hstack([inertial.own, jnp.tile(inertial.shared, (count, 1))])
    pairs = jax.tree.map(
        lambda rows: jnp.stack([rows[:-1], rows[1:]], axis=1), (unknowns, T_window_keyframe, inertial.factors)
    )
    errors, by_unknowns, by_poses = jax.vmap(lambda pair: _linearise(setting, *pair))(pairs)

    def banded(blocks: Float[Array, "factors 15 2 size"]) -> Float[Array, "rows columns"]:
        places = np.stack([np.eye(count - 1, count, k, np.float32) for k in (0, 1)], axis=1)
        return (blocks[:, :, :, None] * places[:, None, :, :, None]).sum(2).reshape(errors.size, -1)

    length = jnp.sqrt((inertial.shared[:3] ** 2).sum() + 1e-12)
    by_length = jnp.zeros((1, _ALL)).at[0, _GRAVITY].set(inertial.shared[:3] / length / _GRAVITY_DEVIATION)
    by_first = jnp.vstack([inertial.prior_root, by_length])
    first_errors = jnp.append(
        inertial.prior_root @ (unknowns[0] - inertial.prior_mean), (length - GRAVITY) / _GRAVITY_DEVIATION
    )
    jacobian = jnp.block(
        [
            [banded(by_unknowns[..., :_OWN]), by_unknowns[..., _OWN:].sum(2).reshape(errors.size, -1)],
            [by_first[:, :_OWN], jnp.zeros((_ALL + 1, _OWN * (count - 1))), by_first[:, _OWN:]],
        ]
    )
    rest = jnp.column_stack(
        [jnp.pad(banded(by_poses), ((0, _ALL + 1), (0, 0))), jnp.append(errors, first_errors)]
    )
    Q, U = jnp.linalg.qr(jacobian)
    along = Q.T @ rest
    left = rest - Q @ along
    equations = left.T @ left

    # The first two keyframes' velocities take up a factor's share of the misfit, and each later one a third.
    factors = inertial.factors.preintegration.is_known.sum()
    misfit = equations[-1, -1] / jnp.maximum(6 * factors - 3, 1)
    scale_row = jnp.zeros(len(U)).at[_SCALE - _ALL].set(1)
    variance = (jax.scipy.linalg.solve_triangular(U, scale_row, trans=1) ** 2).sum() * jnp.maximum(misfit, 1)
    following = -jax.scipy.linalg.solve_triangular(U, along)
    scale = Shared.of(inertial.shared).scale + following[_SCALE - _ALL, -1]
    quality = Quality(misfit, jnp.sqrt(variance) / (scale + 1e-20), factors)
    return Eliminated(equations[:-1, :-1], -equations[:-1, -1], following, quality)


def follow(inertial: Inertial, eliminated: Eliminated, pose_steps: Float[Array, "keyframes 6"]) -> Inertial:
    """The unknowns once the poses have taken these steps."""
    steps = eliminated.following @ jnp.append(pose_steps, 1)
    own, shared = jnp.split(jnp.where(jnp.isfinite(steps).all(), steps, 0), [inertial.own.size])
    return inertial._replace(
        own=inertial.own + own.reshape(inertial.own.shape),
        shared=inertial.shared + shared,
        quality=eliminated.quality,
    )


def remove(
    setting: Setting, inertial: Inertial, row: Index, T_window_oldest: Float[Array, "2 4 4"]
) -> Inertial:
    """Takes a keyframe out: the oldest into the prior, and any other by joining its two factors."""
    mean, root = _marginalise(setting, inertial, T_window_oldest)
    mean, root = choose(row == 0, (mean, root), (inertial.prior_mean, inertial.prior_root))
    first, second = (pick(inertial.factors.preintegration, at) for at in (row, row + 1))
    both = choose(row == 0, Preintegration.none(known=False), first.joined(second))
    measured = jax.tree.map(
        lambda rows, joined, none: rows.at[row + 1].set(joined).at[row].set(none),
        inertial.factors.preintegration,
        both,
        Preintegration.none(known=False),
    )
    rows = jnp.arange(len(inertial.own))
    order = (rows + (rows >= row)).at[-1].set(row)
    own, factors = pick((inertial.own, inertial.factors._replace(preintegration=measured)), order)
    return inertial._replace(own=own, factors=factors, prior_mean=mean, prior_root=root)


def turned(inertial: Inertial, R_new_old: Float[Array, "3 3"]) -> Inertial:
    """The same in a window frame with other axes."""
    change = jnp.eye(_ALL).at[:3, :3].set(R_new_old).at[_GRAVITY, _GRAVITY].set(R_new_old)
    return inertial._replace(
        own=inertial.own @ change[:_OWN, :_OWN].T,
        shared=change[_OWN:, _OWN:] @ inertial.shared,
        prior_mean=change @ inertial.prior_mean,
        prior_root=inertial.prior_root @ change.T,
    )


def _marginalise(
    setting: Setting, inertial: Inertial, T_window_oldest: Float[Array, "2 4 4"]
) -> tuple[Unknowns, Float[Array, "20 20"]]:
    """The prior of the second keyframe, given that the two oldest poses move no more.

    The window's tilt and a single camera's unit drift, so gravity and the scale may differ between the two.
    """
    config, unknowns = setting.config, jnp.stack([inertial.unknowns(0), inertial.unknowns(1)])
    factors = pick(inertial.factors, slice(2))
    errors, by_unknowns, _ = _linearise(setting, unknowns, T_window_oldest, factors)
    # A factor from a time of disagreement must not outlive the window.
    kept = jnp.where(jnp.arange(len(errors)) < 9, inertial.quality.agrees(config), 1) + 1e-6
    drift, seconds = factors.visual_error[1] + 1e-5, factors.preintegration.seconds[1] + 0.01
    scale = jnp.abs(unknowns[0, _SCALE]) * (not setting.has_scale) * config.scale_drift * drift + 1e-6
    walks = jnp.stack(
        [GRAVITY * config.tilt_drift * drift, scale, _TIME_OFFSET_WALK * jnp.sqrt(seconds), 1e-5]
    )
    walk = jnp.diag(1 / walks[np.repeat(np.arange(4), (3, 1, 1, 6))]) @ jnp.eye(_ALL)[_OWN:]
    prior_errors = inertial.prior_root @ (unknowns[0] - inertial.prior_mean)
    rows = jnp.block(
        [
            [-walk, walk, jnp.zeros((len(walk), 1))],
            [kept[:, None] * jnp.column_stack([by_unknowns.reshape(len(errors), -1), errors])],
            [inertial.prior_root, jnp.zeros((_ALL, _ALL)), prior_errors[:, None]],
        ]
    )
    Q, U = jnp.linalg.qr(rows[:, :-1])
    root, left = U[_ALL:, _ALL:], rows[:, -1] @ Q[:, _ALL:]
    return unknowns[1] - jax.scipy.linalg.solve_triangular(root, left), root


def _linearise(
    setting: Setting, unknowns: Float[Array, "2 20"], T_window_keyframe: Float[Array, "2 4 4"], pair: Factor
) -> tuple[Float[Array, "15"], Float[Array, "15 2 20"], Float[Array, "15 2 6"]]:
    """The whitened errors of the motion and of the biases between two keyframes, with their derivatives."""
    factor = pick(pair, 1)
    measured = factor.preintegration

    def errors_at(point: Float[Array, "2 26"]) -> tuple[Array, Array]:
        shared, velocities, biases = Shared.of(point[0]), point[:, 6:9], point[:, 9:15]
        start, end = (
            shared.imu_motion(T @ retract(step), velocity, angular_velocity)
            for T, step, velocity, angular_velocity in zip(
                T_window_keyframe, point[:, :6], velocities, pair.angular_velocity, strict=True
            )
        )
        predicted = start.followed_by(
            measured.with_biases(biases[0]).motion, measured.seconds, shared.gravity
        )
        errors = jnp.append(predicted.error_to(end).reshape(3, 3) @ start.R, biases[1] - biases[0])
        return errors, errors

    jacobian, errors = jax.jacfwd(errors_at, has_aux=True)(jnp.pad(unknowns, ((0, 0), (6, 0))))
    root = jnp.linalg.cholesky(_covariance(setting, factor, Shared.of(unknowns[0]).scale))
    rows = jax.scipy.linalg.solve_triangular(
        root, jnp.column_stack([jacobian.reshape(len(errors), -1), errors]), lower=True
    )
    jacobian = rows[:, :-1].reshape(jacobian.shape)
    return rows[:, -1], jacobian[..., 6:], jacobian[..., :6]


def _covariance(setting: Setting, factor: Factor, scale: Scalar) -> Float[Array, "15 15"]:
    """Beside the IMU's noise, it holds the errors that all of a keyframe's matches share."""
    measured = factor.preintegration
    walks = setting.model.walks.repeat(3) ** 2 * (measured.seconds + 0.01)
    depth = jnp.maximum(jnp.abs(scale) / setting.typical_inverse_depth, 1)
    visual = (factor.visual_error * jnp.stack([depth, 1, 0])).repeat(3) ** 2
    motion = measured.covariance + measured.jacobian * walks / 3 @ measured.jacobian.T
    motion += jnp.diag(visual + 1e-4 * jnp.diag(motion) + 1e-12)
    return jax.scipy.linalg.block_diag(motion, jnp.diag(walks))
