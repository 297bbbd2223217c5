"""Writes small KITTI and Mid-Air folders, as they are downloaded and as the original leaves them."""

import io
import zipfile

import cv2
import h5py
import numpy as np
from scipy.spatial.transform import Rotation

from jvo.geometry.host import accumulate, make_pose

STEP = make_pose(Rotation.from_euler("y", 0.02).as_matrix(), np.array([0, 0, 0.8]))


def encoded(level, suffix=".png", size=(24, 40)):
    """A flat frame, whose red channel tells which it is."""
    return cv2.imencode(suffix, np.full((*size, 3), (200, 100, level), np.uint8))[1].tobytes()


def write_kitti(root, name, frames, *, raw=False, first=0, extra=0):
    """Frame k of the sequence has the level 10 + k. A raw drive has `extra` frames on each side."""
    images = root / "images" / name if raw else root / "sequences" / name / "image_2"
    poses = root / "pose_GT" / "dataset" / "poses" if raw else root / "poses"
    for folder in (images, poses):
        folder.mkdir(parents=True, exist_ok=True)
    for index in range(max(-extra, -first), frames + extra):
        (images / f"{first + index:0{10 if raw else 6}d}.png").write_bytes(encoded(10 + index))
    path = accumulate([STEP] * (frames - 1))
    if raw:  # The frames are camera 3's, and the poses camera 0's, which lies here on the day of 04 to 10.
        path = path @ make_pose(np.eye(3), np.array([-0.474418, 0.00187, 0.003318]))
    np.savetxt(poses / f"{name}.txt", path[:, :3].reshape(-1, 12), "%.6e")
    return images if raw else images.parent


def write_midair(root, flights, frames, *, zipped=False, decimated=False):
    """The drone faces east at first. Each frame it turns 0.04 rad to its right, and goes (0, 0.4, -0.2)."""
    times = np.arange(frames) if decimated else np.arange(4 * frames - 2) / 4
    records = io.BytesIO()
    with h5py.File(records, "w") as file:
        for flight in flights:
            name = f"trajectory_{flight}"
            file[f"{name}/groundtruth/position"] = times[:, None] * [0, 0.4, -0.2] + [5, 6, 7]
            attitude = Rotation.from_rotvec((np.pi / 2 + 0.04 * times)[:, None] * [0, 0, 1])
            file[f"{name}/groundtruth/attitude"] = 1.0001 * attitude.as_quat(scalar_first=True)
            for view, level in (("color_left", 10), ("color_down", 200)):
                images = {f"{k:06d}.JPEG": encoded(level + 3 * k, ".jpg", (32, 32)) for k in range(frames)}
                paths = [f"{view}/{name}/{image}" for image in images]
                file.create_dataset(f"{name}/camera_data/{view}", data=paths, dtype=h5py.string_dtype())
                _store(root / view / name, images, "frames.zip" if zipped else None)
    _store(root, {"sensor_records.hdf5": records.getvalue()}, "sensor_records.zip" if zipped else None)
    return root


def snapshot(root):
    return {path: path.is_file() and (path.read_bytes(), path.stat().st_mtime_ns) for path in root.rglob("*")}


def _store(folder, files, archive):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        if archive:
            with zipfile.ZipFile(folder / archive, "a") as opened:
                opened.writestr(name, content)
        else:
            (folder / name).write_bytes(content)
