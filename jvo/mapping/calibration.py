"""Self-calibration: a bundle adjustment of one visit's map, with the camera among its unknowns.

The residuals are in the frames as stored, so no camera can lower them by shrinking the image. A change of
the camera bends and rescales the whole map. The cost has a narrow, curved valley that way, along which a line
search crawls, so each Gauss-Newton step is taken even if it raises the cost, and the best iterate is kept.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jvo.geometry import similarity
from jvo.geometry.camera import Camera
from jvo.geometry.host import blend_poses
from jvo.mapping import global_bundle, lens, parts, pose_graph
from jvo.mapping.global_bundle import Chunk, Eliminated, Solution
from jvo.mapping.map import Factors, Frames, Kind, Map, Mask, frame_poses, runs_of, take
from jvo.mapping.normal_equations import Terms, gradient_of, solve_for, sum_by
from jvo.mapping.residuals import cauchy_loss, cauchy_weight, projection

_NORMALISED = np.array([1.0, 1.0, 0.0, 0.0])  # The intrinsics whose pixels are rays.
# The matches of a track, and the tracks of a frame, share errors. They count for this share of their number.
_SHARE = 0.04
# Adjusted errors are about this share of the tracker's deviations, and the robust loss is scaled to them.
_USUAL_SPREAD = 0.5
# The odometry's motions hold the error of the camera that measured them. They only steady what nothing sees.
_FACTOR_WEIGHT = 1e-3
_POINT_DAMPING = 1e-2  # The usual damping would hold the landmarks still, and with them the camera.
_LONGEST_STEP = np.array([0.15, 0.15, 0.15, np.inf, np.inf])
_MOST_ITERATIONS = 15


class Prior(NamedTuple):
    """What is believed before the images are seen."""

    camera: Camera
    focal: float = 0.4  # The deviation of its logarithm.
    distortion: tuple[float, float] = (0.2, 0.05)
    centre: float = 0.02  # As a share of the longer side.

    def mean(self, camera: Camera) -> lens.Parameters:
        """In that camera's model. Of another model than its own, it expects the ideal lens."""
        mean = lens.parameters_of(self.camera)
        mean[1:3] *= camera.model == self.camera.model
        return mean

    def information(self) -> Float[np.ndarray, "5 5"]:
        centre = self.centre * max(self.camera.width, self.camera.height)
        return np.diag(np.array([self.focal, *self.distortion, centre, centre]) ** -2.0)


class Fit(NamedTuple):
    camera: Camera
    deviations: lens.Parameters
    map: Map  # Adjusted, and still with the pixels of the frames as stored.


class _Problem(NamedTuple):
    chunks: list[Chunk]
    factors: Factors
    free: Mask
    prior: Prior


class _Residuals(NamedTuple):
    T: Float[np.ndarray, "4 4 n"]  # From the anchor's frame.
    points: Float[np.ndarray, "4 n"]
    rays: lens.Rays
    errors: Float[np.ndarray, "3 n"]  # Whitened.


class _Reduced(NamedTuple):
    """A chunk's part of the camera's equations, once its landmarks are eliminated."""

    own: Float[np.ndarray, "5 6"]  # The camera's block, with its gradient as a last column.
    with_poses: Float[np.ndarray, "keyframes 6 5"]
    F: Float[np.ndarray, "landmarks 3 5"]  # To the camera what `E_transposed` is to the poses.
    landmarks: Eliminated


class _Step(NamedTuple):
    camera: lens.Parameters
    poses: Float[np.ndarray, "keyframes 6"]
    points: Float[np.ndarray, "landmarks 4"]  # As their anchors, which move too, see them.
    covariance: Float[np.ndarray, "5 5"]  # Of the camera.


def calibrate(map_: Map, camera: Camera, prior: Prior, tolerance: float = 2e-3) -> Fit:
    """`map_` was made with `camera`, and has the pixels of the frames as stored.

    It ends after a step in which the focal length's logarithm and k1 changed by less than `tolerance`.
    """
    free = parts.free_keyframes(map_.keyframes, np.zeros(len(map_.keyframes.frames), bool))
    # A dense factor is so stiff that any share of it would hold the camera that it was measured with.
    factors = take(map_.factors, ~np.isin(map_.factors.kinds, (Kind.GUESS, Kind.DENSE)))
    factors = factors._replace(information=_FACTOR_WEIGHT * factors.information)
    problem = _Problem(list(global_bundle.split(map_, free)), factors, free, prior)
    best = Fit(camera, prior.information().diagonal() ** -0.5, map_)
    if not problem.chunks:
        return best
    now, cost, lowest, last_step = map_, np.inf, np.inf, np.inf
    for _ in range(_MOST_ITERATIONS):
        residuals = [_residuals(now, chunk, camera) for chunk in problem.chunks]
        previous, cost = cost, _cost(problem, camera, residuals)
        if not np.isfinite(cost):
            break
        step = _solve(problem, now, camera, residuals)
        if cost < lowest:
            lowest, best = cost, Fit(camera, np.sqrt(step.covariance.diagonal()), now)
        if last_step < tolerance and abs(previous - cost) < 10 * tolerance * cost:
            break
        share, last_step = 1 / max(1, *np.abs(step.camera / _LONGEST_STEP)), np.abs(step.camera[:2]).max()
        camera = lens.with_parameters(camera, lens.parameters_of(camera) + share * step.camera)
        camera = lens.in_better_model(camera, _field_of(residuals))
        now = _moved(now, share * step.poses, share * step.points)
    return best._replace(map=_finished(map_, best, problem.chunks))


def _residuals(map_: Map, chunk: Chunk, camera: Camera) -> _Residuals:
    now = Solution(map_.keyframes.S_map_keyframe, map_.landmarks.points_anchor)
    T, points = (array.astype(float) for array in global_bundle.in_cameras(map_, chunk, now))
    x, y, inverse_depths = projection.project(_NORMALISED, points)
    rays = np.column_stack([x, y, np.ones_like(x)])
    errors = chunk.measured - np.vstack([camera.project(rays).T, inverse_depths])
    errors = np.einsum("ijn,jn->in", chunk.whitening, errors)
    return _Residuals(T, points, rays, np.where(projection.in_front(points), errors, 1e6))


def _misfits(residuals: list[_Residuals]) -> Float[np.ndarray, " n"]:
    return np.concatenate([(part.errors**2).sum(0) for part in residuals])


def _cost(problem: _Problem, camera: Camera, residuals: list[_Residuals]) -> float:
    offset = lens.parameters_of(camera) - problem.prior.mean(camera)
    misfits = np.minimum(_misfits(residuals), global_bundle.OUTLIER**2)
    losses = _USUAL_SPREAD**2 * cauchy_loss(misfits / _USUAL_SPREAD**2)
    return float(losses.sum() + offset @ problem.prior.information() @ offset / _SHARE)


def _field_of(residuals: list[_Residuals]) -> lens.Rays:
    """Rays from the axis to nearly the furthest that is tracked."""
    radius = np.quantile(np.concatenate([np.hypot(*part.rays[:, :2].T) for part in residuals]), 0.9)
    return np.linspace((0, 0, 1), (radius, 0, 1), 20)


def _solve(problem: _Problem, map_: Map, camera: Camera, residuals: list[_Residuals]) -> _Step:
    """Eliminates the landmarks, and then the poses, which leaves five equations."""
    # Just after a long step all errors are large, and the loss widens so as not to take them for outliers.
    spread = max(_USUAL_SPREAD, float(np.median(_misfits(residuals))) ** 0.5)
    terms = [pose_graph.linearise(map_.keyframes.S_map_keyframe, problem.factors, 6)]
    offset = problem.prior.mean(camera) - lens.parameters_of(camera)
    own = problem.prior.information() @ np.column_stack([np.eye(5), offset]) / _SHARE
    with_poses, reduced = np.zeros((len(problem.free), 6, 5)), []
    for chunk, found in zip(problem.chunks, residuals, strict=True):
        reduced.append(part := _eliminate(map_, chunk, camera, found, spread, terms))
        own += part.own
        with_poses[chunk.keyframes] += part.with_poses

    solved = solve_for(terms, problem.free, np.dstack([with_poses, gradient_of(terms, len(problem.free))]))
    own -= np.einsum("kij,kil->jl", with_poses, solved)
    covariance = np.linalg.inv(own[:, :5])
    camera_step = covariance @ own[:, 5]
    pose_steps = solved[..., 5] - solved[..., :5] @ camera_step
    point_steps = np.zeros_like(map_.landmarks.points_anchor)
    for chunk, part in zip(problem.chunks, reduced, strict=True):
        point_steps[chunk.landmarks] = _point_steps(map_, chunk, part, camera_step, pose_steps)
    return _Step(camera_step, pose_steps, point_steps, covariance / _SHARE)


def _eliminate(
    map_: Map, chunk: Chunk, camera: Camera, found: _Residuals, spread: float, terms: list[Terms]
) -> _Reduced:
    """Appends the poses' part to `terms`, as `global_bundle.eliminate` does."""
    whitening, scaled = chunk.whitening.astype(float), found.errors / spread
    by_camera = whitening[:, :2].transpose(2, 0, 1) @ lens.by_parameters(camera, found.rays)
    by_camera *= cauchy_weight((scaled**2).sum(0))[:, None, None] ** 0.5
    # With the lens's derivative in the whitening, the rest is that of a pinhole.
    whitening[:2, :2] = np.einsum("ijn,njk->ikn", whitening[:2, :2], lens.by_ray(camera, found.rays))
    scaled, by_pose, by_landmark = global_bundle.jacobians(
        _NORMALISED, found.T, found.points, scaled, whitening
    )
    errors = spread * scaled
    part = global_bundle.eliminate(map_, chunk, errors, by_pose, by_landmark, terms, _POINT_DAMPING)

    F = part.inverse_U @ sum_by(chunk.landmark_of, by_landmark.T @ by_camera, len(chunk.landmarks))
    F_rows, J = F.reshape(-1, 5), by_camera.reshape(-1, 5)
    own = J.T @ np.column_stack([J, errors.T.ravel()]) - F_rows.T @ np.column_stack([F_rows, part.e.ravel()])
    with_poses = sum_by(chunk.keyframe_of, by_pose.T @ by_camera, len(chunk.keyframes))
    return _Reduced(own, with_poses - (part.E_transposed.T @ F_rows).reshape(-1, 6, 5), F, part)


def _point_steps(
    map_: Map,
    chunk: Chunk,
    part: _Reduced,
    camera_step: lens.Parameters,
    pose_steps: Float[np.ndarray, "keyframes 6"],
) -> Float[np.ndarray, "landmarks 4"]:
    """In the anchors' new frames. In their old ones, a step of the whole map would be far from linear."""
    landmarks = part.landmarks._replace(e=part.landmarks.e - part.F @ camera_step)
    steps = landmarks.point_steps(pose_steps[chunk.keyframes])
    anchors, points, *_ = take(map_.landmarks, chunk.landmarks)
    by_anchor = projection.pose_jacobian(_NORMALISED, points.T)
    steps[:, (0, 1, 3)] += np.einsum("ijn,nj->ni", by_anchor, pose_steps[anchors])
    return steps


def _moved(
    map_: Map, pose_steps: Float[np.ndarray, "keyframes 6"], point_steps: Float[np.ndarray, "landmarks 4"]
) -> Map:
    """A wrong camera puts far points past infinity. To hold them back would bias it."""
    keyframes, landmarks = map_.keyframes, map_.landmarks
    return map_._replace(
        keyframes=keyframes._replace(S_map_keyframe=pose_graph.moved(keyframes.S_map_keyframe, pose_steps)),
        landmarks=landmarks._replace(points_anchor=landmarks.points_anchor + point_steps),
    )


def _finished(before: Map, fit: Fit, chunks: list[Chunk]) -> Map:
    """With no outliers, with a ray for each landmark that only its anchor sees, and with the frames moved."""
    seen, points = before.observations, np.maximum(fit.map.landmarks.points_anchor, [-np.inf, -np.inf, 1, 0])
    misfits, alone = np.zeros(len(seen.landmarks)), seen.keyframes == before.landmarks.anchors[seen.landmarks]
    for chunk in chunks:
        misfits[chunk.rows], alone[chunk.rows] = _misfits([_residuals(fit.map, chunk, fit.camera)]), False
    points[seen.landmarks[alone], :3] = np.nan_to_num(fit.camera.unproject(seen.pixels[alone]))
    return fit.map._replace(
        landmarks=fit.map.landmarks._replace(points_anchor=points),
        observations=take(seen, misfits < global_bundle.OUTLIER),
        frames=_blended_frames(before, fit.map),
    )


def _blended_frames(before: Map, after: Map) -> Frames:
    """The frames between two keyframes pass from the one's correction to the other's, leaving no step."""
    own, S_map_keyframe = before.frames.keyframes, after.keyframes.S_map_keyframe
    _, following, shares = runs_of(own)
    joined = before.keyframes.parts[following] == before.keyframes.parts[own]
    corrections = S_map_keyframe @ similarity.invert(before.keyframes.S_map_keyframe)
    S_old = frame_poses(before)
    start, end = (similarity.rigid(corrections[rows] @ S_old) for rows in (own, following))
    S_map_camera = blend_poses(start, end, joined * shares)
    S_map_camera[:, :3, :3] *= similarity.scale(S_old)[:, None, None]
    return before.frames._replace(S_keyframe_camera=similarity.invert(S_map_keyframe)[own] @ S_map_camera)
