"""Points from their pixels in views whose poses are known."""

import numpy as np
from jaxtyping import Float, Int

from jvo.geometry.camera import Camera
from jvo.geometry.host import invert
from jvo.recordings.reconstructions.sparse import Observations

MIN_VIEWS = 3  # Two views cannot tell a wrong match that lies along the epipolar line.
_MIN_PARALLAX = np.radians(1.5)  # COLMAP's default.
_DAMPING = 1e-9


def unproject(camera: Camera, pixels: Float[np.ndarray, "n 2"]) -> Float[np.ndarray, "n 3"]:
    """A pinhole camera's rays, with z = 1."""
    return np.column_stack([(pixels - (camera.cx, camera.cy)) / (camera.fx, camera.fy), np.ones(len(pixels))])


def transform(
    T_a_b: Float[np.ndarray, "*n 4 4"], points_b: Float[np.ndarray, "n 3"]
) -> Float[np.ndarray, "n 3"]:
    """By one pose, or by one for each point."""
    return np.einsum("...ij,...j->...i", T_a_b[..., :3, :3], points_b) + T_a_b[..., :3, 3]


def refine(
    camera: Camera,
    T_world_camera: Float[np.ndarray, "views 4 4"],
    points: Float[np.ndarray, "points 3"],
    seen: Observations,
) -> Float[np.ndarray, "points 3"]:
    """A Gauss-Newton step on each point's reprojection errors. `seen` is in the order of the points."""
    T_camera_world, starts = invert(T_world_camera)[seen.views], _starts(seen, len(points))
    x, y, z = transform(T_camera_world, points[seen.points]).T
    projected, R = np.array([x, y]) / z, T_camera_world[:, :3, :3].transpose(1, 2, 0).copy()
    errors = unproject(camera, seen.pixels).T[:2] - projected
    jacobians = (R[:2] - projected[:, None] * R[2]) / z
    hessians = np.add.reduceat(np.einsum("ijn,ikn->jkn", jacobians, jacobians), starts, axis=-1).T
    gradients = np.add.reduceat(np.einsum("ijn,in->jn", jacobians, errors), starts, axis=-1).T
    return points + np.linalg.solve(hessians * (1 + _DAMPING * np.eye(3)), gradients[..., None])[..., 0]


def reprojection_errors(
    camera: Camera,
    T_world_camera: Float[np.ndarray, "views 4 4"],
    points: Float[np.ndarray, "points 3"],
    seen: Observations,
) -> Float[np.ndarray, " observations"]:
    """In pixels, and infinite behind the camera."""
    points_camera = transform(invert(T_world_camera)[seen.views], points[seen.points])
    errors = np.linalg.norm(camera.project(points_camera) - seen.pixels, axis=1)
    return np.where(points_camera[:, 2] > 0, errors, np.inf)


def well_seen(
    T_world_camera: Float[np.ndarray, "views 4 4"], points: Float[np.ndarray, "points 3"], seen: Observations
) -> tuple[Int[np.ndarray, " kept"], Observations]:
    """The points with enough views and parallax, and their observations, which count those points anew."""
    rays = points[seen.points] - T_world_camera[seen.views, :3, 3]
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    first_rays = rays[_starts(seen, len(points))[seen.points]]
    wide = np.einsum("ni,ni->n", rays, first_rays) < np.cos(_MIN_PARALLAX)
    good = np.bincount(seen.points, minlength=len(points)) >= MIN_VIEWS
    good &= np.bincount(seen.points, wide, len(points)) > 0
    seen = seen.take(good[seen.points])
    return np.flatnonzero(good), seen._replace(points=(np.cumsum(good) - 1)[seen.points])


def _starts(seen: Observations, count: int) -> Int[np.ndarray, " points"]:
    return np.searchsorted(seen.points, np.arange(count))
