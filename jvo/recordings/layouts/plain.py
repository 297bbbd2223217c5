"""A folder of images, or a folder with `images/` and perhaps `depth/` and `right/`."""

from pathlib import Path

import numpy as np

from jvo.recordings.folders import Folder, check_paired, list_frames
from jvo.recordings.images import DEPTH_SUFFIXES, IMAGE_SUFFIXES, ImageFiles
from jvo.recordings.sidecars import read_actions, read_depth_scale, read_frame_times, rig_in, truth_by_frame
from jvo.recordings.source import Choices, Source
from jvo.trajectory import Trajectory, read_trajectory

IMAGE_FOLDERS = ("images", "left", "rgb", "color")


def recognises(folder: Folder) -> bool:
    return _image_folder(folder) is not None or any(n.lower().endswith(IMAGE_SUFFIXES) for n in folder.names)


def read(folder: Folder, choices: Choices) -> Source:
    left = _image_folder(folder) or folder.path
    names = list_frames(left, IMAGE_SUFFIXES)
    times, actions = folder.find("times.txt"), folder.find("actions.txt")
    stamps = read_frame_times(times, left, names) if times else np.arange(float(len(names)))
    truth, notes = None, ()
    if poses := folder.find("groundtruth.txt", "groundtruth.csv"):
        truth, notes = _read_truth(poses, stamps, names, timed=times is not None)
    return Source(
        path=folder.path,
        layout="folder of images",
        stamps=stamps,
        timed=times is not None,
        images=ImageFiles(left, names),
        depths=_companion(folder.find("depth"), DEPTH_SUFFIXES, left, names),
        rights=_companion(folder.find("right"), IMAGE_SUFFIXES, left, names),
        read_rig=rig_in(folder, colour=choices.colour),
        colour_pair=choices.colour,
        depth_scale=read_depth_scale(folder),
        truth=truth,
        actions=read_actions(actions, len(names)) if actions else None,
        notes=notes,
    )


def _image_folder(folder: Folder) -> Path | None:
    return next((path for name in IMAGE_FOLDERS if (path := folder.find(name)) and path.is_dir()), None)


def _companion(
    path: Path | None, suffixes: tuple[str, ...], left: Path, names: list[str]
) -> ImageFiles | None:
    if path is None:
        return None
    own_names = list_frames(path, suffixes)
    check_paired(left, names, path, own_names)
    return ImageFiles(path, own_names)


def _read_truth(
    path: Path, stamps: np.ndarray, names: list[str], *, timed: bool
) -> tuple[Trajectory | None, tuple[str, ...]]:
    truth = read_trajectory(path)
    if truth.stamps is None:
        return truth_by_frame(path, truth, stamps, names)
    if timed or np.isin(truth.stamps, stamps).all():
        return truth, ()
    if len(truth) == len(stamps):
        note = f"there is no times.txt, so the poses in {path} are matched to the frames row by row."
        return Trajectory(truth.T_world_camera, stamps, notes=truth.notes), (note,)
    if np.array_equal(truth.stamps, truth.stamps.round()) and np.isin(truth.stamps, stamps).any():
        return truth, ()
    return None, (f"{path} is left out: it has times, and the images have none. Add times.txt.",)
