"""A sparse model of the exported views: corners are followed by Lucas-Kanade, along the known poses.

The poses predict where each point goes, and end every track that they contradict. They are not changed.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple, Self

import cv2
import numpy as np
from jaxtyping import Bool, Float, Int, UInt8

from jvo.geometry.camera import Camera
from jvo.geometry.host import invert
from jvo.reconstruction import triangulation
from jvo.reconstruction.shrinking import shrink_grey, shrunk_camera, subsample
from jvo.recordings.reconstructions.sparse import Observations, SparseModel

_MAX_PIXELS = 2**20
_CELLS = 1000  # Each gets a corner when no track is in it.
_WINDOW = 16  # A multiple of 8 suits OpenCV's vector instructions.
_REACH, _FIRST_REACH = 0.06, 0.2  # Radians that the pyramid spans, with and without a typical depth.
_CRITERIA = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.03
_BRIGHTNESS_WINDOW = 33
_MIN_EIGENVALUE = 2e-5  # In OpenCV's unit. Sensor noise stays below it.
_MAX_ERROR = 2.0  # In pixels of the shrunk frames.
_MIN_SHIFT = 0.5  # In pixels. The least parallax by which a track overrules the scene's typical depth.
_MAX_ZOOM = 2.0  # Between two views. Beyond it, the typical depth was wrong.

Grey = UInt8[np.ndarray, "height width"]
Pose = Float[np.ndarray, "4 4"]


class _Tracks(NamedTuple):
    """Each point lies on the ray of its first pixel, at an inverse depth that all the others fit."""

    ids: Int[np.ndarray, " n"]
    pixels: Float[np.ndarray, "n 2"]  # In the latest view.
    origins: Float[np.ndarray, "n 3"]
    directions: Float[np.ndarray, "n 3"]
    information: Float[np.ndarray, " n"]  # The normal equation of the inverse depth.
    gradient: Float[np.ndarray, " n"]
    colours: UInt8[np.ndarray, "n 3"]

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(*(column[rows] for column in self))

    def inverse_depths(self) -> Float[np.ndarray, " n"]:
        return self.gradient / np.maximum(self.information, np.finfo(float).tiny)

    def rays(self, T_world_camera: Pose) -> tuple[Float[np.ndarray, "n 3"], Float[np.ndarray, "n 3"]]:
        """In that camera, a point lies along the first of these plus its inverse depth times the second."""
        R, position = T_world_camera[:3, :3], T_world_camera[:3, 3]
        return self.directions @ R, (self.origins - position) @ R


@np.errstate(divide="ignore", invalid="ignore")  # A point in a camera's plane has no pixel, and is dropped.
def sparse_model(
    camera: Camera,
    T_world_camera: Float[np.ndarray, "views 4 4"],
    images: Iterable[UInt8[np.ndarray, "height width 3"]],
    mask: Bool[np.ndarray, "height width"],
) -> SparseModel:
    """It holds two images at a time. No point is taken where `mask` is False."""
    small = shrunk_camera(camera, _MAX_PIXELS)
    usable = cv2.erode(subsample(mask.view(np.uint8), small), np.ones((_WINDOW, _WINDOW)), borderValue=0) > 0
    zoom = np.array([camera.width / small.width, camera.height / small.height])
    tracks = _start(small, np.eye(4), np.zeros((0, 2)), np.zeros((0, 3), np.uint8), 0)
    ended, sightings, count, previous = [], [], 0, None
    for view, (pose, image) in enumerate(zip(T_world_camera, images, strict=True)):
        grey = shrink_grey(image, small)
        flat = _without_brightness(grey)
        if previous is not None and len(tracks.ids):
            pixels, found = _follow(small, tracks, previous, flat, T_world_camera[view - 1], pose)
            updated, fits = _update(small, tracks, pixels, pose)
            kept = found & fits & _inside(usable, pixels)
            ended.append(tracks.take(~kept))
            tracks = updated.take(kept)
        corners = _corners(grey, usable, tracks.pixels)
        x, y = ((corners + 0.5) * zoom).astype(int).T
        tracks = _joined([tracks, _start(small, pose, corners, image[y, x], count)])
        count, previous = count + len(corners), flat
        sightings.append((np.full(len(tracks.ids), view), tracks.ids, (tracks.pixels + 0.5) * zoom - 0.5))
    seen = Observations(*map(np.concatenate, zip(*sightings, strict=True)))
    return _triangulate(camera, T_world_camera, _joined([*ended, tracks]), seen, _MAX_ERROR * zoom.max())


def _joined(parts: list[_Tracks]) -> _Tracks:
    return _Tracks(*map(np.concatenate, zip(*parts, strict=True)))


def _without_brightness(grey: Grey) -> Grey:
    """Lucas-Kanade takes a change of exposure for a motion."""
    return cv2.addWeighted(grey, 1, cv2.blur(grey, (_BRIGHTNESS_WINDOW,) * 2), -1, 128)


def _inside(
    usable: Bool[np.ndarray, "height width"], pixels: Float[np.ndarray, "n 2"]
) -> Bool[np.ndarray, " n"]:
    """The rim of `usable` is False."""
    x, y = np.rint(np.nan_to_num(pixels)).clip(0, np.subtract(usable.shape[::-1], 1)).astype(int).T
    return usable[y, x]


def _corners(
    grey: Grey, usable: Bool[np.ndarray, "height width"], taken: Float[np.ndarray, "n 2"]
) -> Float[np.ndarray, "corners 2"]:
    """The best pixel of each free cell. Half the resolution is enough, since a patch is followed."""
    strength = cv2.cornerMinEigenVal(cv2.pyrDown(grey), 3)
    side = max(round(math.sqrt(strength.size / _CELLS)), 2)
    rows, columns = strength.shape[0] // side, strength.shape[1] // side
    (x, y), near = (taken / 2).astype(int).T, np.zeros(strength.shape, np.uint8)
    near[y, x] = 1
    strength *= usable[::2, ::2] & (cv2.dilate(near, np.ones((side, side))) == 0)
    grid = strength[: rows * side, : columns * side].reshape(rows, side, columns, side)
    cells = grid.swapaxes(1, 2).reshape(rows, columns, side * side)
    free = np.ones((rows + 1, columns + 1), bool)
    free[y // side, x // side] = False
    row, column = np.nonzero(free[:-1, :-1] & (cells.max(-1) > _MIN_EIGENVALUE))
    down, across = np.divmod(cells[row, column].argmax(-1), side)
    return 2.0 * np.column_stack([column * side + across, row * side + down])


def _start(
    camera: Camera,
    pose: Pose,
    pixels: Float[np.ndarray, "n 2"],
    colours: UInt8[np.ndarray, "n 3"],
    first_id: int,
) -> _Tracks:
    count, directions = len(pixels), triangulation.unproject(camera, pixels) @ pose[:3, :3].T
    origins = np.tile(pose[:3, 3], (count, 1))
    return _Tracks(
        first_id + np.arange(count), pixels, origins, directions, np.zeros(count), np.zeros(count), colours
    )


def _follow(
    camera: Camera, tracks: _Tracks, before: Grey, now: Grey, T_world_before: Pose, T_world_now: Pose
) -> tuple[Float[np.ndarray, "n 2"], Bool[np.ndarray, " n"]]:
    """Each track's pixel in the new view, and whether it was found.

    The view before is first warped as a wall at the typical depth would be, to turn and scale its patches.
    """
    inverse_depths = tracks.inverse_depths().clip(0)
    known = camera.fx**2 * tracks.information * inverse_depths**2 > _MIN_SHIFT**2
    at_infinity, offsets = tracks.rays(T_world_before)
    inverse_depths_before = inverse_depths / (at_infinity[:, 2] + inverse_depths * offsets[:, 2])
    typical = float(np.median(inverse_depths_before[known])) if known.any() else 0.0
    T_now_before = invert(T_world_now) @ T_world_before
    R, t = T_now_before[:3, :3], T_now_before[:3, 3]
    typical *= 1 / _MAX_ZOOM < 1 + typical * t[2] < _MAX_ZOOM
    homography = camera.matrix @ (R + np.outer(t, (0, 0, typical))) @ np.linalg.inv(camera.matrix)
    warped = cv2.warpPerspective(before, homography, now.shape[::-1], borderValue=128)  # type: ignore[call-overload]
    turned = triangulation.unproject(camera, tracks.pixels) @ R.T
    sources = camera.project(turned + typical * t)
    guesses = camera.project(turned + np.where(known, inverse_depths_before, typical)[:, None] * t)
    reach = _REACH if typical else _FIRST_REACH
    pixels, found, _ = cv2.calcOpticalFlowPyrLK(
        warped,
        now,
        sources.astype(np.float32),
        guesses.astype(np.float32),
        winSize=(_WINDOW, _WINDOW),
        maxLevel=max(math.ceil(math.log2(camera.fx * reach / _WINDOW)), 1),
        criteria=_CRITERIA,
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW | cv2.OPTFLOW_LK_GET_MIN_EIGENVALS,
    )
    return pixels.astype(float), found[:, 0] > 0


def _update(
    camera: Camera, tracks: _Tracks, pixels: Float[np.ndarray, "n 2"], pose: Pose
) -> tuple[_Tracks, Bool[np.ndarray, " n"]]:
    """The tracks with these pixels added, and whether one point can explain each."""
    (at_infinity, offsets), measured = tracks.rays(pose), triangulation.unproject(camera, pixels)[:, :2]
    slopes = offsets[:, :2] - measured * offsets[:, 2:]
    parallaxes = measured * at_infinity[:, 2:] - at_infinity[:, :2]
    tracks = tracks._replace(
        pixels=pixels,
        information=tracks.information + (slopes * slopes).sum(1),
        gradient=tracks.gradient + (slopes * parallaxes).sum(1),
    )
    points_camera = at_infinity + tracks.inverse_depths().clip(0)[:, None] * offsets
    errors = np.linalg.norm(camera.project(points_camera) - pixels, axis=1)
    return tracks, (errors < _MAX_ERROR) & (points_camera[:, 2] > 0)


def _triangulate(
    camera: Camera,
    T_world_camera: Float[np.ndarray, "views 4 4"],
    tracks: _Tracks,
    seen: Observations,
    max_error: float,
) -> SparseModel:
    tracks = tracks.take(np.argsort(tracks.ids))
    seen = seen.take(np.argsort(seen.points, kind="stable"))
    seen = seen.take(tracks.gradient[seen.points] > 0)  # The others lie at infinity.
    depths = tracks.information / np.where(tracks.gradient > 0, tracks.gradient, np.inf)
    points = tracks.origins + depths[:, None] * tracks.directions
    first, seen = triangulation.well_seen(T_world_camera, points, seen)
    points = triangulation.refine(camera, T_world_camera, points[first], seen)
    seen = seen.take(triangulation.reprojection_errors(camera, T_world_camera, points, seen) < max_error)
    second, seen = triangulation.well_seen(T_world_camera, points, seen)
    points, colours = points[second], tracks.colours[first[second]]
    errors = triangulation.reprojection_errors(camera, T_world_camera, points, seen)
    means = np.bincount(seen.points, errors) / np.bincount(seen.points)
    return SparseModel(camera, T_world_camera, points, colours, means, seen)
