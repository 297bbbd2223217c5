"""What every source gives: scenes whose frames can be read, and a table of pairs of them."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Float32, Int, UInt8

from jvo.data.tfds.records import Record
from jvo.geometry.camera import Camera
from jvo.geometry.host import invert
from jvo.labels.units import METRES
from jvo.recordings import Recording
from jvo.recordings.rendered.robot import ACTIONS, FORWARD, LEFT, RIGHT
from jvo.tasks.pairs.config import SplitConfig


class Shot(NamedTuple):
    colour: UInt8[np.ndarray, "height width channels"]  # Three channels, or none if colour is not an input.
    depth: Float32[np.ndarray, "height width"] | None


class Scene(NamedTuple):
    """Frames of one camera. A scene lies wholly in one split."""

    name: str
    camera: Camera | None
    has: frozenset[str]  # Of the optional inputs.
    shot: Callable[[int], Shot]
    unit: int = METRES  # Of its labels.
    fine: Recording | None = None  # Its frames as refinement takes them, if those are larger.
    record: Callable[[int], Record] | None = None  # That holds a frame, in a prepared data set.


class Pairs(NamedTuple):
    scene: Int[np.ndarray, " n"]
    source: Int[np.ndarray, " n"]
    target: Int[np.ndarray, " n"]
    action: Int[np.ndarray, "n 3"]  # How often each action was taken between the two frames.
    collision: Bool[np.ndarray, " n"]
    T_source_target: Float32[np.ndarray, "n 4 4"]

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(*(column[rows] for column in self))


class Split(NamedTuple):
    scenes: Sequence[Scene]
    pairs: Pairs
    has_paths: bool  # Whether its pairs join up into trajectories.
    notes: Sequence[str] = ()

    @property
    def units(self) -> Int[np.ndarray, " n"]:
        """Of each pair's label."""
        return np.array([scene.unit for scene in self.scenes], np.int32)[self.pairs.scene]


def join(parts: Iterable[Pairs]) -> Pairs:
    frames, actions = np.zeros(0, np.int32), np.zeros((0, ACTIONS), np.int16)
    empty = Pairs(frames, frames, frames, actions, np.zeros(0, bool), np.zeros((0, 4, 4), np.float32))
    columns = zip(empty, *parts, strict=True)
    return Pairs(*(np.concatenate(column, dtype=column[0].dtype) for column in columns))


def pairs_along(
    scene: int,
    T_world_camera: Float[np.ndarray, "n 4 4"],
    gaps: Iterable[int],
    *,
    stretch: Int[np.ndarray, " n"] | None = None,  # As in a `Part`.
    actions: Int[np.ndarray, " n-1"] | None = None,
    collisions: Bool[np.ndarray, " n-1"] | None = None,
) -> Pairs:
    """Every two frames of a path that lie one of `gaps` apart, by gap and then by frame."""
    count = len(T_world_camera)
    stretch = np.zeros(count, int) if stretch is None else stretch
    steps = np.zeros((count, ACTIONS + 1), int)  # A column for each action, and one for collisions.
    if actions is not None:
        steps[np.arange(1, count), actions] = 1
    if collisions is not None:
        steps[1:, ACTIONS] = collisions
    totals, parts = steps.cumsum(0), []
    for gap in sorted(gaps):
        source = np.flatnonzero((stretch[:-gap] == stretch[gap:]) & (stretch[gap:] >= 0))
        target, between = source + gap, totals[source + gap] - totals[source]
        T = invert(T_world_camera[source]) @ T_world_camera[target]
        parts.append(
            Pairs(np.full_like(source, scene), source, target, between[:, :-1], between[:, -1] > 0, T)
        )
    return join(parts)


def select(split: Split, config: SplitConfig, seed: int) -> Split:
    """Filters by action, adds the swapped turns, and cuts to a uniform sample, in that order."""
    pairs = split.pairs
    skipped = [config.skip_forward, config.skip_left, config.skip_right]
    rows = np.flatnonzero(~pairs.action[:, skipped].any(1))
    swappable = (
        config.swap_turns
        & (pairs.action[rows, FORWARD] == 0)
        & (config.swap_collided | ~pairs.collision[rows])
    )
    rows = rows.repeat(1 + swappable)
    swapped = np.diff(rows, prepend=-1) == 0
    if config.limit is not None and config.limit < len(rows):
        kept = np.sort(np.random.default_rng(seed).choice(len(rows), config.limit, replace=False))
        rows, swapped = rows[kept], swapped[kept]
    if len(rows) == len(pairs.scene) and not swapped.any():
        return split
    pairs = pairs.take(rows)
    pairs.source[swapped], pairs.target[swapped] = pairs.target[swapped], pairs.source[swapped]
    pairs.action[swapped] = pairs.action[swapped][:, [FORWARD, RIGHT, LEFT]]
    for part in np.array_split(
        np.flatnonzero(swapped), 16
    ):  # In parts, since inverting takes float64 copies.
        pairs.T_source_target[part] = invert(pairs.T_source_target[part])
    return split._replace(pairs=pairs, has_paths=False)


def chains(pairs: Pairs) -> list[Int[np.ndarray, " steps"]]:
    """The rows of each unbroken path, in steps of the smallest gap."""
    gaps = pairs.target - pairs.source
    rows = np.flatnonzero((gaps == gaps.min()) & (pairs.source % gaps.min() == 0))
    joined = [
        pairs.scene[a] == pairs.scene[b] and pairs.target[a] == pairs.source[b]
        for a, b in itertools.pairwise(rows)
    ]
    return [chain for chain in np.split(rows, np.flatnonzero(np.logical_not(joined)) + 1) if len(chain)]
