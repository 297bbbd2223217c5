"""Frames that stand upright, from the direction of gravity."""

import numpy as np
from jaxtyping import Float

from jvo.geometry.host import make_pose

T_Z_UP_Y_DOWN = make_pose(np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]]), np.zeros(3))


def level(gravity: Float[np.ndarray, "3"]) -> Float[np.ndarray, "4 4"]:
    """`T_level_world`: a turn to the axes of a level camera, so that y points down.

    The heading is that of the world's z axis or, if that is steep, of whichever image axis points away.
    """
    down = gravity / np.linalg.norm(gravity)
    ahead = np.array([0, 0, 1.0]) if abs(down[2]) < 0.9 else np.array([0, -down[2], 0])
    right = np.cross(down, ahead) / np.linalg.norm(np.cross(down, ahead))
    return make_pose(np.array([right, down, np.cross(right, down)]), np.zeros(3))
