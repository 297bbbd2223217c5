"""A map and its cameras in a 3D view that the reader can turn. The page holds its data and its script."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, UInt8

from jvo.geometry.gravity import T_Z_UP_Y_DOWN, level
from jvo.report import page
from jvo.report.page import Html

_MAX_POINTS, _MAX_POSITIONS, _MAX_CAMERAS = 100_000, 10_000, 60
_CAMERA_SIZE = 0.035  # As a share of the scene's radius.
_CORNERS = np.array([[0, 0, 0], [-0.6, -0.4, 1], [0.6, -0.4, 1], [0.6, 0.4, 1], [-0.6, 0.4, 1]])
_EDGES = [[0, 1], [0, 2], [0, 3], [0, 4], [1, 2], [2, 3], [3, 4], [4, 1]]
_CAPTION = (
    "The landmarks in their colours, the path in blue and some cameras in orange. Red lines join the ends of "
    "each loop. Drag to turn, drag with Shift to move, scroll to zoom, and double-click to start again."
)


class Overview(NamedTuple):
    """A finished map, in its own frame."""

    points: Float[np.ndarray, "points 3"]
    colours: UInt8[np.ndarray, "points 3"]
    positions: Float[np.ndarray, "frames 3"]
    loops: Int[np.ndarray, "loops 2"]  # Rows of those.


def map_view(
    overview: Overview,
    T_world_camera: Float[np.ndarray, "frames 4 4"],
    gravity: Float[np.ndarray, "3"] | None,
) -> Html:
    """Without `gravity`, the cameras are taken to be upright on average."""
    points, colours = _thinned(overview.points, _MAX_POINTS), _thinned(overview.colours, _MAX_POINTS)
    path, poses = _thinned(overview.positions, _MAX_POSITIONS), _thinned(T_world_camera, _MAX_CAMERAS)
    down = poses[:, :3, 1].sum(0) + 1e-6 * poses[0, :3, 1] if gravity is None else gravity
    R_view_world = (T_Z_UP_Y_DOWN @ level(down))[:3, :3]
    extent = np.vstack([path, np.quantile(np.vstack([path, points]), [0.05, 0.95], axis=0)])
    centre, radius = (extent.min(0) + extent.max(0)) / 2, np.linalg.norm(np.ptp(extent, axis=0)) / 2 or 1.0
    corners = poses[:, None, :3, 3] + _CAMERA_SIZE * radius * _CORNERS @ poses[:, :3, :3].mT
    places = {
        "points": points,
        "path": np.stack([path[:-1], path[1:]], axis=1),
        "cameras": corners[:, _EDGES],
        "loops": overview.positions[overview.loops],
    }
    data = {name: ((x - centre) @ R_view_world.T / radius).astype("<f4") for name, x in places.items()}
    data["colours"] = np.pad(colours, ((0, 0), (0, 1)), constant_values=255)
    return page.canvas("map_view.js", data, _CAPTION)


def _thinned(rows: np.ndarray, most: int) -> np.ndarray:
    return rows[:: 1 + len(rows) // most]
