"""Chooses the frames to export: sharp ones, spread evenly over the motion that the images show."""

import cv2
import numpy as np
from jaxtyping import Float, Int, UInt8

from jvo.geometry.camera import Camera
from jvo.geometry.host import rotation_angle
from jvo.reconstruction.shrinking import shrink, shrunk_camera

_SHARPNESS_PIXELS = 2**19  # In larger frames, the finest detail is mostly noise.
_THUMBNAIL_PIXELS = 2**15
_CORNERS = 32
_QUANTILE = 0.75  # Of their motions. Ahead of a car, half of the view hardly moves.
_STEP = np.radians(1.0)  # Motion is measured from one frame until it is this large, so shake adds nothing.
_NEIGHBOURS = 3  # On each side.
_BLURRED = 0.6  # A frame with this share of its neighbours' sharpness is never chosen.

Grey = UInt8[np.ndarray, "height width"]


def sharpness(image: Grey, camera: Camera) -> float:
    """The standard deviation of the Laplacian. It only compares frames that show much the same."""
    small = shrink(image, shrunk_camera(camera, _SHARPNESS_PIXELS))
    return float(cv2.meanStdDev(cv2.Laplacian(small, cv2.CV_16S))[1].item())


class ImageMotion:
    """Adds up how far the scene moves through the view, in radians. That needs no map and no scale."""

    def __init__(self, camera: Camera) -> None:
        self._camera = shrunk_camera(camera, _THUMBNAIL_PIXELS)
        self._reference: Grey | None = None
        self._total = 0.0

    def advance(self, image: Grey, R_world_camera: Float[np.ndarray, "3 3"]) -> float:
        """The motion from the first frame to this one."""
        thumbnail = shrink(image, self._camera)
        if self._reference is None:
            self._refer_to(thumbnail, R_world_camera)
            return 0.0
        # Optical flow loses a fast turn, which the poses know.
        moved = max(self._flow(thumbnail), float(rotation_angle(self._R_world_reference.T @ R_world_camera)))
        total = self._total + moved
        if moved >= _STEP:
            self._total = total
            self._refer_to(thumbnail, R_world_camera)
        return total

    def _refer_to(self, thumbnail: Grey, R_world_camera: Float[np.ndarray, "3 3"]) -> None:
        self._reference, self._R_world_reference = thumbnail, R_world_camera
        self._corners = cv2.goodFeaturesToTrack(thumbnail, _CORNERS, 0.01, min(thumbnail.shape) / 10)

    def _flow(self, thumbnail: Grey) -> float:
        """Of some corners. Where there is nothing to follow, the camera may have moved."""
        if self._reference is None or self._corners is None:
            return _STEP
        pixels, found, _ = cv2.calcOpticalFlowPyrLK(
            self._reference, thumbnail, self._corners, None, winSize=(9, 9), maxLevel=2
        )  # type: ignore[call-overload]
        lengths = np.linalg.norm(pixels - self._corners, axis=-1)[found > 0]
        return float(np.quantile(lengths, _QUANTILE)) / self._camera.fx if len(lengths) else _STEP


def choose(
    motion: Float[np.ndarray, " frames"], sharpnesses: Float[np.ndarray, " frames"], spacing: float
) -> Int[np.ndarray, " views"]:
    """Each view is the sharpest frame that lies between one and two spacings after the view before."""
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(sharpnesses, _NEIGHBOURS, "reflect"), 2 * _NEIGHBOURS + 1
    )
    frames = np.flatnonzero(sharpnesses >= _BLURRED * np.median(windows, axis=1))
    motion = np.maximum.accumulate(motion)[frames]
    chosen, start, reach = [], 0, motion[0] + spacing
    while start < len(frames):
        stop = max(int(np.searchsorted(motion, reach)), start + 1)
        best = start + int(sharpnesses[frames[start:stop]].argmax())
        chosen.append(best)
        start = max(int(np.searchsorted(motion, motion[best] + spacing)), best + 1)
        reach = motion[best] + 2 * spacing
    return frames[chosen]
