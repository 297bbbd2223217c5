"""A recording's frames as dense alignment takes them, and a model's path along them after it."""

import itertools
import math
from collections.abc import Iterable, Iterator

import jax
import numpy as np

from jvo.errors import UserError
from jvo.geometry.host import invert, make_pose, nearest_rotation
from jvo.recordings import Recording
from jvo.tracking import refine_motion
from jvo.trajectory import Trajectory

_MOST_PIXELS = 500_000
_align = jax.jit(refine_motion)


def fine_size(recordings: Iterable[Recording]) -> tuple[int, int]:
    """One size at which to refine them all: the smallest one's, shrunk by a whole factor if that is large."""
    width, height = min((recording.size for recording in recordings), key=math.prod)
    factor = math.ceil(math.sqrt(width * height / _MOST_PIXELS))
    return width // factor, height // factor


def check_refinable(recording: Recording, *, metric: bool) -> None:
    """`metric` is whether the model's motions are in metres."""
    if not recording.has_depth:
        raise UserError(f"{recording.path}: refinement needs depth images. Add them, or do not refine.")
    recording.require_camera()
    if not metric:
        raise UserError(
            "this model has learned from monocular labels alone, and refinement needs a guess in metres. "
            "Track with depth and retrain, or do not refine."
        )


def refined_path(recording: Recording, pieces: Iterable[Trajectory]) -> Iterator[Trajectory]:
    """The same pieces of a path with a pose for each frame, where each step is the one that fits better."""
    fine = recording.decoding(grey=True, right=False).resized(*fine_size([recording]))
    intrinsics, frames = fine.require_camera().intrinsics, itertools.pairwise(fine.frames())
    T_world_camera, T_given_previous = np.eye(4), None
    for piece in pieces:
        poses = []
        for T_given_camera in piece.T_world_camera:
            if T_given_previous is not None:
                pair, step = next(frames), invert(T_given_previous) @ T_given_camera
                greys, depths = (
                    np.array(x) for x in zip(*((f.image[..., 0], f.depth) for f in pair), strict=True)
                )
                T, misfit, guess_misfit = jax.device_get(_align(intrinsics, greys, depths, step))
                if misfit < guess_misfit:
                    step = make_pose(nearest_rotation(T[:3, :3].astype(np.float64)), T[:3, 3])
                T_world_camera = T_world_camera @ step
            poses.append(T_world_camera)
            T_given_previous = T_given_camera
        yield Trajectory(np.stack(poses), piece.stamps)
