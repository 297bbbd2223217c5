"""A sparse model as jvo writes it: one pinhole camera, its views, and points with their observations."""

from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int, UInt8

from jvo.geometry.camera import Camera


class Observations(NamedTuple):
    views: Int[np.ndarray, " observations"]
    points: Int[np.ndarray, " observations"]
    pixels: Float[np.ndarray, "observations 2"]

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(*(column[rows] for column in self))


class SparseModel(NamedTuple):
    camera: Camera
    T_world_camera: Float[np.ndarray, "views 4 4"]
    points: Float[np.ndarray, "points 3"]
    colours: UInt8[np.ndarray, "points 3"]
    errors: Float[np.ndarray, " points"]  # The mean reprojection error of each, in pixels.
    observations: Observations  # In the order of their points.
