"""The five numbers of a camera that a map can calibrate, and the choice between the two lens models.

They are the logarithm of the focal length, two radial coefficients, and the principal point. The shape of
the pixels and any other coefficient stay as they are.
"""

import dataclasses

import numpy as np
from jaxtyping import Float

from jvo.geometry.camera import Camera

Parameters = Float[np.ndarray, "5"]
Rays = Float[np.ndarray, "n 3"]  # With z = 1.

_STEP = 1e-6  # Of the finite differences.
# Near its axis, each model's ideal lens has a k1 of 1/3 in the other, and each serves a little past halfway.
_MOST_BARREL, _MOST_PINCUSHION = -0.18, 0.22


def parameters_of(camera: Camera) -> Parameters:
    k1, k2, *_ = (*camera.distortion, 0.0, 0.0)
    return np.array([np.log(camera.fx), k1, k2, camera.cx, camera.cy])


def with_parameters(camera: Camera, parameters: Parameters) -> Camera:
    log_focal, k1, k2, cx, cy = parameters.tolist()
    fx = float(np.exp(log_focal))
    return dataclasses.replace(
        camera,
        fx=fx,
        fy=fx * (camera.fy / camera.fx),
        cx=cx,
        cy=cy,
        model="radtan" if camera.model == "pinhole" else camera.model,
        distortion=(k1, k2, *(camera.distortion[2:] or (0.0, 0.0))),
    )


def by_parameters(camera: Camera, rays: Rays) -> Float[np.ndarray, "n 2 5"]:
    """The derivative of each ray's pixel."""
    pixels, now = camera.project(rays), parameters_of(camera)
    by_focal = pixels - (camera.cx, camera.cy)
    # A pixel is linear in both coefficients, so a step of any size is exact.
    by_lens = [with_parameters(camera, now + step).project(rays) - pixels for step in np.eye(5)[1:3]]
    return np.dstack([by_focal, *by_lens, np.broadcast_to(np.eye(2), (len(rays), 2, 2))])


def by_ray(camera: Camera, rays: Rays) -> Float[np.ndarray, "n 2 2"]:
    """The derivative of each ray's pixel by the ray's x and y."""
    pixels = camera.project(rays)
    return np.dstack([camera.project(rays + step) - pixels for step in _STEP * np.eye(3)[:2]]) / _STEP


def in_better_model(camera: Camera, rays: Rays) -> Camera:
    """The same lens in the model that needs the smaller coefficients, fitted at these rays."""
    k1, radii = parameters_of(camera)[1], np.linalg.norm(rays[:, :2], axis=1)
    if any(camera.distortion[2:]):  # Only a calibration file gives those, and its model is kept.
        return camera
    if camera.model == "radtan" and k1 < _MOST_BARREL:
        other, ideal = dataclasses.replace(camera, model="equidistant"), np.arctan(radii)
    elif camera.model == "equidistant" and k1 > _MOST_PINCUSHION:
        other, ideal = dataclasses.replace(camera, model="radtan"), radii
    else:
        return camera
    shown = np.linalg.norm((camera.project(rays) - (camera.cx, camera.cy)) / (camera.fx, camera.fy), axis=1)
    k1, k2 = np.linalg.lstsq(ideal[:, None] ** (3, 5), shown - ideal)[0].tolist()
    return dataclasses.replace(other, distortion=(k1, k2, 0.0, 0.0))


def difference(camera: Camera, other: Camera) -> float:
    """The largest share by which the two disagree on the angle between two points of the image.

    The points reach four fifths of the way to the corners, where a wide lens still has tracks.
    """
    middle = (np.array([camera.width, camera.height]) - 1) / 2
    pixels = middle * (1 + np.linspace(-0.8, 0.8, 5)[:, None])
    angles = []
    for rays in camera.unproject(pixels), other.unproject(pixels):
        rays /= np.linalg.norm(rays, axis=1, keepdims=True)
        angles.append(np.arccos((rays[1:] * rays[:-1]).sum(1)))
    return float(np.fmax.reduce(np.abs(np.log(angles[0] / angles[1]))))
