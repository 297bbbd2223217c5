"""7-Scenes: `frame-NNNNNN.color.png`, `.depth.png` and `.pose.txt` side by side."""

import dataclasses
from pathlib import Path

import cv2
import numpy as np

from jvo.errors import UserError
from jvo.recordings.calibration.rig import Rig, make_camera
from jvo.recordings.folders import Folder, check_paired, last_number
from jvo.recordings.images import ImageFiles
from jvo.recordings.source import Choices, Source
from jvo.trajectory import Trajectory
from jvo.trajectory.poses import rigid_poses
from jvo.trajectory.table import read_table

_COLOUR_SUFFIXES = (".color.png", ".color.jpg")
_ORIGIN = "the calibration of 7-Scenes"
_DEPTH_CAMERA = make_camera(_ORIGIN, (585, 585, 320, 240), size=(640, 480))


@dataclasses.dataclass(frozen=True)
class _Registered(ImageFiles):
    def read(self, index: int, *, grey: bool = False) -> np.ndarray | None:
        image = super().read(index, grey=grey)
        assert image is not None
        s = 525 / 585
        M = np.array([[s, 0, 320 * (1 - s)], [0, s, 240 * (1 - s)]])
        return cv2.warpAffine(image, M, (640, 480), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP).reshape(
            image.shape
        )


def recognises(folder: Folder) -> bool:
    return any(name.lower().endswith(_COLOUR_SUFFIXES) for name in folder.names)


def read(folder: Folder, choices: Choices) -> Source:
    names = folder.files(_COLOUR_SUFFIXES)
    numbers = [last_number(name) for name in names]
    if None in numbers or len(set(numbers)) < len(names):
        raise UserError(
            f"{folder.path}: each colour image needs its own number, as in frame-000000.color.png."
        )
    stamps = np.array(numbers, float)
    if depth_names := folder.files((".depth.png",)):
        check_paired(folder.path, names, folder.path, depth_names)
    return Source(
        path=folder.path,
        layout="7-Scenes",
        stamps=stamps,
        timed=False,
        images=_Registered(folder.path, names),
        depths=ImageFiles(folder.path, depth_names) if depth_names else None,
        read_rig=lambda: Rig(origin=_ORIGIN, left=_DEPTH_CAMERA),
        depth_scale=1000.0,
        truth=_read_truth(folder),
    )


def _read_truth(folder: Folder) -> Trajectory | None:
    matrices = {name: _read_matrix(folder.path / name) for name in folder.files((".pose.txt",))}
    names = [
        name for name, matrix in matrices.items() if matrix is not None and last_number(name) is not None
    ]
    if not names:
        return None
    T = rigid_poses(np.array([matrices[name] for name in names]), lambda row: str(folder.path / names[row]))
    return Trajectory(
        T, np.array([last_number(name) for name in names], float), notes=("a pose file a frame",)
    )


def _read_matrix(path: Path) -> np.ndarray | None:
    """None where the reconstruction lost track, and wrote infinities."""
    table = read_table(path)
    if any(word in table.body[0].lower() for word in ("inf", "nan")):
        return None
    matrix = table.numbers(expected="a row of a 4x4 matrix")
    if matrix.shape not in ((3, 4), (4, 4)):
        raise UserError(f"{path}: found {matrix.size} numbers, but expected a 4x4 matrix. Restore the file.")
    return matrix[:3]
