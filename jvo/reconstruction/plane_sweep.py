"""One keyframe's depth at its edges and corners, by a plane sweep against its two neighbours."""

from collections.abc import Sequence

import cv2
import numpy as np
from jaxtyping import Bool, Float, UInt8, UInt16

from jvo.geometry.camera import Camera
from jvo.reconstruction.triangulation import unproject

_PLANES = 16, 128  # The fewest and the most. In between they are a pixel apart.
_WINDOW = 7, 7
_BRIGHTNESS_WINDOW = 11, 11
_NOISE = 4.0  # In grey levels.
_GAIN = 40  # Grey levels for one standard deviation.
_MIN_GRADIENT = 5.0  # In grey levels a pixel.
_MAX_COST = 0.45  # As a share of what a blank neighbour costs.
_MIN_PARALLAX = 12.0  # In pixels. With less, far points and those straight ahead smear along their rays.
_TOLERANCE = 0.08  # Depths that differ by more than this share are rivals.
_UNIQUENESS = 0.75  # The best cost, as a share of its best rival's.

Grey = UInt8[np.ndarray, "height width"]


def sweep(
    camera: Camera,
    image: Grey,
    usable: Bool[np.ndarray, "height width"],
    neighbours: Sequence[Grey],
    T_neighbour_camera: Float[np.ndarray, "neighbours 4 4"],
    inverse_depth_range: tuple[float, float],
) -> tuple[Float[np.ndarray, "points 3"], Bool[np.ndarray, "height width"]]:
    """Points in the camera's frame, and their pixels. Every neighbour must agree on one depth for each."""
    gradient = cv2.magnitude(*(cv2.Sobel(image, cv2.CV_32F, x, 1 - x, scale=1 / 8) for x in (0, 1)))  # type: ignore[call-overload]
    chosen = np.flatnonzero(usable & (gradient > _MIN_GRADIENT))
    image, neighbours = _normalised(image), [_normalised(other) for other in neighbours]
    far, near = inverse_depth_range
    parallax = camera.fx * np.linalg.norm(T_neighbour_camera[:, :3, 3], axis=1).max() * (near - far)
    planes = np.linspace(far, near, int(np.clip(parallax, *_PLANES)))
    costs = np.zeros((len(planes), len(chosen)), np.uint16)
    for other, T in zip(neighbours, T_neighbour_camera, strict=True):
        for row, inverse_depth in zip(costs, planes, strict=True):
            row += _difference(image, _warped(camera, other, T, inverse_depth)).take(chosen)
    blank = len(neighbours) * _difference(image, np.full_like(image, 128)).take(chosen)
    inverse_depths, unique = _minima(costs, planes)
    rays = unproject(camera, np.column_stack(np.unravel_index(chosen, image.shape)[::-1]))
    good = unique & (costs.min(0) < _MAX_COST * blank)
    good &= (
        np.mean([_parallaxes(camera, T, rays, inverse_depths) for T in T_neighbour_camera], 0) > _MIN_PARALLAX
    )
    found = np.zeros(image.shape, bool)
    found.flat[chosen[good]] = True
    return rays[good] / inverse_depths[good, None], found


def _parallaxes(
    camera: Camera,
    T_other_camera: Float[np.ndarray, "4 4"],
    rays: Float[np.ndarray, "n 3"],
    inverse_depths: Float[np.ndarray, " n"],
) -> Float[np.ndarray, " n"]:
    """How many pixels each point lies from where infinity would, in the other view."""
    turned = rays @ T_other_camera[:3, :3].T
    moved = turned + inverse_depths[:, None] * T_other_camera[:3, 3]
    return np.linalg.norm(camera.project(moved) - camera.project(turned), axis=1)


def _normalised(image: Grey) -> Grey:
    """With the same local mean and contrast everywhere, so that exposure does not matter."""
    detail = image - cv2.boxFilter(image, cv2.CV_32F, _BRIGHTNESS_WINDOW)
    contrast = np.sqrt(cv2.blur(detail * detail, _BRIGHTNESS_WINDOW) + _NOISE**2)
    return np.rint(128 + _GAIN * detail / contrast).clip(0, 255).astype(np.uint8)


def _warped(
    camera: Camera, other: Grey, T_other_camera: Float[np.ndarray, "4 4"], inverse_depth: float
) -> Grey:
    through_plane = T_other_camera[:3, :3] + np.outer(T_other_camera[:3, 3], (0, 0, inverse_depth))
    homography = camera.matrix @ through_plane @ np.linalg.inv(camera.matrix)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpPerspective(other, homography, other.shape[::-1], flags=flags, borderValue=128)  # type: ignore[call-overload]


def _difference(image: Grey, other: Grey) -> np.ndarray:
    return cv2.boxFilter(cv2.absdiff(image, other), cv2.CV_16U, _WINDOW, normalize=False)


def _minima(
    costs: UInt16[np.ndarray, "planes n"], planes: Float[np.ndarray, " planes"]
) -> tuple[Float[np.ndarray, " n"], Bool[np.ndarray, " n"]]:
    """The inverse depth of each least cost, between the planes, and whether no other comes close."""
    best = costs.argmin(0)
    inner = best.clip(1, len(planes) - 2)
    before, least, after = np.take_along_axis(costs, inner + np.array([[-1], [0], [1]]), 0).astype(float)
    # Absolute differences rise as a V, not as a parabola.
    shift = (before - after) / (2 * np.maximum(np.maximum(before, after) - least, 1))
    inverse_depths = planes[inner] + shift * (planes[1] - planes[0])
    rivals = (planes[:, None] < (1 - _TOLERANCE) * planes[inner]) | (
        planes[:, None] > (1 + _TOLERANCE) * planes[inner]
    )
    return inverse_depths, (best == inner) & (
        least < _UNIQUENESS * np.where(rivals, costs, costs.max(initial=0)).min(0)
    )
