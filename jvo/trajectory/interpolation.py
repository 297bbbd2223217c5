"""A trajectory's poses at other times than its own."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from jvo.errors import UserError
from jvo.geometry.host import blend_poses
from jvo.trajectory.association import nearest
from jvo.trajectory.poses import Trajectory

if TYPE_CHECKING:
    from jaxtyping import Bool, Float

_SAME_TIME_SECONDS = 1e-6  # Files round to this, and float64 holds a date to a quarter of it.


def interpolate(
    trajectory: Trajectory, stamps: Float[np.ndarray, " m"], max_gap: float
) -> tuple[Float[np.ndarray, "m 4 4"], Bool[np.ndarray, " m"]]:
    """The poses at `stamps`, and which are valid. The others are the identity.

    Nothing is extrapolated, and no gap of more than `max_gap` seconds between two poses is bridged.
    """
    if trajectory.stamps is None:
        raise UserError("a trajectory with no times cannot be interpolated.")
    if not trajectory.has_rotations:
        raise UserError("the trajectory has positions only. Give one with rotations too.")
    stamps = np.asarray(stamps, dtype=np.float64)
    T = np.tile(np.eye(4), (len(stamps), 1, 1))
    if len(trajectory) == 0:
        return T, np.zeros(len(stamps), bool)
    order = np.argsort(trajectory.stamps, kind="stable")
    known = trajectory.stamps[order]
    closest = nearest(known, stamps)
    exact = np.abs(known[closest] - stamps) <= _SAME_TIME_SECONDS
    T[exact] = trajectory.T_world_camera[order[closest[exact]]]

    after = np.minimum(np.searchsorted(known, stamps), len(known) - 1)
    gap = known[after] - known[after - 1]
    between = ~exact & (known[0] < stamps) & (stamps < known[-1]) & (gap <= max_gap + _SAME_TIME_SECONDS)
    after = after[between]
    T_before, T_after = (trajectory.T_world_camera[order[rows]] for rows in (after - 1, after))
    T[between] = blend_poses(T_before, T_after, (stamps[between] - known[after - 1]) / gap[between])
    return T, exact | between
