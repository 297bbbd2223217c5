"""A path of any length in bounded memory, and a window in which it is redrawn as it grows."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Self

import numpy as np

from jvo.errors import UserError, import_extra
from jvo.trajectory import Trajectory

MAX_POSES = 2048


class GrowingPath:
    """Keeps every pose at first, then every second, every fourth and so on, and always the latest."""

    def __init__(self) -> None:
        self.frames = 0
        self._stride, self._kept, self._latest = 1, np.zeros((0, 4, 4)), np.zeros((0, 4, 4))

    def extend(self, poses: Trajectory) -> None:
        T_world_camera = poses.T_world_camera
        self._kept = np.concatenate([self._kept, T_world_camera[-self.frames % self._stride :: self._stride]])
        self.frames, self._latest = self.frames + len(poses), T_world_camera[-1:]
        while len(self._kept) >= MAX_POSES:
            self._stride, self._kept = 2 * self._stride, self._kept[::2]

    def outline(self) -> Trajectory:
        is_kept = (self.frames - 1) % self._stride == 0
        return Trajectory(self._kept if is_kept else np.concatenate([self._kept, self._latest]))


class Viewer:
    """Draws in a window of Rerun's or, with no display, into `file`, which `rerun FILE` opens."""

    def __init__(self, file: Path, note: Callable[[str], None]) -> None:
        self._rerun = import_extra("rerun", "rerun")
        self._stream = self._rerun.RecordingStream("jvo")
        if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
            note(f"there is no display, so the path is drawn into {file}. Open it with: rerun FILE")
            self._stream.save(file)
        else:
            # Rerun looks for its viewer on PATH, which lacks it when the environment is not activated.
            os.environ["PATH"] = os.pathsep.join(
                [os.environ.get("PATH", ""), str(Path(sys.executable).parent)]
            )
            try:
                self._stream.spawn()
            except RuntimeError as error:
                raise UserError(f"Rerun's viewer did not start ({error}). Leave out --show.") from error
        self._stream.log("/", self._rerun.ViewCoordinates.RDF, static=True)  # Right, down, forward.

    def draw(self, path: GrowingPath) -> None:
        positions = path.outline().positions
        self._stream.set_time("frame", sequence=path.frames - 1)
        self._stream.log("path", self._rerun.LineStrips3D([positions]))
        self._stream.log("camera", self._rerun.Points3D(positions[-1:], radii=-5.0))  # In screen points.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stream.disconnect()
