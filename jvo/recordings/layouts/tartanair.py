"""TartanAir 1 and 2: rendered stereo with depth, and poses in NED axes."""

import dataclasses
from typing import NamedTuple

import numpy as np

from jvo.errors import UserError
from jvo.recordings.calibration.rig import Rig, make_camera
from jvo.recordings.folders import Folder, check_paired, list_frames
from jvo.recordings.images import DEPTH_SUFFIXES, IMAGE_SUFFIXES, ImageFiles
from jvo.recordings.sidecars import rig_in, truth_by_frame
from jvo.recordings.source import Choices, Source
from jvo.trajectory import read_trajectory

_BASELINE = 0.25
_SKY_METRES = 5000.0  # The sky is a dome some ten kilometres away.


class _Edition(NamedTuple):
    name: str
    left: str
    right: str | None
    height: int


_EDITIONS = [
    _Edition("TartanAir 1", "left", "right", 480),
    _Edition("TartanAir 2", "lcam_front", "rcam_front", 640),
    # The cameras that look elsewhere do not all have their partner on their right.
    *(
        _Edition("TartanAir 2", f"lcam_{way}", None, 640)
        for way in ("left", "right", "back", "top", "bottom")
    ),
]


@dataclasses.dataclass(frozen=True)
class _Depths(ImageFiles):
    def read(self, index: int, *, grey: bool = False) -> np.ndarray | None:
        stored = super().read(index)
        if stored is not None and stored.shape[2] == 4:  # A float's four bytes, written by OpenCV as BGRA.
            stored = np.ascontiguousarray(stored[..., [2, 1, 0, 3]]).view("<f4")
        if stored is None or stored.dtype.kind != "f":
            raise UserError(f"{self.name(index)}: does not hold TartanAir's float depth. Restore the file.")
        return np.where(stored < _SKY_METRES, stored, 0)


def recognises(folder: Folder) -> bool:
    return _edition(folder) is not None


def read(folder: Folder, choices: Choices) -> Source:
    edition = _edition(folder)
    assert edition is not None
    left = folder.require(f"image_{edition.left}", "the images")
    names = list_frames(left, IMAGE_SUFFIXES)
    stamps = np.arange(float(len(names)))
    depths = rights = None
    if depth := folder.find(f"depth_{edition.left}"):
        depths = _Depths(depth, list_frames(depth, DEPTH_SUFFIXES))
        check_paired(left, names, depth, depths.names)
    if right := folder.find(f"image_{edition.right}"):
        rights = ImageFiles(right, list_frames(right, IMAGE_SUFFIXES))
        check_paired(left, names, right, rights.names)
    truth, notes = None, ()
    if poses := folder.find(f"pose_{edition.left}.txt"):
        truth, notes = truth_by_frame(poses, read_trajectory(poses, format="tartanair"), stamps, names)
    origin = f"{edition.name}'s published calibration"
    camera = make_camera(origin, (320, 320, 320, edition.height / 2), size=(640, edition.height))
    return Source(
        path=folder.path,
        layout=edition.name,
        stamps=stamps,
        timed=False,
        images=ImageFiles(left, names),
        depths=depths,
        rights=rights,
        read_rig=lambda: rig_in(folder)() or Rig(origin=origin, left=camera).with_baseline(_BASELINE),
        truth=truth,
        notes=notes,
    )


def _edition(folder: Folder) -> _Edition | None:
    return next((edition for edition in _EDITIONS if folder.find(f"image_{edition.left}")), None)
