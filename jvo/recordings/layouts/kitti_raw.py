"""KITTI as DeepVO's ports keep it: raw drives in `images/NN/`, and `pose_GT/dataset/poses/NN.txt`."""

from pathlib import Path

import numpy as np

from jvo.errors import UserError
from jvo.recordings.folders import Folder, frame_numbers, list_frames
from jvo.recordings.images import IMAGE_SUFFIXES, ImageFiles
from jvo.recordings.sidecars import rig_in
from jvo.recordings.source import Choices, Source
from jvo.trajectory import Trajectory, read_trajectory

_FIRST_RAW_FRAME = {"08": 1100}  # The other sequences start with their drives.
_RATE_HZ = 10.0


def recognises(folder: Folder) -> bool:
    return _poses(folder).is_file()


def read(folder: Folder, choices: Choices) -> Source:
    """A drive may be whole, or trimmed to the sequence. Nothing is deleted."""
    names, poses = list_frames(folder.path, IMAGE_SUFFIXES), _poses(folder)
    T_world_camera = read_trajectory(poses, format="kitti").T_world_camera
    if (numbers := frame_numbers(names)) is None:
        raise UserError(f"{folder.path}: its images are not numbered. Keep the names of KITTI's raw drives.")
    renumbered = numbers == list(range(len(T_world_camera)))
    first = 0 if renumbered else _FIRST_RAW_FRAME.get(poses.stem, 0)
    name_of = {n - first: name for n, name in zip(numbers, names, strict=True)}
    rows = [row for row in range(len(T_world_camera)) if row in name_of]
    if not rows:
        raise UserError(
            f"{folder.path}: has none of the frames {first} to {first + len(T_world_camera) - 1}, which "
            f"{poses} is for. Check that it holds the right drive."
        )
    if missing := sorted(set(range(rows[0], rows[-1])) - set(rows)):
        raise UserError(f"{folder.path}: frame {first + missing[0]} is missing. Restore it.")
    stamps, unused = np.array(rows) / _RATE_HZ, len(names) - len(rows)
    return Source(
        path=folder.path,
        layout="KITTI raw drive",
        stamps=stamps,
        images=ImageFiles(folder.path, [name_of[row] for row in rows]),
        read_rig=rig_in(folder, colour=True),
        colour_pair=True,
        truth=Trajectory(T_world_camera[rows], stamps),
        notes=(f"{unused} frames of the drive lie outside the sequence, and are left out.",) * bool(unused),
    )


def _poses(folder: Folder) -> Path:
    path = folder.path.absolute()
    return path.parent.parent / "pose_GT" / "dataset" / "poses" / f"{path.name}.txt"
