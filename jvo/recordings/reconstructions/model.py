"""The poses of named images, and their place in a sequence."""

import contextlib
import dataclasses
import functools
import posixpath
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float

from jvo.errors import UserError
from jvo.recordings.folders.listing import in_numeric_order, list_frames
from jvo.recordings.media.images import IMAGE_SUFFIXES
from jvo.support.files import is_file
from jvo.trajectory import Trajectory


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Model:
    kind: str
    file: Path  # That holds the poses.
    calibration: Path
    root: Path  # What the images' names are relative to. It may not exist.
    names: Sequence[str]
    T_world_camera: Float[np.ndarray, "n 4 4"]
    metric: bool
    depth_of: Mapping[str, str] = dataclasses.field(default_factory=dict)  # From an image's name.
    depth_scale: float | None = None
    id_of: Mapping[str, int] = dataclasses.field(default_factory=dict)  # COLMAP's, from an image's name.

    def __post_init__(self) -> None:
        if not self.names or len(set(self.names)) < len(self.names):
            fault = "gives an image two poses" if self.names else "has no poses"
            raise UserError(f"{self.file}: {fault}. Export the model again.")

    @functools.cached_property
    def has_images(self) -> bool:
        return any(is_file(self.root / name) for name in self.names)

    @functools.cached_property
    def sequence(self) -> list[str]:
        """The frames in order. If they are one series in one folder, those that were not registered too."""
        folder, *others = {posixpath.dirname(name) for name in self.names}
        if self.has_images and not others:
            with contextlib.suppress(UserError):
                listed = [
                    posixpath.join(folder, name) for name in list_frames(self.root / folder, IMAGE_SUFFIXES)
                ]
                return in_numeric_order({*listed, *(n for n in self.names if is_file(self.root / n))})
        return in_numeric_order(self.names)

    def trajectory(self, stamps: Float[np.ndarray, " frames"] | None) -> Trajectory:
        """`stamps` are those of `sequence`, whose frames without a pose count as skipped."""
        row_of = {name: row for row, name in enumerate(self.names)}
        rows = np.array([row_of.get(name, -1) for name in self.sequence])
        posed = rows >= 0
        notes = [f"{self.kind} ({self.file}), with poses for {posed.sum()} of {len(rows)} images"]
        if absent := sorted(set(self.names) - set(self.sequence)):
            notes.append(f"{len(absent)} of its images are missing, such as {self.root / absent[0]}")
        return Trajectory(
            self.T_world_camera[rows[posed]],
            None if stamps is None else stamps[posed],
            notes=(*notes, *["no metric scale"] * (not self.metric)),
            skipped=tuple(np.flatnonzero(~posed).tolist()),
            metric=self.metric,
        )


def plain_name(name: str) -> str:
    """One spelling for a relative path, from any system."""
    return posixpath.normpath(name.replace("\\", "/"))
