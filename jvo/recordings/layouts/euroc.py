"""EuRoC's ASL layout, which TUM-VI and others share: `mav0/cam0` and `mav0/cam1`, and a body's poses."""

from pathlib import Path

import numpy as np

from jvo.recordings.calibration.reading import read_rig
from jvo.recordings.folders import Folder
from jvo.recordings.images import ImageFiles
from jvo.recordings.pairing import match_right
from jvo.recordings.sidecars import read_listing
from jvo.recordings.source import Choices, Source
from jvo.trajectory import Trajectory, read_trajectory


def recognises(folder: Folder) -> bool:
    return any((folder.path / inner / "cam0" / "data").is_dir() for inner in ("mav0", ""))


def read(folder: Folder, choices: Choices) -> Source:
    root = folder.path / "mav0" if (folder.path / "mav0").is_dir() else folder.path
    cameras = [root / name for name in ("cam0", "cam1") if (root / name).is_dir()]
    stamps, names = _read_camera(cameras[0])
    rights = None
    notes: tuple[str, ...] = ()
    if len(cameras) == 2:
        right_stamps, right_names = _read_camera(cameras[1])
        closest, notes = match_right(str(cameras[1]), stamps, right_stamps)
        kept = np.flatnonzero(closest >= 0)
        stamps, names = stamps[kept], [names[index] for index in kept]
        rights = ImageFiles(cameras[1] / "data", [right_names[index] for index in closest[kept]])
    sensors = [camera / "sensor.yaml" for camera in cameras]
    truth, truth_notes = _read_truth(root, sensors[0])
    return Source(
        path=folder.path,
        layout="EuRoC ASL",
        stamps=stamps,
        images=ImageFiles(cameras[0] / "data", names),
        rights=rights,
        read_rig=lambda: read_rig(sensors) if any(map(Path.exists, sensors)) else None,
        truth=truth,
        notes=notes + truth_notes,
    )


def _read_camera(camera: Path) -> tuple[np.ndarray, list[str]]:
    return read_listing(
        Folder(camera).require("data.csv", "the time and file of each image"), camera / "data"
    )


def _read_truth(root: Path, sensor: Path) -> tuple[Trajectory | None, tuple[str, ...]]:
    poses = root / "state_groundtruth_estimate0" / "data.csv"
    if not poses.is_file():
        return None, ()
    T_body_camera = read_rig([sensor]).T_body_left if sensor.is_file() else None
    if T_body_camera is None:
        return None, (f"{poses} is left out: it holds the body's poses, and {sensor} gives no T_BS.",)
    return read_trajectory(poses).of_frame(T_body_camera), ()
