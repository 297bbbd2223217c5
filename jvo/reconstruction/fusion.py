"""Fuses the depth of an RGB-D or a stereo camera into a mesh."""

from collections.abc import Callable

import cv2
import numpy as np
from jaxtyping import UInt8

from jvo.errors import UserError
from jvo.geometry.camera import Camera
from jvo.reconstruction.meshing import Mesh, extract_mesh
from jvo.reconstruction.shrinking import shrink, shrink_grey, shrunk_camera, subsample
from jvo.reconstruction.tsdf import TRUNCATION, Depth, Volume
from jvo.reconstruction.views import Views

_MAX_PIXELS = 2**19
_VOXELS_PER_DEPTH = 128  # The default voxel is the median depth over this: about 2 cm in a room.
_SAMPLES = 9  # The views that give that median.
_MIN_VIEWS = 2
_MEDIAN_WINDOW = 5  # It takes out speckle, and keeps edges and slopes.
_STEREO_WINDOW = 5
_DISPARITY_DEVIATION = 0.25  # In pixels.
_SUBPIXELS = 16  # Of OpenCV's disparities.


def fuse(views: Views, voxel: float | None, advance: Callable[[], None]) -> tuple[Mesh, float]:
    """The mesh and the size of its voxels. `advance` is called after each view."""
    camera = shrunk_camera(views.camera, _MAX_PIXELS)
    volume = Volume(voxel or _median_depth(views, camera) / _VOXELS_PER_DEPTH)
    for view, pose in enumerate(views.T_world_camera):
        depth, image = _depth_and_image(views, view, camera)
        if views.baseline is not None:  # A disparity's error must leave the point within the truncation.
            deviation = _DISPARITY_DEVIATION * depth**2 / (camera.fx * views.baseline * views.units[view])
            depth[deviation > TRUNCATION * volume.voxel] = 0
        volume.integrate(camera, pose, depth, image)
        advance()
    return extract_mesh(volume, min(_MIN_VIEWS, len(views))), volume.voxel


def stereo_depth(camera: Camera, baseline: float, left: np.ndarray, right: np.ndarray) -> Depth:
    """By semi-global matching of a rectified grey pair, with disparities up to an eighth of the width."""
    matcher = cv2.StereoSGBM.create(
        numDisparities=_SUBPIXELS * -(-camera.width // (8 * _SUBPIXELS)),
        blockSize=_STEREO_WINDOW,
        P1=8 * _STEREO_WINDOW**2,  # The penalties that OpenCV's manual suggests.
        P2=32 * _STEREO_WINDOW**2,
        disp12MaxDiff=1,
        uniquenessRatio=10,
        speckleWindowSize=100,
        speckleRange=2,
        mode=cv2.STEREO_SGBM_MODE_SGBM_3WAY,
    )
    disparity = matcher.compute(left, right).astype(np.float32) / _SUBPIXELS
    return np.divide(camera.fx * baseline, disparity, out=np.zeros_like(disparity), where=disparity > 0)


def _depth_and_image(
    views: Views, view: int, camera: Camera
) -> tuple[Depth, UInt8[np.ndarray, "height width 3"]]:
    """The depth is in the trajectory's unit."""
    frame = views.frame(view)
    if frame.depth is not None:
        depth = subsample(frame.depth, camera)
    else:
        assert views.baseline is not None and frame.right is not None
        pair = shrink_grey(frame.image, camera), shrink_grey(frame.right, camera)
        depth = stereo_depth(camera, views.baseline, *pair)
    depth = cv2.medianBlur(depth, _MEDIAN_WINDOW) * subsample(views.mask.view(np.uint8), camera)
    return depth * np.float32(views.units[view]), shrink(frame.image, camera)


def _median_depth(views: Views, camera: Camera) -> float:
    samples = np.unique(np.linspace(0, len(views) - 1, _SAMPLES).astype(int))
    depths = np.array([_depth_and_image(views, view, camera)[0] for view in samples])
    if not depths.any():
        raise UserError(f"{views.recording.path}: its frames give no depth. Check them with `jvo info`.")
    return float(np.median(depths[depths > 0]))
