"""The user's photographs and video frames, as textures for training and for validation."""

import math
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import UInt8

from jvo.errors import UserError
from jvo.recordings import open_recording
from jvo.recordings.media.photos import find_photos, read_photo

Picture = UInt8[np.ndarray, "height width"]

# Together these bound the memory, at 256 MB for up to 200 recordings.
_PICTURES, _LONGEST_SIDE = 400, 800
_HELD_OUT = 0.15  # From the end of each recording, since neighbouring frames are nearly the same.


def read_pictures(recordings: Sequence[Path]) -> dict[str, list[list[Picture]]]:
    """For each split, the grey pictures that each recording gives to it."""
    splits: dict[str, list[list[Picture]]] = {"train": [], "val": []}
    for path in recordings:
        pictures = _read(path, most=max(2, _PICTURES // len(recordings)))
        if len(pictures) < 2:
            raise UserError(
                f"{path}: has one picture, but validation needs another. "
                "In task.recordings, name a video or a folder of two or more."
            )
        held_out = math.ceil(_HELD_OUT * len(pictures))
        splits["train"].append(pictures[:-held_out])
        splits["val"].append(pictures[-held_out:])
    return splits


def _read(path: Path, most: int) -> list[Picture]:
    """At even steps through a folder or a video."""
    if path.is_dir():  # Unlike a recording's frames, photographs may differ in size.
        files = find_photos([path])
        return [_shrunk(read_photo(file, channels=1)) for file in files[:: math.ceil(len(files) / most)]]
    video = open_recording(path).decoding(grey=True, depth=False, right=False)
    return [_shrunk(frame.image) for frame in video.select(stride=math.ceil(len(video) / most)).frames()]


def _shrunk(image: UInt8[np.ndarray, "height width 1"]) -> Picture:
    scale = min(1, _LONGEST_SIDE / max(image.shape))
    height, width = (math.ceil(scale * side) for side in image.shape[:2])
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
