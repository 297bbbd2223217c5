"""A semi-dense cloud for one camera: the depths of keyframes, merged to one point in each voxel."""

import functools
from collections.abc import Callable

import numpy as np
from jaxtyping import Float, UInt8

from jvo.geometry.host import invert, rotation_angle
from jvo.reconstruction.plane_sweep import sweep
from jvo.reconstruction.shrinking import shrink, shrink_grey, shrunk_camera, subsample
from jvo.reconstruction.triangulation import transform
from jvo.reconstruction.views import Views
from jvo.recordings.reconstructions.sparse import SparseModel

_MAX_PIXELS = 350_000
_VOXELS_PER_DEPTH = 256  # The default voxel is the median depth over this.
_BASELINE, _TURN = 0.08, np.radians(12)  # Either makes a keyframe. The first is a share of the depth.
_MIN_POINTS = 10  # Of the sparse model, to give a view's range of depths.
_WIDENING = 1.4  # Of that range, each way.


class VoxelGrid:
    """The mean point and colour of each voxel, in memory that follows the number of voxels."""

    def __init__(self, voxel: float) -> None:
        self.voxel, self._sums = voxel, [np.zeros((0, 7))]  # Of positions, of colours and of ones.

    def add(self, points: Float[np.ndarray, "n 3"], colours: UInt8[np.ndarray, "n 3"]) -> None:
        self._sums.append(np.column_stack([points, colours, np.ones(len(points))]))
        if sum(map(len, self._sums)) > 2 * len(self._sums[0]):  # Merging at every view would be quadratic.
            self._merge()

    def cloud(self) -> tuple[Float[np.ndarray, "points 3"], UInt8[np.ndarray, "points 3"]]:
        self._merge()
        means = self._sums[0] / self._sums[0][:, 6:]
        return means[:, :3], np.rint(means[:, 3:6]).astype(np.uint8)

    def _merge(self) -> None:
        sums = np.concatenate(self._sums)
        voxels = np.floor(sums[:, :3] / sums[:, 6:] / self.voxel)
        order = np.lexsort(voxels.T)
        starts = np.flatnonzero(np.diff(voxels[order], axis=0, prepend=np.inf).any(1))
        self._sums = [np.add.reduceat(sums[order], starts)]


def semi_dense_cloud(
    views: Views, model: SparseModel, voxel: float | None, advance: Callable[[], None]
) -> VoxelGrid:
    """The sparse model of the same views tells which depths to try. `advance` is called after each view."""
    camera, poses = shrunk_camera(views.camera, _MAX_PIXELS), views.T_world_camera
    usable = subsample(views.mask.view(np.uint8), camera) > 0
    inverse_depths = _inverse_depths(model)
    grid = VoxelGrid(voxel or 1 / np.median(np.concatenate(inverse_depths)) / _VOXELS_PER_DEPTH)
    keyframes = _keyframes(poses, inverse_depths)
    neighbours_of = dict(zip(keyframes[1:], zip(keyframes, keyframes[2:], strict=False), strict=False))
    image_of = functools.lru_cache(3)(lambda view: views.frame(view).image)
    for view, pose in enumerate(poses):
        if view in neighbours_of:
            before, after = neighbours_of[view]
            first, own, last = (shrink_grey(image_of(index), camera) for index in (before, view, after))
            far, near = np.quantile(inverse_depths[view], [0.02, 0.98])
            T_neighbour_camera = invert(poses[[before, after]]) @ pose
            points, found = sweep(
                camera, own, usable, [first, last], T_neighbour_camera, (far / _WIDENING, near * _WIDENING)
            )
            grid.add(transform(pose, points), shrink(image_of(view), camera)[found])
        advance()
    return grid


def _inverse_depths(model: SparseModel) -> list[Float[np.ndarray, " points"]]:
    """Of the points that each view sees."""
    seen = model.observations.take(np.argsort(model.observations.views))
    depths = transform(invert(model.T_world_camera)[seen.views], model.points[seen.points])[:, 2]
    return np.split(1 / depths, np.searchsorted(seen.views, np.arange(1, len(model.T_world_camera))))


def _keyframes(T_world_camera: Float[np.ndarray, "views 4 4"], inverse_depths: list[np.ndarray]) -> list[int]:
    """Views that are far enough apart to measure depth, and near enough to share their scene."""
    candidates = [view for view, values in enumerate(inverse_depths) if len(values) >= _MIN_POINTS]
    keyframes = candidates[:1]
    for view in candidates[1:]:
        motion = invert(T_world_camera[keyframes[-1]]) @ T_world_camera[view]
        baseline = np.linalg.norm(motion[:3, 3]) * np.median(inverse_depths[view])
        if baseline > _BASELINE or rotation_angle(motion[:3, :3]) > _TURN or view == candidates[-1]:
            keyframes.append(view)
    return keyframes
