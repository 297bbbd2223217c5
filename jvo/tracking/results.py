"""The files of a tracking run, written as the results come."""

import contextlib
from pathlib import Path
from typing import BinaryIO

import numpy as np
from jaxtyping import Float

from jvo.tracking.estimate import Estimate, Status
from jvo.trajectory import Trajectory
from jvo.trajectory.formats import tum_rows

TRAJECTORY, FRAMES, MAP = "trajectory.txt", "frames.csv", "map.ply"
SUMMARY, REPORT = "summary.json", "report.html"
FILES = (TRAJECTORY, FRAMES, MAP, SUMMARY, REPORT)
FORMAT_VERSION = 1

_COLUMNS = [
    "frame",
    "stamp",
    "state",
    "inliers",
    "keyframe",
    *(f"cov_{i}{j}" for i in range(6) for j in range(6)),
]


class Results(contextlib.ExitStack):
    """Appends frames and landmarks to a folder's files, and keeps the few numbers that the report needs.

    A file is created by its first row, so a run that fails at once leaves nothing in the way of the next.
    Frames are named by `numbers`, their places in the whole recording.
    """

    def __init__(
        self, folder: Path, numbers: range, stamps: Float[np.ndarray, " frames"], *, metric: bool
    ) -> None:
        super().__init__()
        self._folder, self.numbers, self._stamps, self._metric = folder, numbers, stamps, metric
        self.restarts: list[int] = []  # The first frame of each map but the first.
        self._files: dict[str, BinaryIO] = {}
        self.count = self.keyframes = self.landmarks = 0
        self.T_world_camera = np.zeros((len(stamps), 4, 4))
        self.statuses, self.inliers = np.zeros((2, len(stamps)), int)
        self.deviations = np.zeros((len(stamps), 2))  # Of each motion's translation and rotation.

    def add_frame(self, estimate: Estimate) -> None:
        frame, stamps = estimate.frame, self._stamps[estimate.frame, None]
        pose_row = tum_rows(stamps, estimate.T_world_camera[None])
        cells = [
            self.numbers[frame],
            pose_row.split()[0],
            estimate.status.name.lower(),
            estimate.inliers,
            int(estimate.is_keyframe),
        ]
        row = ",".join(
            [*map(str, cells), *(f"{value:.8g}" for value in estimate.covariance.ravel().tolist())]
        )
        self._file(TRAJECTORY).write(pose_row.encode())
        self._file(FRAMES, ",".join(_COLUMNS) + "\n").write(f"{row}\n".encode())
        self.T_world_camera[frame], self.statuses[frame] = estimate.T_world_camera, estimate.status
        self.inliers[frame] = estimate.inliers
        self.deviations[frame] = np.sqrt(np.diag(estimate.covariance).reshape(2, 3).sum(axis=1))
        if estimate.map_number > len(self.restarts):
            self.restarts.append(self.numbers[frame])
        self.count, self.keyframes = frame + 1, self.keyframes + estimate.is_keyframe

    def add_landmarks(self, points_world: Float[np.ndarray, "points 3"]) -> None:
        file = self._file(MAP, self._ply_header())
        file.write(points_world.astype("<f4").tobytes())
        self.landmarks += len(points_world)
        file.seek(0)  # The count has a fixed width, so the file is complete after every batch.
        file.write(self._ply_header().encode())
        file.seek(0, 2)

    def trajectory(self) -> Trajectory:
        return Trajectory(self.T_world_camera[: self.count], self._stamps[: self.count])

    def gaps(self) -> list[tuple[int, int]]:
        """The first and the last frame of each stretch of lost ones."""
        lost = self.statuses[: self.count] == Status.LOST
        edges = np.flatnonzero(np.diff(lost, prepend=False, append=False)).tolist()
        return [
            (self.numbers[first], self.numbers[stop - 1])
            for first, stop in zip(edges[::2], edges[1::2], strict=True)
        ]

    def _file(self, name: str, header: str = "") -> BinaryIO:
        if name not in self._files:
            self._files[name] = self.enter_context((self._folder / name).open("xb", buffering=0))
            self._files[name].write(header.encode())
        return self._files[name]

    def _ply_header(self) -> str:
        unit = "metres" if self._metric else "the trajectory's units, which are not metres"
        properties = "".join(f"property float {axis}\n" for axis in "xyz")
        count = f"element vertex {self.landmarks:010d}\n"
        return f"ply\nformat binary_little_endian 1.0\ncomment in {unit}\n{count}{properties}end_header\n"
