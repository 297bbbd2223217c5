"""The start of a run, of a recording or a live source: the earlier map, and the tracker with its mapper."""

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from jvo.errors import UserError
from jvo.geometry.camera import Camera
from jvo.mapping.map import Map
from jvo.mapping.storage import load_map
from jvo.slam import results
from jvo.slam.config import SlamConfig
from jvo.tracking.runtime.tracker import Tracker
from jvo.tracking.sensors.rig import Mode
from jvo.trajectory.files.result_folder import read_summary

if TYPE_CHECKING:
    from jvo.slam.system import Slam


class Earlier(NamedTuple):
    """The result of an earlier run, whose map this one is tracked in."""

    map: Map
    metric: bool

    def is_met_by(self, map_: Map) -> bool:
        """Whether any frame of the visit that made `map_` has been located in this map."""
        return bool((map_.keyframes.parts[map_.frames.keyframes] < len(self.map.keyframes.parts)).any())


def open_earlier(folder: Path) -> Earlier:
    if not folder.is_dir():
        raise UserError(f"{folder}: is not a folder. Give --map the --out folder of an earlier `jvo track`.")
    map_ = load_map(folder)
    if (summary := read_summary(folder / results.SUMMARY)) is None:
        return Earlier(map_, bool(map_.keyframes.metric[:1].any()))
    return Earlier(map_, summary["metric_scale"])  # It also knows of metres that came from a prior.


def start(
    stack: contextlib.ExitStack,
    camera: Camera,
    mode: Mode,
    config: SlamConfig,
    loops: bool,
    earlier: Earlier | None,
    options: Mapping[str, Any],
) -> "tuple[Tracker, Slam | None]":
    """`options` are the tracker's keywords. Without `loops` there is no mapper."""
    if not loops:
        return Tracker(camera, mode, config=config.for_tracker(), **options), None
    from jvo.slam.system import Slam  # Odometry alone starts without SciPy's sparse matrices.

    slam = stack.enter_context(Slam(camera, mode, earlier=earlier and earlier.map, config=config, **options))
    return slam.tracker, slam
