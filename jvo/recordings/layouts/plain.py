"""A folder of images, or a folder with `images/` and perhaps `depth/` and `right/`."""

from pathlib import Path

import numpy as np

from jvo.recordings.folders import Folder, list_frames, list_partners
from jvo.recordings.images import DEPTH_SUFFIXES, IMAGE_SUFFIXES, ImageFiles
from jvo.recordings.kinds import VIDEO_SUFFIXES
from jvo.recordings.sidecars import read_actions, read_depth_scale, read_frame_times, read_frame_truth, rig_in
from jvo.recordings.source import Choices, Source

IMAGE_FOLDERS = ("images", "left", "rgb", "color")


def recognises(folder: Folder) -> bool:
    pictures = sum(name.lower().endswith(IMAGE_SUFFIXES) for name in folder.names)
    # Beside a video, a picture or two are a mask or a thumbnail.
    fewest = 3 if any(name.lower().endswith(VIDEO_SUFFIXES) for name in folder.names) else 1
    return _image_folder(folder) is not None or pictures >= fewest


def read(folder: Folder, choices: Choices) -> Source:
    left = _image_folder(folder) or folder.path
    names = list_frames(left, IMAGE_SUFFIXES)
    times, actions = folder.find("times.txt"), folder.find("actions.txt")
    stamps = read_frame_times(times, left, names) if times else np.arange(float(len(names)))
    poses = folder.find("groundtruth.txt", "groundtruth.csv")
    truth, notes = read_frame_truth(poses, stamps, names, timed=times is not None)
    return Source(
        path=folder.path,
        layout="folder of images",
        stamps=stamps,
        timed=times is not None,
        images=ImageFiles(left, names),
        depths=list_partners(folder.find("depth"), DEPTH_SUFFIXES, left, names),
        rights=list_partners(folder.find("right"), IMAGE_SUFFIXES, left, names),
        read_rig=rig_in(folder, colour=choices.colour),
        colour_pair=choices.colour,
        depth_scale=read_depth_scale(folder),
        truth=truth,
        actions=read_actions(actions, len(names)) if actions else None,
        notes=notes,
    )


def _image_folder(folder: Folder) -> Path | None:
    return next((path for name in IMAGE_FOLDERS if (path := folder.find(name)) and path.is_dir()), None)
