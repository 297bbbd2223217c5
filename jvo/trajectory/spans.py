"""The stretches of a path over which relative errors are measured, each as a start row and an end row."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from jvo.trajectory.association import nearest
from jvo.trajectory.poses import step_lengths

if TYPE_CHECKING:
    from jaxtyping import Float, Int

    Spans = tuple[Int[np.ndarray, " m"], Int[np.ndarray, " m"]]


def spans_of_frames(count: int, delta: int, *, overlapping: bool) -> Spans:
    """(0, delta), (delta, 2 delta) and so on, or one from every row."""
    delta = min(delta, count)
    starts = np.arange(0, count - delta, 1 if overlapping else delta)
    return starts, starts + delta


def spans_end_to_end(positions: Float[np.ndarray, "n 3"], delta: float) -> Spans:
    """evo's rule: from row 0, each span ends at the first row that is `delta` or more along the path."""
    marks, travelled = [0], 0.0
    # Summed afresh from each mark, because differences of one long sum round ties another way.
    for row, step in enumerate(step_lengths(positions).tolist(), 1):
        travelled += step
        if travelled >= delta:
            marks.append(row)
            travelled = 0.0
    return np.array(marks[:-1], np.int64), np.array(marks[1:], np.int64)


def spans_from_every_row(progress: Float[np.ndarray, " n"], delta: float, *, tolerance: float) -> Spans:
    """To the row nearest to `delta` further on in distance or time, if within `tolerance * delta` of it."""
    targets = progress[: np.searchsorted(progress, progress[-1] - (1 - 2 * tolerance) * delta)] + delta
    ends = nearest(progress, targets)
    is_close = np.abs(progress[ends] - targets) <= tolerance * delta
    starts = np.flatnonzero(is_close & (ends > np.arange(len(ends))))  # A tiny delta is lost in rounding.
    return starts, ends[starts]


def kitti_spans(distances: Float[np.ndarray, " n"], length: float) -> Spans:
    """The devkit's rule: from every tenth row to the first that is more than `length` further on."""
    starts = np.arange(0, len(distances), 10)
    ends = np.searchsorted(distances, distances[starts] + length, side="right")
    return starts[ends < len(distances)], ends[ends < len(distances)]
