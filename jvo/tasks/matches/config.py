"""The keys under `task` for matches. docs/learned-matches.md describes each."""

import dataclasses
from pathlib import Path
from typing import Annotated

from annotated_types import Interval

from jvo.config.plugins import ImportPath
from jvo.config.schema import Index, NonNegative, Positive, Share

_Windows = Annotated[int, Interval(ge=1, le=1_000_000)]
_Side = Annotated[int, Interval(ge=64, le=1024)]


@dataclasses.dataclass(frozen=True, kw_only=True)
class LossConfig:
    function: ImportPath | None = None  # The user's own, in place of the logarithm of each frame's error.
    match_weight: NonNegative = 0.0  # Of the matches' negative log-likelihood under the true poses.


@dataclasses.dataclass(frozen=True, kw_only=True)
class MatchesConfig:
    recordings: tuple[Path, ...] = ()  # Videos and folders of photographs. With none, every window is a room.
    photographed: Share = 0.6  # The share of windows that show them.
    train_windows: _Windows = 600
    val_windows: _Windows = 96
    scene_seed: Index = 0  # Apart from the run's seed, so that runs can be compared on the same scenes.
    size: tuple[_Side, _Side] = (224, 168)  # Width and height.
    frames: Annotated[int, Interval(ge=2, le=10)] = 4
    points: Annotated[int, Interval(ge=16, le=128)] = 128
    blurred: Share = 0.5
    flickering: Share = 0.5
    moving_objects: Share = 0.3
    width: Annotated[int, Interval(ge=1, le=256)] = 32
    iterations: Annotated[int, Interval(ge=1, le=20)] = 3
    loss: LossConfig = LossConfig()
    window_clip: Positive = 3.0  # The largest norm of one window's gradient.
    cache_megabytes: Index = 1024
