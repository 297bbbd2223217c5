"""Smaller copies of large frames, so that the work on each is bounded."""

import math

import cv2
import numpy as np

from jvo.geometry.camera import Camera


def shrunk_camera(camera: Camera, max_pixels: int) -> Camera:
    """By a whole factor, for which OpenCV averages fastest."""
    factor = math.ceil(math.sqrt(camera.width * camera.height / max_pixels))
    return camera.resized(width=max(camera.width // factor, 1), height=max(camera.height // factor, 1))


def shrink(image: np.ndarray, camera: Camera) -> np.ndarray:
    return cv2.resize(image, (camera.width, camera.height), interpolation=cv2.INTER_AREA)


def shrink_grey(image: np.ndarray, camera: Camera) -> np.ndarray:
    return shrink(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), camera)


def subsample(values: np.ndarray, camera: Camera) -> np.ndarray:
    """For depths and masks, whose values must not be blended."""
    return cv2.resize(values, (camera.width, camera.height), interpolation=cv2.INTER_NEAREST_EXACT)
