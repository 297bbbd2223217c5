"""Cuts a path into sliding windows, and stitches their labels back into poses."""

import collections
from collections.abc import Iterable, Iterator
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from jaxtyping import Float

from jvo.geometry.host import make_pose
from jvo.tasks.sequences.motion import Convention, to_path

_T = TypeVar("_T")


class Subsequence(NamedTuple, Generic[_T]):
    frames: list[_T]
    new: int  # How many of its last frames have no pose yet. The others are context.


def slide(frames: Iterable[_T], size: int, overlap: int) -> Iterator[Subsequence[_T]]:
    """Windows as soon as they fill. The last reaches further back, so that it ends at the last frame."""
    held: collections.deque[_T] = collections.deque(maxlen=size)
    new = -1  # The first frame is the origin.
    for frame in frames:
        held.append(frame)
        new += 1
        if len(held) == size and new >= size - overlap:
            yield Subsequence(list(held), new)
            new = 0
    if new > 0:
        yield Subsequence(list(held), new)


def stitch(
    T_world_latest: Float[np.ndarray, "4 4"],
    labels: Float[np.ndarray, "steps 6"],
    new: int,
    convention: Convention,
) -> Float[np.ndarray, "new 4 4"]:
    """The poses of a window's `new` frames, from all of its labels and the pose of the frame before them."""
    R, t = to_path(labels.astype(np.float64), convention)
    R_latest_first = R[-new - 1].T
    return T_world_latest @ make_pose(R_latest_first @ R[-new:], (t[-new:] - t[-new - 1]) @ R_latest_first.T)
