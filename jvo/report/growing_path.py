"""A path of any length in bounded memory, and the window of `--show`, in which it is redrawn as it grows."""

import functools
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import numpy as np
from jaxtyping import Float, Int, UInt8

from jvo.errors import UserError, import_extra
from jvo.geometry.camera import Camera
from jvo.trajectory import Trajectory

MAX_POSES = 2048
DRAWING = "path.rrd"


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
    """Draws in a window of Rerun's or, with no display, into `file`, which `rerun FILE` opens.

    Neither exists before the first drawing, so a run that is refused leaves nothing behind.
    """

    def __init__(self, file: Path, note: Callable[[str], None]) -> None:
        self._rerun, self._file, self._note = import_extra("rerun", "rerun"), file, note

    @functools.cached_property
    def _stream(self) -> Any:
        stream = self._rerun.RecordingStream("jvo")
        if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
            self._note(
                f"there is no display, so the path is drawn into {self._file}. Open it with: rerun FILE"
            )
            stream.save(self._file)
        else:
            # Rerun looks for its viewer on PATH, which lacks it when the environment is not activated.
            os.environ["PATH"] = os.pathsep.join(
                [os.environ.get("PATH", ""), str(Path(sys.executable).parent)]
            )
            try:
                stream.spawn()
            except RuntimeError as error:
                raise UserError(f"Rerun's viewer did not start ({error}). Leave out --show.") from error
        stream.log("/", self._rerun.ViewCoordinates.RDF, static=True)  # Right, down, forward.
        return stream

    def draw(self, path: GrowingPath) -> None:
        """Starts a new moment, to which the other drawings add."""
        positions = path.outline().positions
        self._stream.set_time("frame", sequence=path.frames - 1)
        self._stream.log("path", self._rerun.LineStrips3D([positions]))
        self._stream.log("camera", self._rerun.Points3D(positions[-1:], radii=-5.0))  # In screen points.

    def draw_view(
        self,
        camera: Camera,
        T_world_camera: Float[np.ndarray, "4 4"],
        image: UInt8[np.ndarray, "height width channels"],
        tracks: Float[np.ndarray, "tracks 2 2"],
        state: str,
    ) -> None:
        rerun, log = self._rerun, self._stream.log
        log("view", rerun.Transform3D(translation=T_world_camera[:3, 3], mat3x3=T_world_camera[:3, :3]))
        lens = rerun.Pinhole(image_from_camera=camera.matrix, width=camera.width, height=camera.height)
        log("view/image", lens, rerun.Image(image))
        log("view/image/tracks", rerun.LineStrips2D(tracks, colors=(0, 255, 0)))
        log("inliers", rerun.Scalars(len(tracks)))
        log("state", rerun.TextDocument(state))

    def draw_landmarks(self, points_world: Float[np.ndarray, "points 3"]) -> None:
        self._stream.log("landmarks", self._rerun.Points3D(points_world))

    def draw_map(
        self,
        points: Float[np.ndarray, "points 3"],
        colours: UInt8[np.ndarray, "points 3"],
        positions: Float[np.ndarray, "frames 3"],
        loops: Int[np.ndarray, "loops 2"],
    ) -> None:
        """The finished map and the corrected path, which replace the odometry after the last frame."""
        rerun, log = self._rerun, self._stream.log
        self._stream.set_time("frame", sequence=len(positions))
        for name in "path", "camera", "view/image", "view/image/tracks", "landmarks":
            log(name, rerun.Clear(recursive=False))
        log("map/landmarks", rerun.Points3D(points, colors=colours))
        log("map/path", rerun.LineStrips3D([positions]))
        log("map/loops", rerun.LineStrips3D(list(positions[loops]), colors=(255, 0, 0)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if "_stream" in vars(self):
            self._stream.disconnect()
