"""A car's drive between buildings. The street is a `Room` so large that its walls and ceiling are the sky."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from jvo.geometry.host import make_pose
from jvo.recordings.rendered.room import Room

CAMERA_HEIGHT = 1.65  # As on KITTI's car. Being fixed, it is what lets one camera tell the scale.
_SPEEDS = (0.1, 1.5)  # Metres in each frame.
_FASTEST_TURN = np.radians(4.0)  # In each frame.
_TIGHTEST_RADIUS = 8.0
_FRAMES_FOR_A_BUILDING = 5
_FRAMES_BEYOND = 40  # The street goes on past the last frame, so that there is something ahead.
_HALF_ROAD = 3.0


def make_street(seed: int | Sequence[int], frames: int) -> tuple[Room, Float[np.ndarray, "frames 4 4"]]:
    """A random street, and `T_world_camera` along it: with changes of speed, turns and a little sway."""
    rng = np.random.default_rng(seed)
    count = frames + _FRAMES_BEYOND
    speeds = _wander(rng, count, 25, rng.uniform(*_SPEEDS, count))
    turns = _wander(rng, count, 15, rng.uniform(-1, 1, count) * (rng.random(count) < 0.6))
    headings = np.cumsum(turns * np.minimum(_FASTEST_TURN, speeds / _TIGHTEST_RADIUS))
    plan = np.cumsum(speeds[:, None] * np.stack([np.sin(headings), np.cos(headings)], axis=1), axis=0)
    pitch, roll, bounce = (_wander(rng, count, 6, rng.normal(0, std, count)) for std in (0.006, 0.006, 0.01))
    R = Rotation.from_euler("YXZ", np.stack([headings, pitch, roll], axis=1)).as_matrix()
    T_world_camera = make_pose(R, np.stack([plan[:, 0], bounce, plan[:, 1]], axis=1))
    return _build_along(rng, plan, headings), T_world_camera[:frames]


def _wander(
    rng: np.random.Generator, count: int, frames_apart: int, levels: Float[np.ndarray, " count"]
) -> Float[np.ndarray, " count"]:
    """A signal that moves linearly from each level to the next."""
    times = np.cumsum(rng.uniform(0.5, 1.5, count)) * frames_apart
    return np.interp(np.arange(count), times - times[0], levels)


def _build_along(
    rng: np.random.Generator, plan: Float[np.ndarray, "n 2"], headings: Float[np.ndarray, " n"]
) -> Room:
    """The number of boxes depends on the drive's frames alone, so all streets share one compilation."""
    count = len(plan) // _FRAMES_FOR_A_BUILDING
    driven = np.cumsum(np.linalg.norm(np.diff(plan, axis=0, prepend=plan[:1]), axis=1))
    places = np.searchsorted(driven, (np.arange(count) + rng.random(count)) / count * driven[-1])
    half_sizes = rng.uniform((1.5, 1.5, 2.0), (4.0, 7.0, 5.0), (count, 3))
    yaws = headings[places] + rng.normal(0, 0.1, count)
    across, along = np.stack([np.cos(yaws), -np.sin(yaws)], 1), np.stack([np.sin(yaws), np.cos(yaws)], 1)
    aside = (half_sizes[:, 0] + _HALF_ROAD + rng.uniform(1, 6, count)) * (-1) ** np.arange(count)
    middles = plan[places] + aside[:, None] * across

    offsets = plan[:, None] - middles
    beyond = np.abs(np.stack([(offsets * axis).sum(-1) for axis in (across, along)], -1)) - half_sizes[:, ::2]
    in_the_way = (beyond.max(-1) < _HALF_ROAD).any(0)
    heights = np.where(in_the_way, 20.0, CAMERA_HEIGHT - half_sizes[:, 1])  # Those are buried.

    reach = np.abs(plan).max() + 300
    return Room(  # The sky, the ground, and the buildings.
        centres=np.vstack([[0, 0, 0], [0, CAMERA_HEIGHT + 1, 0], np.insert(middles, 1, heights, axis=1)]),
        half_sizes=np.vstack([[reach, 150, reach], [reach + 1, 1, reach + 1], half_sizes]),
        yaws=np.append([0.0, 0.0], yaws),
        colours=rng.uniform(0.35, 0.7, (count + 2, 3)),
        patch_sizes=np.append([150.0, rng.uniform(2.5, 4)], rng.uniform(2, 4, count)),
        texture_seeds=rng.integers(2**32, size=count + 2, dtype=np.uint32),
        contrast=np.asarray(1.0),
    )
