"""Writes a rendered path as a plain recording."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from jax import Array
from jaxtyping import Float

from jvo.errors import UserError, suggest
from jvo.geometry.camera import Camera
from jvo.geometry.host import invert, make_pose
from jvo.recordings.calibration.writing import calibration_text
from jvo.recordings.media.photos import write_image
from jvo.recordings.rendered.raycast import render
from jvo.recordings.rendered.room import Room
from jvo.support.files import make_output_folder, write_atomically
from jvo.trajectory import Trajectory, write_trajectory

_MODES = ("mono", "stereo", "rgbd")
_TEXT_FILES = ("calib.yaml", "times.txt", "groundtruth.txt", "actions.txt")


def write_recording(
    folder: str | os.PathLike[str],
    room: Room,
    T_world_camera: Float[np.ndarray, "n 4 4"],
    camera: Camera,
    *,
    mode: Literal["mono", "stereo", "rgbd"] = "rgbd",
    baseline: float = 0.12,
    rate_hz: float = 10.0,
    actions: Sequence[int] | None = None,
) -> Path:
    """Renders each pose, with no noise, into a folder that every command opens with no flags."""
    folder = Path(folder)
    if mode not in _MODES:
        raise UserError(f"there is no mode '{mode}'. {suggest(mode, _MODES)}")
    T_left_right = make_pose(np.eye(3), np.array([baseline, 0.0, 0.0]))
    second = (camera, invert(T_left_right)) if mode == "stereo" else None
    calibration = calibration_text(camera, second)
    make_output_folder(folder, ["images", "depth", "right", *_TEXT_FILES])
    for name in {"mono": ["images"], "stereo": ["images", "right"], "rgbd": ["images", "depth"]}[mode]:
        (folder / name).mkdir()
    rays = camera.rays().astype(np.float32)
    for index, pose in enumerate(T_world_camera):
        colour, depth = render(room, pose, rays)
        _write_png(folder / "images" / f"{index:06d}.png", colour)
        if mode == "stereo":
            _write_png(folder / "right" / f"{index:06d}.png", render(room, pose @ T_left_right, rays)[0])
        if mode == "rgbd":
            np.save(folder / "depth" / f"{index:06d}.npy", np.asarray(depth))
    stamps = np.arange(len(T_world_camera)) / rate_hz
    write_atomically(folder / "calib.yaml", calibration)
    write_atomically(folder / "times.txt", "".join(f"{stamp:.9f}\n" for stamp in stamps))
    write_trajectory(folder / "groundtruth.txt", Trajectory(np.asarray(T_world_camera), stamps))
    if actions is not None:
        write_atomically(folder / "actions.txt", "".join(f"{action}\n" for action in actions))
    return folder


def _write_png(path: Path, colour: Float[Array, "height width 3"]) -> None:
    write_image(path, np.rint(255 * np.asarray(colour)).astype(np.uint8))
