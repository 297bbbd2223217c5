"""Writes a sparse model for COLMAP or nerfstudio. In both, the first pixel's centre is at (0.5, 0.5)."""

import json
import struct
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jvo.geometry.host import invert, quaternion_from_matrix
from jvo.recordings.calibration.colmap import MODELS
from jvo.recordings.reconstructions.colmap import IMAGE, POINT_2D
from jvo.recordings.reconstructions.nerfstudio import T_OPENGL_OPTICAL
from jvo.recordings.reconstructions.ply import ply_bytes
from jvo.recordings.reconstructions.sparse import SparseModel
from jvo.support.files import make_output_folder, write_atomically

IMAGES, SPARSE, TRANSFORMS, POINTS = "images", "sparse", "transforms.json", "sparse_pc.ply"

_CAMERA_ID = 1  # Images and points count from 1 too.
_POINT_3D = struct.Struct("<Q3d3BdQ")  # Its id, position, colour and error, and the length of its track.


def write_colmap(folder: Path, model: SparseModel, names: Sequence[str]) -> None:
    """The three binary files, which every version of COLMAP and every splat trainer reads."""
    make_output_folder(folder := folder / SPARSE / "0")
    camera, seen = model.camera, model.observations
    described = _CAMERA_ID, MODELS["PINHOLE"][0], camera.width, camera.height
    intrinsics = camera.fx, camera.fy, camera.cx + 0.5, camera.cy + 0.5
    write_atomically(folder / "cameras.bin", struct.pack("<QIiQQ4d", 1, *described, *intrinsics))
    by_view = np.argsort(seen.views, kind="stable")
    starts = np.searchsorted(seen.views[by_view], np.arange(len(names) + 1))
    write_atomically(folder / "images.bin", b"".join(_images(model, names, np.split(by_view, starts[1:-1]))))
    places = np.argsort(by_view) - starts[seen.views]  # Of each observation, in its image's list.
    tracks = np.column_stack([seen.views + 1, places]).astype("<u4")
    write_atomically(folder / "points3D.bin", b"".join(_points(model, tracks)))


def _images(model: SparseModel, names: Sequence[str], rows_by_view: Sequence[np.ndarray]) -> Iterator[bytes]:
    T_camera_world, seen = invert(model.T_world_camera), model.observations
    quat_wxyz = np.roll(quaternion_from_matrix(T_camera_world[:, :3, :3]), 1, axis=1)
    listed = np.zeros(len(seen.views), POINT_2D)
    listed["pixel"], listed["point_id"] = seen.pixels + 0.5, seen.points + 1
    yield struct.pack("<Q", len(names))
    for view, (name, rows) in enumerate(zip(names, rows_by_view, strict=True)):
        yield IMAGE.pack(view + 1, *quat_wxyz[view], *T_camera_world[view, :3, 3], _CAMERA_ID)
        yield name.encode() + b"\0" + struct.pack("<Q", len(rows)) + listed[rows].tobytes()


def _points(model: SparseModel, tracks: np.ndarray) -> Iterator[bytes]:
    starts = np.searchsorted(model.observations.points, np.arange(len(model.points) + 1)).tolist()
    columns = model.points.tolist(), model.colours.tolist(), model.errors.tolist(), starts, starts[1:]
    yield struct.pack("<Q", len(model.points))
    for point_id, (point, colour, error, start, stop) in enumerate(zip(*columns, strict=False), 1):
        yield _POINT_3D.pack(point_id, *point, *colour, error, stop - start) + tracks[start:stop].tobytes()


def write_nerfstudio(
    folder: Path, model: SparseModel, names: Sequence[str], *, mask: str | None, more: Mapping[str, Any]
) -> None:
    """`mask` names a picture for all frames, and `more` joins the top level of `transforms.json`."""
    camera, masking = model.camera, {"mask_path": mask} if mask else {}
    frames = [
        {"file_path": f"{IMAGES}/{name}", **masking, "transform_matrix": pose.tolist()}
        for name, pose in zip(names, model.T_world_camera @ T_OPENGL_OPTICAL, strict=True)
    ]
    lens = {"fl_x": camera.fx, "fl_y": camera.fy, "cx": camera.cx + 0.5, "cy": camera.cy + 0.5}
    top = {"camera_model": "OPENCV", "w": camera.width, "h": camera.height, **lens}
    top |= {**dict.fromkeys(["k1", "k2", "p1", "p2"], 0.0), "ply_file_path": POINTS, **more, "frames": frames}
    write_atomically(folder / TRANSFORMS, json.dumps(top, indent=2) + "\n")
    write_atomically(folder / POINTS, ply_bytes(model.points, model.colours))
