"""Bundle adjustment over a fixed window of keyframes, for every sensor.

An observation is a pixel and an inverse depth. Stereo and RGB-D cameras measure the third, and a monocular
one gives it no weight. Each landmark has three unknowns, (x / z, y / z, inverse depth) in a fixed anchor
frame near a camera that sees it, which keeps far points well conditioned. The normal equations

    [A   B] [poses    ]   [a]
    [B'  C] [landmarks] = [c]

have a block-diagonal C = U U', so the landmarks are eliminated (the Schur complement) and only the small
system (A - E E') poses = a - E e is solved, where E = B U'^-1 and e = U^-1 c.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jvo.geometry.linalg import Scalar, apply, gram, multiply, solve_positive
from jvo.geometry.projection import Intrinsics, in_front, point_jacobian, pose_jacobian, project
from jvo.geometry.rigid import adjoint, full_precision, invert, local_coordinates, retract
from jvo.tracking.arrays import cauchy_weight, choose, pick
from jvo.tracking.backend import inertial
from jvo.tracking.backend.inertial import Inertial, Poses


class RelativePoseFactors(NamedTuple):
    """Motions between keyframes that are known some other way, such as by dense alignment."""

    parent: Int[Array, " keyframes"]
    T_parent_keyframe: Poses
    information: Float[Array, "keyframes 6 6"]  # Zero for no factor.


class Belief(NamedTuple):
    mean: Scalar
    information: Scalar


class CalibrationParameter(NamedTuple):
    """An unknown that moves all observations, such as an error of the lens, and outlives the window."""

    slopes: Float[Array, "3 keyframes landmarks"]  # Of the observations.
    belief: Belief  # From the windows before.
    weight: Scalar  # The share of its information that this window counts for.
    negligible: (
        float  # A value that is not clearly beyond this is other errors in disguise, and is not applied.
    )


class ImuFactors(NamedTuple):
    """What it takes to add those of `Solution.inertial`."""

    setting: inertial.Setting
    slots: Int[Array, " keyframes"]  # In the order of time.


class Problem(NamedTuple):
    intrinsics: Intrinsics
    observations: Float[Array, "3 keyframes landmarks"]
    whitening: Float[Array, "3 3 keyframes landmarks"]  # Zero where a keyframe does not see a landmark.
    T_window_anchor: Float[Array, "4 4 landmarks"]
    factors: RelativePoseFactors
    free: Bool[Array, " keyframes"]  # The others fix the frame, and the monocular scale.
    typical_inverse_depth: Scalar  # Sets the damping of depths that nothing measures.
    calibration: CalibrationParameter | None = None
    imu: ImuFactors | None = None


class Solution(NamedTuple):
    T_window_keyframe: Poses
    landmarks: Float[Array, "3 landmarks"]
    calibration: Scalar | None = None  # The value that is applied.
    inertial: Inertial | None = None


class Equations(NamedTuple):
    """The blocks of the damped normal equations, named as in the module's docstring.

    The unknowns of A are six for each keyframe, and then the calibration parameter.
    """

    A: Float[Array, "unknowns unknowns"]
    B: Float[Array, "unknowns 3 landmarks"]
    C: Float[Array, "3 3 landmarks"]
    a: Float[Array, " unknowns"]
    c: Float[Array, "3 landmarks"]


class Adjusted(NamedTuple):
    solution: Solution
    variance: Float[Array, " landmarks"]  # Of each inverse depth, given the poses.
    chi_squared: Float[Array, "keyframes landmarks"]
    belief: Belief | None


@full_precision
def adjust(problem: Problem, start: Solution, *, iterations: int) -> Adjusted:
    """Minimises the observations' Cauchy loss by damped Gauss-Newton. It is differentiable throughout."""

    def iterate(now: Solution, _: None) -> tuple[Solution, tuple[Array, Belief | None]]:
        equations, imu = linearise(problem, now), problem.imu
        if imu is not None and now.inertial is not None:
            eliminated = inertial.eliminate(imu.setting, now.inertial, now.T_window_keyframe[imu.slots])
            equations = _with_imu(equations, imu, eliminated, problem.free)
        steps, landmark_steps, variance, belief = schur_step(equations, problem.calibration, now.calibration)
        sound = jnp.isfinite(steps).all() & jnp.isfinite(landmark_steps).all()
        steps, landmarks = jnp.where(sound, steps, 0), now.landmarks + jnp.where(sound, landmark_steps, 0)
        pose_steps = steps[: 6 * len(problem.free)].reshape(-1, 6)
        after = Solution(
            now.T_window_keyframe @ retract(pose_steps),
            landmarks.at[2].max(0),  # Nothing lies beyond infinity.
            None if now.calibration is None else now.calibration + steps[-1],
        )
        if imu is not None and now.inertial is not None:
            after = after._replace(inertial=inertial.follow(now.inertial, eliminated, pose_steps[imu.slots]))
        return after, (variance, belief)

    solution, each = jax.lax.scan(iterate, start, length=iterations)
    variance, belief = pick(each, -1)
    points_camera = _points_camera(problem, solution)
    chi_squared = (_errors(problem, solution, points_camera) ** 2).sum(0)
    return Adjusted(solution, variance, jnp.where(in_front(points_camera), chi_squared, jnp.inf), belief)


def points_window(
    T_window_anchor: Float[Array, "4 4 landmarks"], landmarks: Array
) -> Float[Array, "4 landmarks"]:
    x, y, inverse_depth = landmarks
    return apply(T_window_anchor, jnp.stack([x, y, jnp.ones_like(x), inverse_depth]))


def linearise(problem: Problem, now: Solution) -> Equations:
    count = len(problem.free)
    points_camera = _points_camera(problem, now)
    errors = _errors(problem, now, points_camera)
    weight = jnp.sqrt(cauchy_weight((errors**2).sum(0))) * in_front(points_camera)
    whitening, errors = weight * problem.whitening, weight * errors

    T_keyframe_window = invert(now.T_window_keyframe).transpose(1, 2, 0)[..., None]
    moves = multiply(T_keyframe_window, problem.T_window_anchor[:, (0, 1, 3), None])
    by_landmark = multiply(whitening, multiply(point_jacobian(problem.intrinsics, points_camera), moves))
    by_pose = multiply(whitening, pose_jacobian(problem.intrinsics, points_camera)) * problem.free[:, None]

    rows = jnp.concatenate([by_pose, errors[:, None]], axis=1).transpose(2, 1, 0, 3).reshape(count, 7, -1)
    blocks = gram(rows)
    A, a = _factor_equations(problem, now.T_window_keyframe)
    A += (jnp.eye(count)[:, None, :, None] * blocks[:, :6, None, :6]).reshape(A.shape)
    B = multiply(by_pose.swapaxes(0, 1), by_landmark).transpose(2, 0, 1, 3).reshape(6 * count, 3, -1)
    C = multiply(by_landmark.swapaxes(0, 1), by_landmark).sum(2)
    c = apply(by_landmark.swapaxes(0, 1), errors).sum(1)

    # What nothing measures stays put: a step of one radian, or of the typical depth, costs one sigma.
    nearness = problem.typical_inverse_depth**2
    C += jnp.diag(jnp.stack([1.0, 1.0, 1 / nearness]))[..., None] + 1e-5 * jnp.eye(3)[..., None] * C
    A += jnp.diag(jnp.tile(jnp.repeat(jnp.stack([nearness, 1.0]), 3), count) + 1e-6 * jnp.diag(A))
    a += blocks[:, :6, 6].ravel()
    if problem.calibration is None or now.calibration is None:
        return Equations(A, B, C, a, c)

    by_calibration = -apply(whitening, problem.calibration.slopes)
    with_rows = (rows @ by_calibration.swapaxes(0, 1).reshape(count, -1, 1))[..., 0]
    across = with_rows[:, :6].reshape(1, -1)
    return Equations(
        jnp.block([[A, across.T], [across, (by_calibration**2).sum()]]),
        jnp.concatenate([B, apply(by_landmark.swapaxes(0, 1), by_calibration).sum(1)[None]]),
        C,
        jnp.append(a, with_rows[:, 6].sum()),
        c,
    )


def schur_step(
    equations: Equations, calibration: CalibrationParameter | None = None, value: Scalar | None = None
) -> tuple[Float[Array, " unknowns"], Float[Array, "3 landmarks"], Float[Array, " landmarks"], Belief | None]:
    """The steps of A's unknowns and of the landmarks, each inverse depth's variance, and the new belief."""
    A, B, C, a, c = equations
    inverse_U = _inverse_cholesky3(C)
    E = multiply(B, inverse_U.swapaxes(0, 1)).reshape(len(A), -1)
    e = apply(inverse_U, c).ravel()
    reduced, gradient, belief = A - gram(E), a - E @ e, None
    if calibration is None or value is None:
        steps = solve_positive(reduced, gradient)
    else:
        # With the poses eliminated too, one equation is left: what this window says of the parameter.
        across = reduced[:-1, -1]
        steps, by_change = solve_positive(reduced[:-1, :-1], jnp.stack([gradient[:-1], across], axis=1)).T
        information = jnp.maximum(reduced[-1, -1] - across @ by_change, 0)
        before = calibration.belief
        weight = calibration.weight
        total = before.information + weight * information
        mean = (
            before.mean
            + weight * (gradient[-1] - across @ steps + information * (value - before.mean)) / total
        )
        belief = choose(jnp.isfinite(mean), Belief(mean, total), before)
        is_clear = jnp.abs(belief.mean) > calibration.negligible + jax.lax.rsqrt(belief.information)
        change = is_clear * belief.mean - value
        steps = jnp.append(steps - change * by_change, change)
    landmark_steps = apply(inverse_U.swapaxes(0, 1), (e - steps @ E).reshape(c.shape))
    return steps, landmark_steps, inverse_U[2, 2] ** 2, belief


def _points_camera(problem: Problem, now: Solution) -> Float[Array, "4 keyframes landmarks"]:
    return invert(now.T_window_keyframe).swapaxes(0, 1) @ points_window(
        problem.T_window_anchor, now.landmarks
    )


def corrected(problem: Problem, now: Solution) -> Float[Array, "3 keyframes landmarks"]:
    """The observations, with the calibration parameter applied."""
    if problem.calibration is None or now.calibration is None:
        return problem.observations
    return problem.observations + problem.calibration.slopes * now.calibration


def _errors(problem: Problem, now: Solution, points_camera: Array) -> Float[Array, "3 keyframes landmarks"]:
    return apply(problem.whitening, corrected(problem, now) - project(problem.intrinsics, points_camera))


def _factor_equations(problem: Problem, T_window_keyframe: Poses) -> tuple[Array, Array]:
    factors, count = problem.factors, len(problem.free)
    T_keyframe_parent = invert(T_window_keyframe) @ T_window_keyframe[factors.parent]
    errors = local_coordinates(T_keyframe_parent @ factors.T_parent_keyframe)
    own, parent = (
        jax.nn.one_hot(slots, count) * problem.free for slots in (jnp.arange(count), factors.parent)
    )
    jacobian = (
        own[:, None, :, None] * jnp.eye(6)[:, None]
        - parent[:, None, :, None] * adjoint(T_keyframe_parent)[:, :, None]
    )
    jacobian = jacobian.reshape(count, 6, 6 * count)
    weighted = (factors.information @ jacobian).reshape(6 * count, -1)
    return jacobian.reshape(6 * count, -1).T @ weighted, errors.ravel() @ weighted


def _with_imu(
    equations: Equations, imu: ImuFactors, eliminated: inertial.Eliminated, free: Bool[Array, " keyframes"]
) -> Equations:
    """An IMU that is noisier than it was said to be gets that much less weight."""
    config, quality = imu.setting.config, eliminated.quality
    weight = free.repeat(6) * jnp.sqrt(config.weight / jnp.maximum(quality.misfit, 1))
    rows = (6 * jnp.argsort(imu.slots)[:, None] + jnp.arange(6)).ravel()
    added = jnp.outer(weight, weight) * eliminated.A[rows][:, rows], weight**2 * eliminated.a[rows]
    A, a = (jnp.where(quality.is_fused(config), terms, 0) for terms in added)
    return equations._replace(A=equations.A.at[: len(a), : len(a)].add(A), a=equations.a.at[: len(a)].add(a))


def _inverse_cholesky3(C: Float[Array, "3 3 n"]) -> Float[Array, "3 3 n"]:
    """U^-1 for the lower-triangular U with U U' = C, in closed form."""
    d0 = jax.lax.rsqrt(C[0, 0])
    u10, u20 = C[1, 0] * d0, C[2, 0] * d0
    d1 = jax.lax.rsqrt(C[1, 1] - u10**2)
    u21 = (C[2, 1] - u20 * u10) * d1
    d2 = jax.lax.rsqrt(C[2, 2] - u20**2 - u21**2)
    zero = jnp.zeros_like(d0)
    rows = [
        [d0, zero, zero],
        [-u10 * d0 * d1, d1, zero],
        [(u10 * u21 * d1 - u20) * d0 * d2, -u21 * d1 * d2, d2],
    ]
    return jnp.stack([jnp.stack(row) for row in rows])
